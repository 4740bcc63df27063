"""The word side of a query: which of its words tell, how much each can score, and the BM25 search itself."""

import functools
import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import lance
import numpy as np
import pyarrow as pa
from lance.query import FullTextOperator, FullTextQuery, MatchQuery
from numpy.typing import NDArray

from recall_service.store.indexes import ANALYZER
from recall_service.store.terms import extra_terms
from recall_service.store.word_forms import LATIN_LANGUAGES, Form, language_term, latin_languages, word_forms

# Rare in code and tool output, so BM25 would take them for the heart of a question.
_ASKING = re.compile(
    r"(?<!\S)(?:what|why|how|when|where|which|who|did|do|does|we|our|us|i|my|me|you|your|were|been|have|has|had|can"
    r"|could|would|should|from|about|its|so|than|just|any|some|many|much)(?:n?['’]\w{1,2})?[?,.]?(?!\S)",
    re.IGNORECASE,
)
MAX_TERMS = 48
MAX_CORRECTIONS = 3
# Too few for their language to show.
SHORT_QUERY_WORDS = 2
CORRECTABLE_CHARS = range(5, 25)
SETTLED_ROWS, SETTLED_GROWTH = 10_000, 1.1
KNOWN_CEILINGS = 20_000


@dataclass(frozen=True, slots=True)
class Term:
    needle: str
    """What every inflection of the word starts with."""
    ceiling: float
    """The best score that any chunk gets for this word alone, or 0 if none has it."""


@dataclass(frozen=True)
class Words:
    query: FullTextQuery
    terms: list[Term]
    corrections: dict[str, str]

    def corrected(self, text: str) -> str:
        return re.sub(r"\w+", lambda word: self.corrections.get(word[0].lower(), word[0]), text)


def read_query(chunks: lance.LanceDataset, text: str, *, correct_typos: bool = True) -> Words:
    telling = _ASKING.sub(" ", text)
    words = _tokens(telling) or _tokens(telling := text)
    extras = extra_terms(text.lower(), query=True).split()
    # The analyzer cannot read a hash's prefix or a run of Chinese. Their extra terms stand in for such words.
    words = [word for word in words if not extra_terms(word) or _ceiling(chunks, word, "text")]
    ceilings = {
        word: _ceiling(chunks, word, "text") or _ceiling(chunks, word, "terms")
        for word in list(dict.fromkeys(words + extras))[:MAX_TERMS]
    }
    forms = _held_forms(chunks, telling.lower())
    unknown = [word for word, ceiling in ceilings.items() if not ceiling and word not in forms][:MAX_CORRECTIONS]
    corrections = {word: meant for word in unknown if correct_typos and (meant := _corrected(chunks, word))}
    for typed, meant in corrections.items():
        ceilings[typed] = _ceiling(chunks, meant, "text")
    needles = {word: Term(_needle(corrections.get(word, word)), ceiling) for word, ceiling in ceilings.items()}
    for word, form in forms.items():
        # What the analyzer made of it, such as the `c` of `c++`, gives way to the word as it was written.
        pieces = [piece for piece in needles if piece in word or (word in piece and not piece.isascii())]
        pieces = [piece for piece in pieces if piece in _tokens(word) or not ceilings[piece]]
        ceiling = _ceiling(chunks, form.term, "terms") + max((ceilings[piece] for piece in pieces), default=0)
        needles = {piece: term for piece, term in needles.items() if piece not in pieces} | {
            word: Term(form.stem, ceiling)
        }
    terms = list(needles.values())[:MAX_TERMS]
    query: FullTextQuery = MatchQuery(
        " ".join([telling, *corrections.values(), *(extra for extra in extras if extra not in telling.lower())]), "text"
    )
    if _ceiling(chunks, listed := " ".join([*ceilings, *(form.term for form in forms.values())]), "terms"):
        query |= MatchQuery(listed, "terms")
    return Words(query, terms, corrections)


def term_shares(terms: list[Term]) -> NDArray[np.float64]:
    """By rarity. A word that nothing holds counts as the rarest, or matching the rest would be taken for all."""
    ceilings = np.array([term.ceiling for term in terms] or [0.0])
    ceilings[ceilings == 0] = ceilings.max() or 1
    shares: NDArray[np.float64] = ceilings / ceilings.sum()
    return shares


