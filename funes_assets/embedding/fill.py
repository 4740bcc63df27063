"""Filling a model's vectors table: newest first, each distinct text once, committing as it goes."""

import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from funes_assets.embedding.pointer import FIRST, adopt, recut
from recall_service.errors import ModelUnavailable
from recall_service.models.resolve import resolve_identity
from recall_service.progress import Progress, Report, unwatched
from recall_service.settings import Settings
from recall_service.store.chunking import windows
from recall_service.store.compaction import compact
from recall_service.store.filters import all_of, one_of
from recall_service.store.ledger import record_outcome
from recall_service.store.memory import Memory
from recall_service.store.state import ModelIdentity
from recall_service.store.vectors import note_embedded, pending_chunks, put_vectors, reuse_vectors
from recall_service.sync.outgoing import count_by_agent

if TYPE_CHECKING:
    from recall_service.models.converted import Floats

CONTEXT_WEIGHT = 0.5
BATCH_TEXTS = 64
READ_TEXTS = 2048
COMMIT_EVERY_S = 10.0
COMPACT_EVERY_COMMITS = 24


@dataclass(frozen=True)
class EmbedReport(Report):
    model: ModelIdentity | None
    embedded: int = 0
    """Distinct texts that went through the model."""
    chunks: int = 0
    """Chunks that gained vectors, repeats of a text included."""
    pending: int = 0
    """Chunks, of those asked for, that still lack them."""
    unavailable: str | None = None
    """Why the model could not be run."""
    by_agent: Counter[str] = field(default_factory=Counter)
    """`chunks`, for each agent that had any."""


def embed_pending(
    settings: Settings,
    *,
    agents: Sequence[str] | None = None,
    remotes: Sequence[str] | None = None,
    max_chunks: int | None = None,
    deadline: float | None = None,
    progress: Progress = unwatched,
) -> EmbedReport:
    """Embed with the model in force, or with the settings' if there is none yet. `deadline` is a `time.monotonic()`.

    A model that cannot be had is reported, not raised: the chunks stay searchable by words.
    """
    memory = Memory(settings.memory_dir)
    model, where = memory.state.model, all_of(among("agent", agents), among("remote", remotes))
    if model is None and not len(_pending(settings, memory, None, where)):
        return EmbedReport(None)
    try:
        model = model or _first_model(settings, memory)
        report = fill(settings, memory, model, where=where, limit=max_chunks, deadline=deadline, progress=progress)
    except ModelUnavailable as error:
        report = EmbedReport(model, pending=len(_pending(settings, memory, model, where)), unavailable=str(error))
    record_outcome(settings, "embed", report.unavailable)
    return report


def fill(
    settings: Settings,
    memory: Memory,
    model: ModelIdentity,
    *,
    where: str | None = None,
    limit: int | None = None,
    deadline: float | None = None,
    progress: Progress = unwatched,
) -> EmbedReport:
    """Give pending chunks their vectors under `model`, in force or not. Progress is counted in distinct texts."""
    listed = _pending(settings, memory, model, where)
    if not len(listed):
        note_embedded(memory, model, tools=settings.embedding.tools)
        return EmbedReport(model)
    unseen = reuse_vectors(memory, model, listed)
    _, firsts = np.unique(unseen["text_hash"].to_numpy()[:limit], return_index=True)
    writer = _Writer(memory, model, unseen)
    if len(firsts) and not _passed(deadline):
        chunk_ids = unseen["chunk_id"].to_numpy()[np.sort(firsts)]
        progress(0, len(chunk_ids))
        try:
            with closing(_embedded(settings, memory, model, chunk_ids.tolist(), deadline)) as batches:
                for texts, vectors in batches:
                    writer.add(texts, vectors)
                    progress(writer.texts, len(chunk_ids))
        finally:
            writer.commit()  # Ctrl-C keeps what is done.
    note_embedded(memory, model, tools=settings.embedding.tools)
    left = _pending(settings, memory, model, where)
    gained = count_by_agent(listed.filter(pc.invert(pc.is_in(listed["chunk_id"], left["chunk_id"]))))
    return EmbedReport(model, writer.texts, len(listed) - len(unseen) + writer.chunks, len(left), by_agent=gained)


