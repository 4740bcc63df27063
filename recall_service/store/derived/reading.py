"""Reading sessions' blocks for deriving, in bounded memory."""

from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np
import pyarrow.compute as pc

from recall_service.store.derived.steps import Block
from recall_service.store.derived.tables import FACTS, Part
from recall_service.store.filters import literal
from recall_service.store.memory import READING_ORDER, Memory
from recall_service.store.schema import NOTE, TITLE
from recall_service.store.sessions import PROMPTS

PART_ROWS = 20_000
OUTPUT_EDGE_CHARS = 15_000
USED = f"agent != '{NOTE}' AND block_type IN ('text', 'tool_use', 'tool_result', '{TITLE}')"
_EDGES = f"block_type != 'tool_result' OR start < {OUTPUT_EDGE_CHARS} OR start + {OUTPUT_EDGE_CHARS} > block_chars"
_HEAD = Block._fields[:-2]


def read_in_parts(memory: Memory, session_id: str) -> Iterator[Part]:
    """A huge session, cut at prompts where it has them. A failure is not followed across a cut."""
    session = f"session_id = {literal(session_id)}"
    seqs = np.sort(memory.select(["seq"], f"{session} AND {USED}")["seq"].to_numpy())
    prompts = memory.heads(["seq"], f"{session} AND {PROMPTS}")["seq"].to_numpy()
    marks = [*np.unique(seqs[::PART_ROWS]), *(seqs[-1:] + 1)]
    cuts = [min(prompts[(prompts >= mark) & (prompts < end)], default=mark) for mark, end in pairwise(marks[1:])]
    for first, end in pairwise([*marks[:1], *cuts, *marks[-1:]]):
        yield from read_sessions(memory, f"{session} AND seq >= {first} AND seq < {end}")


def read_sessions(memory: Memory, where: str) -> Iterator[Part]:
    """The middle of a huge output is left unread: commands state their errors and their status at the ends."""
    order = [*READING_ORDER, "block_id", "start"]
    columns = list({*order, *_HEAD, *FACTS, "chunk_id", "text"})
    rows = memory.select(columns, f"{where} AND {USED} AND ({_EDGES})", late_materialization=False)
    rows = rows.sort_by([(name, "ascending") for name in order])
    texts: list[list[str]] = []
    chunks: list[list[tuple[int, int]]] = []
    for start, chunk_id, text in zip(*(rows[name].to_pylist() for name in ("start", "chunk_id", "text")), strict=True):
        if start == 0:
            texts.append([])
            chunks.append([])
        texts[-1].append(text)
        chunks[-1].append((start, chunk_id))
    heads = rows.drop_columns("text").filter(pc.equal(rows["start"], 0))
    blocks = map(Block, *(heads[name].to_pylist() for name in _HEAD), map("".join, texts), chunks)
    first = 0
    for _, group in groupby(blocks, key=lambda block: block.session_id):
        session = list(group)
        held = heads.slice(first, len(session))
        yield Part({name: next(iter(pc.drop_null(held[name])[-1:].to_pylist()), None) for name in FACTS}, session)
        first += len(session)
