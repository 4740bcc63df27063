"""Finding rows. A server's held rows give what the files give, whatever is written meanwhile."""

import random

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance.query import MatchQuery

from recall_service.store import held_rows
from recall_service.store.compaction import compact
from recall_service.store.filters import one_of
from recall_service.store.indexes import build_indexes
from recall_service.store.lookups import Rows
from recall_service.store.memory import Memory
from recall_service.store.writer import delete_blocks, put_blocks
from tests.support.blocks import session

COLUMNS = ["chunk_id", "text", "session_id", "seq", "failed", "block_id", "tool_use_id"]


def found(rows, ids, names):
    tables = (
        rows.having("chunk_id", ids, COLUMNS),
        rows.having("session_id", names, COLUMNS),
        rows.having("session_id", names, ["chunk_id"], "seq > 1"),
        rows.search(COLUMNS, "_score", "seq < 3", full_text_query=MatchQuery("otter", "text"), limit=500),
    )
    return [table.sort_by("chunk_id").to_pylist() for table in tables]


@pytest.mark.parametrize("small_part_rows", [0, 3000])
def test_held_rows_follow_new_turns_deletions_and_compaction(memory, monkeypatch, small_part_rows):
    monkeypatch.setattr(held_rows, "SMALL_PART_ROWS", small_part_rows)
    monkeypatch.setattr(held_rows, "GROWTH", 1)
    server, chance, names, ids = Memory(memory.folder), random.Random(small_part_rows), ["never stored"], {1}
    server.hold_rows()

    for step in range(16):
        names.append(f"session-{step}")
        texts = [f"otter {step} {turn}" for turn in range(chance.randint(2, 20 - step))]
        put_blocks(memory, session(*texts, session_id=names[-1]))
        ids |= {*memory.select(["chunk_id"])["chunk_id"].to_pylist()}
        earlier = server.rows(server.chunks())
        before = found(earlier, ids, names)
        if step % 3 == 2:
            delete_blocks(memory, f"{one_of('session_id', chance.sample(names, 2))} AND seq >= {step % 2}")
            server.rows(server.chunks())
            assert found(earlier, ids, names) == before
        if step in (8, 15):
            compact(memory, thorough=True)
        held = found(server.rows(server.chunks()), ids, names)

        assert all(held[:2])
        assert held == found(Rows(server.chunks()), ids, names)


def test_a_new_turn_is_all_that_a_server_reads_again(memory, monkeypatch):
    put_blocks(memory, session("one", "two", "three", session_id="old"))
    memory.hold_rows()
    memory.rows(memory.chunks())
    put_blocks(Memory(memory.folder), session("four", session_id="new"))
    scanner, read = lance.LanceDataset.scanner, []

    def counting(table, columns, *, fragments, **options):
        read.extend(fragment.physical_rows for fragment in fragments)
        return scanner(table, columns, fragments=fragments, **options)

    monkeypatch.setattr(lance.LanceDataset, "scanner", counting)

    assert len(memory.having("session_id", ["old", "new"], ["seq"])) == 4
    assert read == [1]


@pytest.mark.parametrize("indexed", [0, 2000, 2100])
@pytest.mark.parametrize("kind", [Rows, lambda table: held_rows.HeldRows(table, None)])
def test_a_distance_is_one_less_the_cosine_with_or_without_an_index(tmp_path, indexed, kind):
    vectors = np.random.default_rng(1).normal(size=(2100, 16))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    labels = {name: np.arange(2100) for name in ("chunk_id", "text_hash", "ts_ms")}
    rows = pa.table(labels | {"vector": pa.FixedSizeListArray.from_arrays(vectors.astype(np.float16).ravel(), 16)})
    table = lance.write_dataset(rows[:indexed], tmp_path / "vectors")
    build_indexes("vectors", table)
    table.insert(rows[indexed:])
    query = (vectors[2] + vectors[2050]) / np.linalg.norm(vectors[2] + vectors[2050])

    found = kind(table).nearest(["chunk_id"], query, 20, "ts_ms % 2 = 0")

    ids = found["chunk_id"].to_numpy()
    assert {2, 2050} < set(ids)
    assert len(set(ids)) == 20
    assert not any(ids % 2)
    assert found["_distance"].to_pylist() == pytest.approx(sorted(1 - vectors[ids] @ query), abs=0.02)
