"""The int8 graph against sentence-transformers, and a Dask cluster against the local path. Needs [torch] and [dask]."""

import random
import shutil
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.harness import Bench, Figure, seconds, side_by_side
from funes_assets.embedding.fill import embed_pending
from recall_service.models.converted import cores
from recall_service.models.embedder import load_embedder
from recall_service.models.files import model_folder
from recall_service.models.reranker import load_reranker
from recall_service.settings import Settings
from recall_service.store.chunking import windows
from recall_service.store.filters import one_of
from recall_service.store.memory import Memory, vectors_table
from recall_service.store.schema import PROSE_TYPES

SAMPLE_WINDOWS = 400
BACKFILL_CHUNKS = 1500


def measure(bench: Bench) -> list[Figure]:
    settings = bench.indexed.settings
    return [*_engines(settings), *_cluster(bench, settings), *_sizes(Memory(settings.memory_dir))]


def _engines(settings: Settings) -> list[Figure]:
    from sentence_transformers import SentenceTransformer

    memory = Memory(settings.memory_dir)
    model = memory.state.model
    prose = set(memory.select(["text"], one_of("block_type", PROSE_TYPES))["text"].to_pylist())
    texts = random.Random(1).sample([window for text in sorted(prose) for window in windows(text)], SAMPLE_WINDOWS)
    ours, reranker = load_embedder(settings, model), load_reranker(settings)
    theirs = SentenceTransformer(str(model_folder(settings, model.name, model.revision)), device="cpu")
    cosines = (ours.embed_passages(texts) * theirs.encode(texts, normalize_embeddings=True)).sum(axis=1)
    ours_s, theirs_s = side_by_side(lambda: ours.embed_passages(texts), lambda: theirs.encode(texts), rounds=3)
    query = "why did we drop the job queue"
    query_s, rerank_s = side_by_side(
        lambda: ours.embed_query(query), lambda: reranker.score(query, texts[:10], 128), rounds=21
    )
    return [
        Figure("Embedding", len(texts) / ours_s, "windows/s", "sentence-transformers", len(texts) / theirs_s),
        Figure("Cosine to sentence-transformers, lowest", float(cosines.min()), ""),
        Figure("Cosine to sentence-transformers, mean", float(cosines.mean()), ""),
        Figure("Embedding a query", query_s * 1000, "ms"),
        Figure("Reranking 10 windows", rerank_s * 1000, "ms"),
    ]


def _cluster(bench: Bench, settings: Settings) -> list[Figure]:
    """Whole backfills, reading and commits included. The cluster is running already, as a real one would be."""
    from distributed import LocalCluster

    def backfill(scheduler: str | None, chunks: int) -> tuple[float, np.ndarray]:
        home = Path(tempfile.mkdtemp(dir=bench.scratch))
        copy = Memory(shutil.copytree(settings.memory_dir, home / "memory", ignore=shutil.ignore_patterns("vectors_*")))
        embedding = msgspec.structs.replace(settings.embedding, dask_scheduler=scheduler)
        own = msgspec.structs.replace(settings, home=home, embedding=embedding)
        taken_s = seconds(lambda: embed_pending(own, max_chunks=chunks))
        rows = copy.vectors(copy.state.model).to_table().sort_by([("chunk_id", "ascending"), ("window", "ascending")])
        return len(rows) / taken_s, np.stack(rows["vector"].to_numpy(zero_copy_only=False))

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=cores(), **options, scheduler_kwargs=scheduler) as cluster:
        backfill(cluster.scheduler_address, 100 * cores())  # Each worker loads the model.
        dask_rate, dask_vectors = backfill(cluster.scheduler_address, BACKFILL_CHUNKS)
    local_rate, local_vectors = backfill(None, BACKFILL_CHUNKS)
    return [
        Figure("Backfill on Dask, same cores", dask_rate, "windows/s", "the local path", local_rate),
        Figure("Vectors that differ on Dask", int((dask_vectors != local_vectors).any(axis=1).sum()), "vectors"),
    ]


def _sizes(memory: Memory) -> list[Figure]:
    def size(name: str, part: str) -> int:
        return sum(path.stat().st_size for path in (memory.table_path(name) / part).rglob("*") if path.is_file())

    chunks, vectors = memory.count(), vectors_table(memory.state.model)
    rows = memory.table(vectors).count_rows()
    return [
        Figure("Text on disk", size("chunks", "data") / chunks, "bytes/chunk"),
        Figure("Text indexes on disk", size("chunks", "_indices") / chunks, "bytes/chunk"),
        Figure("Vectors for each chunk of the corpus", rows / chunks, "vectors"),
        Figure("Vectors on disk", size(vectors, "data") / rows, "bytes/vector"),
        Figure("Vector index on disk", size(vectors, "_indices") / rows, "bytes/vector"),
    ]
