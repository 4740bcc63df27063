"""The pool of chunks worth scoring: the best by words and by meaning, and what came of them, each text once."""

from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recall_service.search.outlines import Outline, Outlines
from recall_service.search.words import Words
from recall_service.store.filters import SEARCHED_TYPES, all_of, one_of
from recall_service.store.lookups import Rows
from recall_service.store.schema import PROSE_TYPES

Scores = NDArray[np.floating[Any]]

WORD_ROWS = 500
WINDOW_ROWS = 300
POOL_BY_WORDS = 40
POOL_OF_PROSE = 25
POOL_BY_MEANING = 70
LEADING_MATCHES = 8
LEADING_WINDOWS = 4
MAX_LISTED_CHUNKS = 5000
_LISTED = ("chunk_id", "text_hash", "ts_ms")
_PLACING = ("session_id", "seq", "block_id", "block_chars", "project", "agent")
_POOLED = (*_LISTED, *_PLACING, "text", "block_type", "role", "failed", "start", "tool_use_id")


@dataclass(frozen=True)
class Pool:
    rows: pa.Table
    bm25: Scores
    closeness: Scores
    """Of each row's closest window: 0 if it is no closer than the farthest found, and 1 for the query itself."""
    cosine: Scores
    """Of that window, or 0."""
    next_prompt: list[int | None]
    """For a row that ends an exchange, the chunk that the person answered it with."""
    progress: NDArray[np.float64]
    """For each row, the prompts and the replies of its session so far. Not a number outside the leaders' sessions."""
    vectors: int


class Nearest(NamedTuple):
    windows: pa.Table
    of_vectors: int


NO_VECTORS = Nearest(
    pa.schema([*((name, pa.int64()) for name in _LISTED), ("_distance", pa.float32())]).empty_table(), 0
)


def nearest_windows(vectors: Rows, query: Scores, where: str | None) -> Nearest:
    windows = vectors.nearest(_LISTED, query, WINDOW_ROWS, where)
    return Nearest(windows, vectors.table.count_rows() if len(windows) == WINDOW_ROWS else len(windows))


def nearest_among(vectors: Rows, query: Scores, allowed: pa.Table) -> Nearest:
    """For a filter on a column that the vectors lack. `allowed` are the chunks that pass it, with their times."""
    if len(allowed) <= MAX_LISTED_CHUNKS:
        return nearest_windows(vectors, query, one_of("chunk_id", allowed["chunk_id"].to_pylist()))
    first_ms, last_ms = pc.min_max(allowed["ts_ms"]).as_py().values()
    labels = [one_of(name, pc.unique(allowed[name]).to_pylist()) for name in ("project", "host")]
    windows, count = nearest_windows(vectors, query, all_of(*labels, f"ts_ms BETWEEN {first_ms} AND {last_ms}"))
    return Nearest(windows.filter(pc.is_in(windows["chunk_id"], allowed["chunk_id"])), count)


def best_matches(chunks: Rows, words: Words, where: str | None) -> pa.Table:
    matches = chunks.search([*_LISTED, "block_type"], "_score", where, full_text_query=words.query, limit=WORD_ROWS)
    # Aliases are few, and a filter in the search itself would scan a column for every query.
    return matches.filter(pc.is_in(matches["block_type"], pa.array(SEARCHED_TYPES)))


def gather(
    chunks: Rows,
    outlines: Outlines,
    matches: pa.Table,
    nearest: Nearest,
    where: str | None,
    k: int,
    left_out: list[int],
) -> Pool:
    windows = nearest.windows.sort_by("_distance")
    if left_out:
        unwanted = pa.array(left_out, pa.int64())
        matches, windows = (
            found.filter(pc.invert(pc.is_in(found["chunk_id"], unwanted))) for found in (matches, windows)
        )
    by_words, by_meaning = distinct(matches, "_score", "descending"), distinct(windows, "_distance", "ascending")
    # Tool output is nine tenths of the text, and would leave no room for what was said about it.
    prose = by_words.filter(pc.is_in(by_words["block_type"], pa.array(PROSE_TYPES)))
    lists = [by_words[: max(POOL_BY_WORDS, k)], by_meaning[: max(POOL_BY_MEANING, k)], prose[:POOL_OF_PROSE]]
    ranked = [listed["chunk_id"].to_pylist() for listed in lists]
    leaders = {*ranked[0][:LEADING_MATCHES], *ranked[1][:LEADING_WINDOWS]}
    placed = chunks.having("chunk_id", leaders, ["chunk_id", "session_id"]).to_pydict()
    outlined, pooled = outlines.of(chunks, placed["session_id"]), {*chain(*ranked)}
    # A question matches the command, the error or the request, and often no word of what followed.
    outcomes = {
        found for leader, name in zip(*placed.values(), strict=True) for found in outlined[name].outcomes(leader)
    }
    if (added := outcomes - pooled - set(left_out)) and where:
        added = set(chunks.having("chunk_id", added, ["chunk_id"], where)["chunk_id"].to_pylist())
    rows = chunks.having("chunk_id", pooled | added, _POOLED)
    return _pool(distinct(rows, "text_hash", "ascending"), outlined, matches, windows, nearest.of_vectors)


def _pool(rows: pa.Table, outlined: dict[str, Outline], matches: pa.Table, windows: pa.Table, vectors: int) -> Pool:
    replies = pc.and_(pc.equal(rows["block_type"], "text"), pc.equal(rows["role"], "assistant")).to_pylist()
    placed = list(zip(rows["chunk_id"].to_pylist(), map(outlined.get, rows["session_id"].to_pylist()), strict=True))
    next_prompt = [
        outline.next_prompt(chunk_id) if is_reply and outline else None
        for is_reply, (chunk_id, outline) in zip(replies, placed, strict=True)
    ]
    progress = [outline.progress(chunk_id) if outline else (np.nan, np.nan) for chunk_id, outline in placed]
    hashes = rows["text_hash"]
    distances = _first_by_text(hashes, windows, "_distance", np.inf)
    # As a share of the farthest distance, it means the same for models that pack their vectors tightly.
    farthest = max(pc.max(windows["_distance"]).as_py() or 0, 1e-6)
    return Pool(
        rows=rows,
        bm25=_first_by_text(hashes, matches, "_score", 0),
        closeness=np.clip(1 - distances / farthest, 0, 1),
        cosine=np.clip(1 - distances, 0, 1),
        next_prompt=next_prompt,
        progress=np.array(progress, np.float64).reshape(-1, 2),
        vectors=vectors,
    )


def distinct(rows: pa.Table, column: str, order: str) -> pa.Table:
    """In that order, with only the newest row of each text."""
    rows = rows.sort_by([(column, order), ("ts_ms", "descending"), ("chunk_id", "ascending")])
    return rows.take(np.sort(np.unique(rows["text_hash"].to_numpy(), return_index=True)[1]))


def _first_by_text(hashes: pa.Array, found: pa.Table, column: str, missing: float) -> Scores:
    return np.asarray(found[column].take(pc.index_in(hashes, found["text_hash"])).fill_null(missing))
