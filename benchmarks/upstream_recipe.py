"""A stand-in for Hugging Face's funes: its recipe, written plainly, on float32 models. It is not that program.

Chunks of 1,200 characters overlap by 150, and all are embedded. Lance's default text index and a flat vector search
give 30 each, fused by reciprocal rank, and the cross-encoder reads all 30.
"""

import random
from collections import Counter
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
from lance.query import MatchQuery
from sentence_transformers import CrossEncoder, SentenceTransformer

from benchmarks.harness import seconds
from recall_service.settings import EmbeddingSettings, RecallSettings

CHUNK_CHARS, OVERLAP_CHARS = 1200, 150
CANDIDATES = 30
FUSION_CONSTANT = 60
SAME_SHAPE_AS_UPSTREAM = "intfloat/e5-small-v2"
SAMPLE = 192


def chunked(texts: list[str]) -> list[str]:
    step = CHUNK_CHARS - OVERLAP_CHARS
    return [text[at : at + CHUNK_CHARS] for text in texts for at in range(0, max(1, len(text) - OVERLAP_CHARS), step)]


def embedding_seconds(chunks: list[str]) -> float:
    """The time to embed them all with a model of upstream's size, from a sample."""
    model = SentenceTransformer(SAME_SHAPE_AS_UPSTREAM, device="cpu")
    sample = random.Random(0).sample(chunks, SAMPLE)
    model.encode(sample[:8])
    return seconds(lambda: model.encode(sample)) * len(chunks) / SAMPLE


class Recipe:
    def __init__(self, chunks: list[str], folder: Path, *, embed: bool) -> None:
        """Without `embed` the vectors are random: a search then takes as long, and finds less."""
        self._embedder = SentenceTransformer(EmbeddingSettings().model, device="cpu")
        self._reranker = CrossEncoder(RecallSettings().reranker, device="cpu")
        if embed:
            vectors = self._embedder.encode(chunks, normalize_embeddings=True)
        else:
            vectors = np.random.default_rng(0).normal(size=(len(chunks), self._embedder.encode("").size))
        column = pa.FixedSizeListArray.from_arrays(vectors.astype(np.float32).ravel(), vectors.shape[1])
        rows = pa.table({"id": range(len(chunks)), "text": chunks, "vector": column})
        self._chunks, self._table = chunks, lance.write_dataset(rows, folder)
        self._table.create_scalar_index("text", "INVERTED")

    def recall(self, query: str) -> list[str]:
        nearest = {"column": "vector", "q": self._embedder.encode(query, normalize_embeddings=True), "k": CANDIDATES}
        by_meaning = self._table.to_table(columns=["id", "_distance"], nearest=nearest)
        words = MatchQuery(query, "text")
        by_words = self._table.to_table(columns=["id", "_score"], full_text_query=words, limit=CANDIDATES)
        fused: Counter[int] = Counter()
        for found in (by_meaning, by_words):
            fused.update({row: 1 / (FUSION_CONSTANT + rank) for rank, row in enumerate(found["id"].to_pylist(), 1)})
        passages = [self._chunks[row] for row, _ in fused.most_common(CANDIDATES)]
        scores = self._reranker.predict([(query, passage) for passage in passages])
        return [passages[place] for place in np.argsort(-scores)[:8]]
