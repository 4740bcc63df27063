"""What the wording of a query or a passage gives away. All of it is English; other languages go without."""

import re
from typing import NamedTuple

_WHY = re.compile(r"\bwhy\b")
_FACT = re.compile(r"\s*(?:what|which|how (?:many|much|long|big))\b")
_DETAIL = re.compile(
    r"\b(?:which|how (?:many|much|long)|version|hash|value|name|line|file|command|output|print|return|says?\b|said)"
)
_WISH = re.compile(r"\b(?:user|should|may|prefer\w*|want\w*|like|ask(?:ed)?|told|request(?:ed)?|i|me|my)\b")
_TROUBLE = re.compile(
    r"error|fail|fatal|panic|exception|not found|cannot|can['’]t|unable|undefined|denied|refused|no such|invalid"
    r"|unexpected|crash|broke|\bbug|\bfix"
)
_PAST = re.compile(
    r"\b(?:at first|(?:we|i|you|it) first|first (?:try|attempt|version|idea|plan)|original(?:ly)?|initial(?:ly)?"
    r"|earlier|previous(?:ly)?|formerly|used to|did (?:we|i|you) (?:try|start)|tried|the old)\b"
    # "What do we run before deploying?" is about the present.
    r"|\b(?:did|was|were|had|we used)\b.*\bbefore\b|\bbefore\b.*\b(?:did|was|were|had)\b|\bbefore\b(?! \w)"
)
_OUTCOME = re.compile(r"\b(?:now|current(?:ly)?|latest|final(?:ly)?|end(?:ed)? up|in the end|settled?|still|today)\b")
_DECISION = re.compile(r"\b(?:decided?|decision|agreed?|cho(?:o)?se)\b")
_PRESENT_TENSE = re.compile(r"\b(?:is|are|do|does|should|can)\b|\bwhat['’]s\b")
_PAST_TENSE = re.compile(r"\b(?:did|was|were|had)\b")
# The patterns below are for text in lower case.
REASON = re.compile(r"because|since|so that|, so|reason|instead of|rather than|caus")
NARRATION = re.compile(r"\b(?:let me|let['’]s|i['’]m \w+ing|i['’]ll|i will|now i|next i)\b|:\s*$")
CHANGE = re.compile(
    r"\b(?:instead|no longer|any ?more|after all|replac\w+|switch\w+|changed? (?:\S+ ){0,4}(?:to|from)|renam\w+"
    r"|removed?|moved?|revert\w*|rather than|dropp?\w*|(?:is|are|we) now|now \w+s|actually)\b"
)
CORRECTION = re.compile(
    r"\W*(?:no|nope|wrong|actually|correction)\b[,.:!]|.{0,80}?\b(?:(?:that|this)(?:['’]s| is) (?:wrong|incorrect|not)"
    r"|you(?:['’]re| are) wrong|is actually|no longer|not any ?more|change (?:of|in) plans?|scratch that)\b"
)
ACKNOWLEDGEMENT = re.compile(
    r"(?:\W*\b(?:ok(?:ay)?|yes|yeah|yep|y|no|sure|thanks?|thank you|thx|please|pls|good|great|nice|perfect|cool|fine"
    r"|done|understood|noted|got it|will do|continue|proceed|go (?:on|ahead)|do it|sounds good|looks good|lgtm|alright"
    r"|you['’]re welcome)\b)*\W*"
)
ACKNOWLEDGEMENT_CHARS = 40
MESSAGE_WORDS = 4
ONE_POINT_CHARS = 400
"""A passage this short makes one point, so a correction of it is about that, whatever words it uses."""


class Asking(NamedTuple):
    why: bool
    fact: bool
    detail: bool
    """Whether it asks for the kind of thing that a command prints."""
    wish: bool
    """Whether it asks what the person wants."""
    trouble: bool
    is_question: bool
    quotes: bool
    """Whether it may be a pasted message."""
    past: bool
    present: bool
    """Whether it asks how things stand."""


def read_asking(query: str) -> Asking:
    query = query.lower()
    why, outcome = bool(_WHY.search(query)), bool(_OUTCOME.search(query))
    trouble, is_question = bool(_TROUBLE.search(query)), query.rstrip().endswith("?")
    past = not outcome and bool(_PAST.search(query))
    standing = bool(_DECISION.search(query) or (_PRESENT_TENSE.search(query) and not _PAST_TENSE.search(query)))
    return Asking(
        why=why,
        fact=bool(_FACT.match(query)),
        detail=bool(_DETAIL.search(query)),
        wish=bool(_WISH.search(query)),
        trouble=trouble,
        is_question=is_question,
        quotes=trouble or (not is_question and len(query.split()) >= MESSAGE_WORDS),
        past=past,
        present=outcome or (standing and not past and not why),
    )


def is_acknowledgement(text: str) -> bool:
    return len(text) <= ACKNOWLEDGEMENT_CHARS and bool(ACKNOWLEDGEMENT.fullmatch(text.lower()))
