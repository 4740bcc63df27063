"""A backfill on a real Dask cluster, on loopback."""

import os
import signal
import socket

import pytest

from funes_assets import embedding, embedding_dask
from funes_assets.embedding import embed_pending
from recall_service.store.memory import Memory
from recall_service.store.writer import put_blocks
from tests.support.blocks import session

NOTES = session(*(f"note {number} " * 20 for number in range(300)))


@pytest.fixture
def cluster(tmp_path):
    from distributed import LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    variables = {"FUNES_CACHE_DIR": str(tmp_path / "cache")}
    with LocalCluster(**options, scheduler_kwargs=scheduler, env=variables, local_directory=tmp_path) as started:
        yield started


def vectors_after(settings, **options):
    memory = Memory(settings.memory_dir)
    put_blocks(memory, NOTES)
    report = embed_pending(settings, **options)
    assert (report.pending, report.unavailable) == (0, None)
    return memory.vectors(report.model).to_table().sort_by("chunk_id").to_pylist()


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