class _Writer:
    """Gathers batches into commits that are few enough for Lance, and frequent enough that a kill loses little."""

    def __init__(self, memory: Memory, model: ModelIdentity, pending: pa.Table) -> None:
        self._memory, self._model, self._pending = memory, model, pending
        self._held: list[pa.Table] = []
        self._due = time.monotonic() + COMMIT_EVERY_S
        self._commits = self.texts = self.chunks = 0

    def add(self, texts: int, vectors: pa.Table) -> None:
        self._held.append(vectors)
        self.texts += texts
        if _passed(self._due):
            self.commit()
            self._commits += 1
            if self._commits % COMPACT_EVERY_COMMITS == 0:
                compact(self._memory)
            self._due = time.monotonic() + COMMIT_EVERY_S

    def commit(self) -> None:
        held, self._held = self._held, []
        if held:
            self.chunks += put_vectors(self._memory, self._model, pa.concat_tables(held), self._pending)


def _embedded(
    settings: Settings, memory: Memory, model: ModelIdentity, chunk_ids: list[int], deadline: float | None
) -> Generator[tuple[int, pa.Table]]:
    """For each batch, how many texts it had, and their vectors as the store takes them."""
    from funes_assets.embedding.dispatch import embed_batches  # A run with nothing to embed never pays for a runtime.

    sent: deque[dict[int, list[str]]] = deque()

    def batches() -> Iterator[list[str]]:
        for batch in _read_windows(memory, chunk_ids):
            if _passed(deadline):
                return
            sent.append(batch)
            yield [window for parts in batch.values() for window in parts]

    with closing(embed_batches(settings, model, batches(), texts=len(chunk_ids), hurried=deadline is not None)) as done:
        for vectors in done:
            batch = sent.popleft()
            stored = in_context(vectors, [len(parts) for parts in batch.values()]).astype(np.float16)
            columns = {
                "text_hash": pa.array([key for key, parts in batch.items() for _ in parts], pa.int64()),
                "window": pa.array([number for parts in batch.values() for number in range(len(parts))], pa.int16()),
                "vector": pa.FixedSizeListArray.from_arrays(stored.ravel(), model.dimension),
            }
            yield len(batch), pa.table(columns)


def in_context(vectors: "Floats", windows_per_text: Sequence[int]) -> "Floats":
    """Each window's vector leant towards its whole text's. Paraphrases are found more often for it."""
    wholes = np.add.reduceat(vectors, np.cumsum([0, *windows_per_text[:-1]]))
    wholes /= np.linalg.norm(wholes, axis=1, keepdims=True)
    mixed: Floats = vectors + CONTEXT_WEIGHT * np.repeat(wholes, windows_per_text, axis=0)
    mixed /= np.linalg.norm(mixed, axis=1, keepdims=True)
    return mixed


def _read_windows(memory: Memory, chunk_ids: list[int]) -> Iterator[dict[int, list[str]]]:
    """Batches of windows by their text's hash, in the order given, less any chunks forgotten meanwhile."""
    for start in range(0, len(chunk_ids), READ_TEXTS):
        ids = chunk_ids[start : start + READ_TEXTS]
        rows = memory.select(["chunk_id", "text_hash", "text"], one_of("chunk_id", ids))
        rows = rows.take(pc.sort_indices(pc.index_in(rows["chunk_id"], pa.array(ids, pa.int64()))))
        for first in range(0, len(rows), BATCH_TEXTS):
            yield {row["text_hash"]: windows(row["text"]) for row in rows.slice(first, BATCH_TEXTS).to_pylist()}


def _first_model(settings: Settings, memory: Memory) -> ModelIdentity:
    """An empty table has no old model to wait for, so the pointer moves first and vectors serve as they come."""
    from recall_service.models.embedder import load_embedder

    model = resolve_identity(settings)
    if not settings.embedding.dask_scheduler:
        load_embedder(settings, model)  # A model that cannot run must not become the memory's.
    recut(memory, model)
    with memory.lock():
        if memory.state.model is None:
            adopt(settings, memory, model, FIRST)
        return memory.state.model or model


def among(column: str, names: Sequence[str] | None) -> str | None:
    """A predicate, or None for any name."""
    return None if names is None else one_of(column, names)


def _pending(settings: Settings, memory: Memory, model: ModelIdentity | None, where: str | None) -> pa.Table:
    return pending_chunks(memory, model, tools=settings.embedding.tools, where=where)


def _passed(moment: float | None) -> bool:
    return moment is not None and time.monotonic() >= moment
