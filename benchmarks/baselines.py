"""Two plain rankings on the product's own chunks, text index and vectors, to show what its ranking adds."""

from collections import Counter

from lance.query import MatchQuery

from recall_service.models.embedder import load_embedder
from recall_service.search.candidates import distinct, nearest_windows
from recall_service.search.words import search_words
from recall_service.settings import Settings
from recall_service.store.lookups import Rows
from recall_service.sync.open import open_memory

FUSED, FUSION_CONSTANT = 30, 60
_LISTED = ["chunk_id", "text_hash", "ts_ms"]


class Baselines:
    def __init__(self, settings: Settings) -> None:
        memory = open_memory(settings, None)
        self._chunks, self._vectors = memory.chunks(), memory.vectors(memory.state.model)
        self._embedder = load_embedder(settings, memory.state.model)
        self._texts = dict(zip(*memory.select(["text_hash", "text"]).to_pydict().values(), strict=True))

    def rankings(self, queries: list[str]) -> dict[str, list[list[str]]]:
        """By baseline, each query's first eight passages. Equal texts count once in both."""
        lists = [self._lists(query) for query in queries]
        ranked = {"BM25": [by_words for by_words, _ in lists], "rank fusion": [_fused(pair) for pair in lists]}
        return {name: [[self._texts[text] for text in texts[:8]] for texts in each] for name, each in ranked.items()}

    def _lists(self, query: str) -> tuple[list[int], list[int]]:
        by_words = distinct(search_words(self._chunks, MatchQuery(query, "text"), _LISTED, 300), "_score", "descending")
        windows = nearest_windows(Rows(self._vectors), self._embedder.embed_query(query), None).windows
        by_meaning = distinct(windows, "_distance", "ascending")
        return by_words["text_hash"][:FUSED].to_pylist(), by_meaning["text_hash"][:FUSED].to_pylist()


def _fused(lists: tuple[list[int], ...]) -> list[int]:
    scores: Counter[int] = Counter()
    for texts in lists:
        scores.update({text: 1 / (FUSION_CONSTANT + rank) for rank, text in enumerate(texts, 1)})
    return [text for text, _ in scores.most_common()]
