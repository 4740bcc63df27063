"""Filling the vectors table."""

import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from funes_assets.embedding import fill as embedding
from funes_assets.embedding.fill import BATCH_TEXTS, embed_pending
from recall_service.models.embedder import load_embedder
from recall_service.store.chunking import windows
from recall_service.store.ledger import read_outcomes
from recall_service.store.writer import delete_blocks, put_blocks
from tests.support.blocks import block, session


@pytest.fixture
def settings(configured, tiny_model):
    return configured(embedding_model=tiny_model())


def embedded_texts(memory):
    ids = set(memory.vectors(memory.state.model).to_table()["chunk_id"].to_pylist())
    return sorted(row["text"] for row in memory.select(["chunk_id", "text"]).to_pylist() if row["chunk_id"] in ids)


def unit(vector):
    return vector / np.linalg.norm(vector)


def notes(count):
    return session(*(f"note {number}" for number in range(count)))


def test_every_window_gets_the_vector_of_its_own_text_leant_towards_its_chunks(settings, memory):
    pick = random.Random(1)
    texts = [" ".join(str(pick.randrange(10**6)) for _ in range(pick.randrange(1, 300))) for _ in range(90)]
    put_blocks(memory, session(*texts, *texts[:10]))

    assert embed_pending(settings).pending == 0

    embedder = load_embedder(settings, memory.state.model)
    rows = memory.vectors(memory.state.model).to_table().to_pylist()
    stored = {(row["chunk_id"], row["window"]): row["vector"] for row in rows}
    expected = {}
    for chunk in memory.select(["chunk_id", "text"]).to_pylist():
        alone = embedder.embed_passages(windows(chunk["text"]))
        for number, vector in enumerate(alone):
            expected[chunk["chunk_id"], number] = unit(vector + 0.5 * unit(alone.mean(axis=0)))
    assert len(rows) == len(expected) > memory.count()
    assert all(np.allclose(stored[key], vector, atol=5e-4) for key, vector in expected.items())


def test_a_text_is_embedded_once_within_a_run_and_across_runs(settings, memory):
    put_blocks(memory, session("same", "same", "other"))
    assert embed_pending(settings).counts() == {"embedded": 2, "chunks": 3, "pending": 0}

    put_blocks(memory, session("same", session_id="later"))
    assert embed_pending(settings).counts() == {"embedded": 0, "chunks": 1, "pending": 0}


def test_the_newest_come_first_and_the_next_run_does_the_rest(settings, memory):
    put_blocks(memory, session("oldest", "older", "newer", "newest"))

    assert embed_pending(settings, max_chunks=2).pending == 2
    assert embedded_texts(memory) == ["newer", "newest"]
    assert embed_pending(settings).embedded == 2


def test_tool_rows_are_embedded_only_when_the_setting_asks(settings, configured, memory):
    put_blocks(
        memory, [block("said"), block("thought", 1, block_type="thinking"), block("ran", 2, block_type="tool_use")]
    )

    embed_pending(settings)
    assert embedded_texts(memory) == ["said", "thought"]
    embed_pending(configured(embedding_tools=True))
    assert embedded_texts(memory) == ["ran", "said", "thought"]


def test_one_agents_partition_leaves_the_others_pending(settings, memory):
    put_blocks(memory, [block("from claude"), block("from pi", 1, agent="pi")])

    embed_pending(settings, agents=["pi"])

    assert embedded_texts(memory) == ["from pi"]


def test_ctrl_c_keeps_what_is_done(settings, memory):
    put_blocks(memory, notes(3 * BATCH_TEXTS))

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embed_pending(settings, progress=interrupt)

    assert embed_pending(settings).embedded == 2 * BATCH_TEXTS


def test_a_deadline_that_has_passed_leaves_the_work_pending(settings, memory):
    put_blocks(memory, notes(5))

    assert embed_pending(settings, deadline=time.monotonic()).counts() == {"embedded": 0, "chunks": 0, "pending": 5}


def test_others_write_during_a_backfill_and_what_they_delete_gets_no_vector(settings, memory):
    put_blocks(memory, notes(2 * BATCH_TEXTS))

    def delete_from_another_thread(done, total):
        if done:
            ThreadPoolExecutor(1).submit(delete_blocks, memory, "seq < 10").result(timeout=60)

    embed_pending(settings, progress=delete_from_another_thread)

    assert memory.vectors(memory.state.model).count_rows() == 2 * BATCH_TEXTS - 10


def test_a_long_backfill_commits_and_tidies_as_it_goes(settings, memory, monkeypatch):
    monkeypatch.setattr(embedding, "COMMIT_EVERY_S", 0)
    monkeypatch.setattr(embedding, "BATCH_TEXTS", 1)
    put_blocks(memory, notes(30))
    visible = []

    embed_pending(settings, progress=lambda done, _: done and visible.append(len(embedded_texts(memory))))

    assert visible == list(range(1, 31))
    assert len(memory.vectors(memory.state.model).get_fragments()) < 10


def test_a_model_that_cannot_be_had_is_reported_and_never_becomes_the_memorys(settings, configured, memory, tmp_path):
    put_blocks(memory, notes(2))

    report = embed_pending(configured(embedding_model=tmp_path / "missing"))

    assert (report.pending, memory.state.model) == (2, None)
    assert "has no model.safetensors" in read_outcomes(settings)["embed"].error
    assert embed_pending(settings).embedded == 2
    assert read_outcomes(settings)["embed"].error is None


def test_a_run_with_nothing_pending_loads_no_runtime(settings, memory):
    put_blocks(memory, notes(2))
    embed_pending(settings)
    script = """
import sys
from funes_assets.embedding.fill import embed_pending
from recall_service.settings import load_settings
print(embed_pending(load_settings()).pending, *{"onnxruntime", "tokenizers", "huggingface_hub"} & set(sys.modules))
"""

    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "0\n"


def test_an_empty_home_stays_empty(settings):
    assert embed_pending(settings).model is None
    assert not settings.home.exists()
