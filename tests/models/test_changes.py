"""Changing the model or the chunking on one host, and rolling back."""

import signal
import subprocess
import sys

import pytest

from funes_assets.embedding.change import KEPT_MODELS, reembed, rematerialise, rollback
from funes_assets.embedding.choice import applied_label, wanted_label
from funes_assets.embedding.fill import embed_pending
from recall_service.errors import ModelUnavailable, NotFound
from recall_service.store.compaction import finish_erasing
from recall_service.store.memory import Memory
from recall_service.store.vectors import pending_chunks
from recall_service.store.writer import delete_blocks, put_blocks
from tests.support.blocks import block, session

LONG = "A sentence that goes on. " * 100


@pytest.fixture
def settings(configured, tiny_model):
    """A memory that is fully embedded with a model 32 wide."""
    settings = configured(embedding_model=tiny_model())
    blocks = [*session("first", LONG), block("pulled", 0, "s2", agent="pi", host="laptop", origin="pulled")]
    put_blocks(Memory(settings.memory_dir), blocks)
    embed_pending(settings)
    return settings


def pending(memory):
    return len(pending_chunks(memory, memory.state.model, tools=False))


def test_the_old_model_stays_in_force_until_every_hosts_rows_have_new_vectors(settings, memory, tiny_model):
    widths = []

    reembed(settings, tiny_model(1, width=16), progress=lambda *_: widths.append(memory.state.model.dimension))

    assert set(widths) == {32}
    assert (memory.state.model.dimension, pending(memory)) == (16, 0)


def test_a_killed_change_resumes_where_it_stopped(settings, memory, tiny_model, monkeypatch):
    folder = tiny_model(1, width=16)
    script = """
import os, signal, sys
from funes_assets.embedding import fill as embedding
from funes_assets.embedding import change as model_change
from recall_service.settings import load_settings
embedding.BATCH_TEXTS, embedding.COMMIT_EVERY_S = 1, 0
die = lambda done, total: done == 3 and os.kill(os.getpid(), signal.SIGKILL)
model_change.reembed(load_settings(), sys.argv[1], progress=die)
"""
    monkeypatch.setenv("FUNES_CACHE_DIR", str(settings.cache_dir))

    assert subprocess.run([sys.executable, "-c", script, folder]).returncode == -signal.SIGKILL
    assert (memory.state.model.dimension, pending(memory)) == (32, 0)

    assert reembed(settings, folder).embedded == memory.count() - 3
    assert (memory.state.model.dimension, pending(memory)) == (16, 0)


def test_a_turn_that_arrives_during_a_change_is_embedded_before_the_pointer_moves(settings, memory, tiny_model):
    reembed(settings, tiny_model(1), progress=lambda *_: put_blocks(memory, [block("late", 9)]))

    assert (len(memory.state.history), pending(memory)) == (2, 0)


def test_new_settings_take_effect_when_every_partition_is_rematerialised(settings, configured, memory, tiny_model):
    edited = configured(embedding_model=tiny_model(1, width=16))

    assert embed_pending(edited).model.dimension == 32
    assert applied_label(edited) == wanted_label(settings) != wanted_label(edited)
    rematerialise(edited, agents=["claude"])
    assert memory.state.model.dimension == 32
    rematerialise(edited, agents=["pi"])
    assert applied_label(edited) == wanted_label(edited)
    assert (memory.state.model.dimension, pending(memory)) == (16, 0)


def test_settings_that_nobody_edited_do_not_undo_a_change(settings, memory, tiny_model):
    reembed(settings, tiny_model(1, width=16))

    rematerialise(settings)
    assert memory.state.model.dimension == 16
    reembed(settings)
    assert memory.state.model.dimension == 32


def test_a_model_that_cannot_run_changes_nothing(settings, configured, memory, tmp_path):
    before = memory.state
    put_blocks(memory, [block("new", 9)])

    with pytest.raises(ModelUnavailable):
        reembed(settings, str(tmp_path / "missing"))
    report = rematerialise(configured(embedding_model=tmp_path / "missing"))

    assert (memory.state, pending(memory)) == (before, 0)
    assert "missing" in report.unavailable


def test_a_new_chunk_size_and_its_rollback_keep_every_block_as_it_was(settings, configured, memory):
    blocks, chunks = list(memory.blocks()), memory.count()
    smaller = configured(embedding_model=settings.embedding.model, index_chunk_chars=300)

    rematerialise(smaller)
    assert max(map(len, memory.select(["text"])["text"].to_pylist())) <= 300
    assert (list(memory.blocks()), pending(memory)) == (blocks, 0)

    assert rollback(smaller).embedded == 0
    rematerialise(smaller)
    assert (list(memory.blocks()), memory.count(), pending(memory)) == (blocks, chunks, 0)


def test_a_rollback_keeps_later_blocks_and_brings_back_nothing_erased(settings, memory, tiny_model):
    first = memory.state.model
    reembed(settings, tiny_model(1))
    put_blocks(memory, [block("later", 9)])
    delete_blocks(memory, "session_id = 's2'")
    finish_erasing(memory)

    report = rollback(settings, 1)

    assert (report.model, report.embedded) == (first, 1)
    assert [found.text for found in memory.blocks()] == ["first", LONG, "later"]
    assert set(memory.vectors(first).to_table()["chunk_id"]) == set(memory.select(["chunk_id"])["chunk_id"])


def test_only_recent_models_keep_their_tables_but_any_can_come_back(settings, memory, tiny_model):
    for seed in range(1, KEPT_MODELS + 1):
        reembed(settings, tiny_model(seed))

    assert len(memory.table_names()) == KEPT_MODELS + 1
    assert rollback(settings, 1).embedded == memory.count()


@pytest.mark.parametrize("state", [None, 0, -1, 2])
def test_a_state_that_never_was_is_refused(settings, state):
    with pytest.raises(NotFound, match="There is no"):
        rollback(settings, state)


@pytest.mark.slow
def test_the_commands_change_list_and_return(settings, new_host, tiny_model):
    host = new_host("desk", FUNES_HOME=str(settings.home), FUNES_CACHE_DIR=str(settings.cache_dir))
    tiny_model(1, width=16)

    assert host.json("reembed", "--model", "../model-1")["model"]["dimension"] == 16
    assert "now uses (local folder)" in host.run("rollback")

    history = host.json("history")
    assert [(state["reason"], state["model"]["dimension"], state["active"]) for state in history["states"]] == [
        ("first", 32, False),
        ("reembed", 16, False),
        ("rollback", 32, True),
    ]
    assert {table["name"] for table in history["tables"]} == {
        "chunks",
        *(state["table"] for state in history["states"]),
    }
    assert "funes index" in new_host("empty").attempt("rollback").stderr