def plain_query(text: str) -> Words:
    """Without asking the index about each word, which is slow for a long text. So it has no `terms`."""
    lowered = text.lower()
    terms = [
        *extra_terms(lowered, query=True).split(),
        *(form.term for form in word_forms(lowered, latin_languages(lowered))),
    ]
    query: FullTextQuery = MatchQuery(_ASKING.sub(" ", text), "text")
    return Words(query | MatchQuery(" ".join(terms), "terms") if terms else query, [], {})


def search_words(
    chunks: lance.LanceDataset, query: FullTextQuery, columns: Sequence[str], limit: int, where: str | None = None
) -> pa.Table:
    """The best rows first, with their `_score`."""
    return chunks.to_table(
        columns=[*columns, "_score"], full_text_query=query, limit=limit, filter=where, prefilter=True
    )


def all_words(text: str) -> FullTextQuery:
    return MatchQuery(" ".join(_tokens(text)), "text", operator=FullTextOperator.AND)


def _held_forms(chunks: lance.LanceDataset, lowered: str) -> dict[str, Form]:
    """By word, a form of it that the memory holds. English words are tried in other languages only where they fail."""
    forms = list(word_forms(lowered, languages := latin_languages(lowered)))
    words = [] if languages else _tokens(lowered)
    if len(words) > SHORT_QUERY_WORDS:
        words = [word for word in words[:MAX_TERMS] if not _ceiling(chunks, word, "text")]
    if words:
        spelt = [word for word in lowered.split() if set(_tokens(word)) & set(words)]
        forms += word_forms(" ".join(spelt), _languages(chunks))
    return {form.word: form for form in forms[: 4 * MAX_TERMS] if _ceiling(chunks, form.term, "terms")}


@functools.lru_cache(maxsize=4)
def _languages(chunks: lance.LanceDataset) -> list[str]:
    return [language for language in LATIN_LANGUAGES if _ceiling(chunks, language_term(language), "terms")]


def _tokens(text: str, *, stem: bool = False) -> list[str]:
    return [token.text for token in lance.tokenize(text, **ANALYZER | {"stem": stem, "preserve_original": False})]


def _needle(word: str) -> str:
    stem = "".join(_tokens(word, stem=True))
    return stem[:-1] if len(stem) > 3 and stem.endswith("i") else stem or word  # `retri` must find `retry`.


def _ceiling(chunks: lance.LanceDataset, word: str, column: str) -> float:
    """Every turn makes a new version, but hardly changes how rare a word is in a large memory."""
    if (rows := chunks.count_rows()) < SETTLED_ROWS:
        return _best_score(chunks, word, column)
    known = _known_ceilings(chunks.uri, int(math.log(rows, SETTLED_GROWTH)))
    if not (ceiling := known.get((word, column), 0)) and (ceiling := _best_score(chunks, word, column)):
        if len(known) >= KNOWN_CEILINGS:
            known.clear()
        known[word, column] = ceiling
    return ceiling


@functools.lru_cache(maxsize=4)
def _known_ceilings(table: str, size: int) -> dict[tuple[str, str], float]:
    return {}


@functools.lru_cache(maxsize=4096)
def _best_score(chunks: lance.LanceDataset, word: str, column: str) -> float:
    # A backfill leaves many rows unindexed for a moment, and scanning them for each word would take seconds.
    options = {"limit": 1, "fast_search": column == "text"}
    best = chunks.to_table(columns=["_score"], full_text_query=MatchQuery(word, column), **options)
    return float(max(best["_score"].to_pylist(), default=0))


def _corrected(chunks: lance.LanceDataset, word: str) -> str | None:
    """The commonest stored word that is one slip of the hand away."""
    if len(word) not in CORRECTABLE_CHARS or not word.isalpha() or extra_terms(word):
        return None
    letters = {*string.ascii_lowercase, *word}
    slips = set()
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        slips |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        slips |= {head + letter + rest for letter in letters for rest in (tail, tail[1:])}
    found = search_words(chunks, MatchQuery(" ".join(sorted(slips)), "text"), ["text"], 8)["text"].to_pylist()
    seen = Counter(token for text in found for token in _tokens(text) if token in slips and token != word)
    return max(sorted(seen), key=seen.__getitem__, default=None)
