"""Recall: from a question to ranked passages with their provenance."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import lance
import pyarrow as pa

from recall_service.browse.catalog import resolve_session
from recall_service.browse.project_names import project_hint
from recall_service.browse.replies import EMPTY
from recall_service.errors import ModelUnavailable
from recall_service.search import judging
from recall_service.search.asker import Asker, find_asker, with_project_named
from recall_service.search.candidates import (
    NO_VECTORS,
    Nearest,
    Pool,
    Scores,
    best_matches,
    gather,
    nearest_among,
    nearest_windows,
)
from recall_service.search.choosing import choose, with_superseding_notes
from recall_service.search.hits import Chosen, as_hits
from recall_service.search.mentions import file_history
from recall_service.search.outlines import outlines_of
from recall_service.search.ranker import load_ranker
from recall_service.search.request import RecallRequest, Reply
from recall_service.search.signals import read_signals
from recall_service.search.words import Words, plain_query, read_query
from recall_service.settings import Settings
from recall_service.store.filters import all_of, literal, one_of
from recall_service.store.ledger import read_outcomes
from recall_service.sync.binding import find_binding
from recall_service.sync.freshness import refresh_in_background, staleness
from recall_service.sync.open import open_memory

RETRY_MODEL_AFTER_S = 120
Model = TypeVar("Model")
_BESIDE = ThreadPoolExecutor(4, thread_name_prefix="recall")


class Recaller:
    """Safe to share between threads. Every query sees the newest rows and the model then in force."""

    def __init__(self, settings: Settings, memory: str | None = None) -> None:
        self._settings, self._name = settings, memory
        self.memory = open_memory(settings, memory)
        self._outlines = outlines_of(self.memory)
        self._loading = threading.Lock()
        self._models: dict[object, object] = {}
        self._failures: dict[object, tuple[float, str]] = {}

    def warm_up(self) -> None:
        """For a process that will be asked many times."""
        self.memory.hold_rows()
        self.memory.reading(lambda: self._search(RecallRequest(query="warm up"), []))

    def recall(self, request: RecallRequest) -> Reply:
        request.check()
        open_memory(self._settings, self._name)  # The copy of a bound remote follows what this host has seen of it.
        refresh_in_background(self._settings, self._name)

        def answer() -> Reply:
            remarks = [stale] if (stale := staleness(self._settings, self._name)) else []
            chosen, weak = self._search(request, remarks)
            hits = as_hits(self.memory, chosen, 0 if request.brief else request.neighbors, self._outlines)
            return Reply(
                query=request.query,
                confidence="weak" if weak else "ok",
                hits=sorted(hits, key=lambda hit: (hit.ts, hit.seq, hit.start)) if request.timeline else hits,
                memory=self._name,
                bound=bool(self._name and find_binding(self._settings, self._name)),
                remarks=remarks,
            )

        return self.memory.reading(answer)

    def nearest(self, query: str, where: str | None) -> Nearest:
        """The search by meaning alone, which is several times quicker. `where` names columns of the vectors tables."""
        return self.memory.reading(lambda: self._nearest(query, where, [], True))

    def worded_alike(self, text: str, where: str | None) -> pa.Table:
        """The search by words alone: `chunk_id` and `_score`, the best first."""

        def search() -> pa.Table:
            if (chunks := self.memory.chunks()) is None:
                return pa.table({"chunk_id": [], "_score": []})
            return best_matches(self.memory.rows(chunks), plain_query(text), where)

        return self.memory.reading(search)

    def pool(
        self, chunks: lance.LanceDataset, query: str, where: str | None, k: int, remarks: list[str]
    ) -> tuple[Words, Pool]:
        """The candidates for a query from nobody in particular, before any ranking."""
        return self._pool(chunks, RecallRequest(query=query, k=k), where, Asker(), remarks)

    def _pool(
        self, chunks: lance.LanceDataset, request: RecallRequest, where: str | None, asker: Asker, remarks: list[str]
    ) -> tuple[Words, Pool]:
        fits = request.filters.fits_vectors and not request.session_id
        # Both searches spend their time outside the GIL, so they run side by side.
        searching = _BESIDE.submit(self._nearest, request.query, where, remarks, fits)
        words = read_query(chunks, request.query, correct_typos=request.correct_typos)
        rows = self.memory.rows(chunks)
        matches, nearest = best_matches(rows, words, where), searching.result()
        remarks += [
            f'Nothing holds "{typed}", so "{meant}" was searched too.' for typed, meant in words.corrections.items()
        ]
        remarks += asker.remarks(matches["chunk_id"], nearest.windows["chunk_id"])
        k = max(request.k, request.candidates or 0)
        return words, gather(rows, self._outlines, matches, nearest, where, k, asker.in_context)

    def _search(self, request: RecallRequest, remarks: list[str]) -> tuple[list[Chosen], bool]:
        request = with_project_named(request, self._settings.memory_dir)
        where = request.filters.where()
        if (chunks := self.memory.chunks()) is None or not chunks.count_rows():
            remarks.append(EMPTY)
            return [], True
        if request.session_id:
            where = all_of(where, f"session_id = {literal(resolve_session(self.memory, request.session_id))}")
        asker, within = find_asker(request, self._settings.memory_dir, self.memory.rows(chunks), self._outlines), where
        if request.file:
            named = file_history(self.memory, chunks, request.file, where)
            if not request.query.strip() or not named:
                remarks += asker.remarks(pa.array(named, pa.int64()))
                left_out = set(asker.in_context)
                listed = [chunk_id for chunk_id in named if chunk_id not in left_out][: request.k]
                return [Chosen(chunk_id, 1.0, 0) for chunk_id in listed], not listed
            within = one_of("chunk_id", named)
        words, pool = self._pool(chunks, request, within, asker, remarks)
        if not len(pool.rows):
            if where and not chunks.count_rows(where):
                hint = project_hint(self.memory, request.filters.project)
                remarks.append(f"Nothing passes these filters. {hint or '`funes status` lists the agents and hosts.'}")
            return [], True
        signals = read_signals(words.corrected(request.query), words.terms, pool)
        scores = load_ranker().points(signals.values)
        weak = judging.is_weak(signals, scores, pool, scoped=bool(request.file or request.session_id))
        if request.candidates if request.rerank is None else request.rerank:
            scores = self._reranked(request, pool, scores, remarks)
        chosen = choose(request, pool, signals, scores, asker)
        if not signals.asking.past:
            chosen = with_superseding_notes(self.memory, chosen, where)[: request.k]
        return chosen, weak or not chosen

    def _reranked(self, request: RecallRequest, pool: Pool, scores: Scores, remarks: list[str]) -> Scores:
        from recall_service.models.reranker import load_reranker

        try:
            reranker = self._model("reranker", lambda: load_reranker(self._settings))
        except ModelUnavailable as error:
            remarks.append(f"Not reranked. {error}")
            return scores
        texts = pool.rows["text"].to_pylist()
        return judging.reranked(reranker, request.query, texts, scores, request.candidates or judging.RERANKED)

    def _nearest(self, query: str, where: str | None, remarks: list[str], fits: bool) -> Nearest:
        """`fits` says whether the vectors tables have the columns that `where` names."""
        # Read once: the pointer may move during a query, and the table must be the embedder's own.
        model = self.memory.state.model
        if model is None or (vectors := self.memory.vectors(model)) is None:
            remarks.append(f"Searched by words only. {self._why_no_vectors()}")
            return NO_VECTORS
        from recall_service.models.embedder import load_embedder

        try:
            embedder = self._model(model, lambda: load_embedder(self._settings, model))
        except ModelUnavailable as error:
            remarks.append(f"Searched by words only. {error}")
            return NO_VECTORS
        vector, rows = embedder.embed_query(query), self.memory.rows(vectors)
        if fits:
            return nearest_windows(rows, vector, where)
        return nearest_among(rows, vector, self.memory.select(["chunk_id", "ts_ms", "project", "host"], where))

    def _why_no_vectors(self) -> str:
        if self._name:
            return "This memory has no vectors that can be used here."
        outcome = read_outcomes(self._settings).get("embed")
        return (outcome and outcome.error) or "There are no vectors yet: `funes index` makes them."

    def _model(self, key: object, load: Callable[[], Model]) -> Model:
        """A model that cannot be had is not asked for again at once, or each query would wait for the network."""
        with self._loading:
            if key not in self._models:
                retry_at, reason = self._failures.get(key, (0, ""))
                if time.monotonic() < retry_at:
                    raise ModelUnavailable(reason)
                try:
                    self._models[key] = load()
                except ModelUnavailable as error:
                    self._failures[key] = (time.monotonic() + RETRY_MODEL_AFTER_S, str(error))
                    raise
            return self._models[key]  # type: ignore[return-value]
