"""The word side of a query: which of its words tell, how much each can score, and the BM25 search itself."""

import functools
import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import lance
import pyarrow as pa
from lance.query import FullTextOperator, FullTextQuery, MatchQuery

from recall_service.store.indexes import ANALYZER
from recall_service.store.terms import extra_terms

# Rare in code and tool output, so BM25 would take them for the heart of a question.
_ASKING = re.compile(
    r"(?<!\S)(?:what|why|how|when|where|which|who|did|do|does|we|our|us|i|my|me|you|your|were|been|have|has|had|can"
    r"|could|would|should|from|about|its|so|than|just|any|some|many|much)(?:n?['’]\w{1,2})?[?,.]?(?!\S)",
    re.IGNORECASE,
)
MAX_TERMS = 48
MAX_CORRECTIONS = 3
CORRECTABLE_CHARS = range(5, 25)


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


def read_query(chunks: lance.LanceDataset, text: str) -> Words:
    telling = _ASKING.sub(" ", text)
    words = _tokens(telling) or _tokens(telling := text)
    extras = extra_terms(text.lower(), query=True).split()
    # The analyzer cannot read a hash's prefix or a run of Chinese. Their extra terms stand in for such words.
    words = [word for word in words if not extra_terms(word) or _ceiling(chunks, word, "text")]
    ceilings = {
        word: _ceiling(chunks, word, "text") or _ceiling(chunks, word, "terms")
        for word in list(dict.fromkeys(words + extras))[:MAX_TERMS]
    }
    unknown = [word for word, ceiling in ceilings.items() if not ceiling][:MAX_CORRECTIONS]
    corrections = {word: meant for word in unknown if (meant := _corrected(chunks, word))}
    for typed, meant in corrections.items():
        ceilings[typed] = _ceiling(chunks, meant, "text")
    terms = [Term(_needle(corrections.get(word, word)), ceiling) for word, ceiling in ceilings.items()]
    query: FullTextQuery = MatchQuery(
        " ".join([telling, *corrections.values(), *(extra for extra in extras if extra not in telling.lower())]), "text"
    )
    if _ceiling(chunks, listed := " ".join(ceilings), "terms"):
        query |= MatchQuery(listed, "terms")
    return Words(query, terms, corrections)


def search_words(
    chunks: lance.LanceDataset, query: FullTextQuery, columns: Sequence[str], limit: int, where: str | None = None
) -> pa.Table:
    """The best rows first, with their `_score`."""
    return chunks.to_table(
        columns=[*columns, "_score"], full_text_query=query, limit=limit, filter=where, prefilter=True
    )


def all_words(text: str) -> FullTextQuery:
    return MatchQuery(" ".join(_tokens(text)), "text", operator=FullTextOperator.AND)


def _tokens(text: str, *, stem: bool = False) -> list[str]:
    return [token.text for token in lance.tokenize(text, **ANALYZER | {"stem": stem, "preserve_original": False})]


def _needle(word: str) -> str:
    stem = "".join(_tokens(word, stem=True))
    return stem[:-1] if len(stem) > 3 and stem.endswith("i") else stem or word  # `retri` must find `retry`.


@functools.lru_cache(maxsize=4096)
def _ceiling(chunks: lance.LanceDataset, word: str, column: str) -> float:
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
