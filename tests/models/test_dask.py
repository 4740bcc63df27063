"""A backfill on a real Dask cluster, on loopback."""

import logging
import os
import signal
import socket

import pytest
from distributed import LocalCluster

from funes_assets.embedding import dask_engine as embedding_dask
from funes_assets.embedding import fill as embedding
from funes_assets.embedding.fill import embed_pending
from recall_service.store.memory import Memory
from recall_service.store.writer import put_blocks
from tests.support.blocks import session

NOTES = session(*(f"note {number} " * 20 for number in range(300)))


def start_cluster(folder, workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        env={"FUNES_CACHE_DIR": str(folder / "cache")},
        local_directory=folder,
        silence_logs=logging.WARNING,
    )


@pytest.fixture
def cluster(tmp_path):
    with start_cluster(tmp_path, workers=2) as started:
        yield started


def vectors_after(settings, **options):
    memory = Memory(settings.memory_dir)
    put_blocks(memory, NOTES)
    report = embed_pending(settings, **options)
    assert (report.pending, report.unavailable) == (0, None)
    return memory.vectors(report.model).to_table().sort_by("chunk_id").to_pylist()


@pytest.mark.slow
def test_a_killed_worker_costs_nothing_and_the_vectors_are_the_local_ones(
    cluster, configured, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(embedding, "BATCH_TEXTS", 5)
    model = tiny_model()
    local = vectors_after(configured(embedding_model=model, home=tmp_path / "local"))
    victim = cluster.workers[0].pid
    killed = []

    def kill_a_worker(done, total):
        if 20 <= done < total and not killed:
            killed.append(os.kill(victim, signal.SIGKILL))

    settings = configured(embedding_model=model, embedding_dask_scheduler=cluster.scheduler_address)

    assert vectors_after(settings, progress=kill_a_worker) == local
    assert killed
    assert cluster.scheduler.n_tasks >= len(NOTES) // 5


def test_a_cluster_that_is_down_is_reported_and_loses_nothing(configured, tiny_model, memory, monkeypatch):
    monkeypatch.setattr(embedding_dask, "CONNECT_TIMEOUT_S", 0.2)
    put_blocks(memory, NOTES)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"

        report = embed_pending(configured(embedding_model=tiny_model(), embedding_dask_scheduler=address))

    assert report.pending == len(NOTES)
    assert f"The Dask cluster at {address}" in report.unavailable


def test_a_worker_that_lacks_the_model_says_so_and_logs_no_text(cluster, configured, tiny_model, memory, tmp_path):
    put_blocks(memory, session("confidential"))
    scheduler = {"embedding_dask_scheduler": cluster.scheduler_address}

    report = embed_pending(configured(embedding_model=tiny_model(), cache_dir=tmp_path / "unshared", **scheduler))

    logs = str(cluster.get_logs())
    assert "a folder that this host lacks" in report.unavailable
    assert "Compute Failed" in logs and "confidential" not in logs


def test_a_cluster_with_no_workers_is_not_waited_for_for_ever(configured, tiny_model, memory, monkeypatch, tmp_path):
    monkeypatch.setattr(embedding_dask, "WORKER_WAIT_S", 0.1)
    monkeypatch.setattr(embedding_dask, "POLL_S", 0.1)
    put_blocks(memory, session("waiting"))

    with start_cluster(tmp_path, workers=0) as idle:
        report = embed_pending(
            configured(embedding_model=tiny_model(), embedding_dask_scheduler=idle.scheduler_address)
        )

    assert (report.pending, "did not do the work" in report.unavailable) == (1, True)
