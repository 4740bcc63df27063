"""Running the Dagster jobs from a test, and looking at what they left."""

import zlib
from contextlib import closing, suppress
from sqlite3 import connect

import dagster as dg

from funes_assets.ingest.backlog import find_backlog
from pipelines.indexing import run_index
from pipelines.instance import open_instance
from recall_service.store.memory import Memory


def index(settings, **options):
    return run_index(settings, find_backlog(settings), **options)


def texts(settings):
    return sorted(block.text for block in Memory(settings.memory_dir).blocks())


def runs(settings):
    """Each run's job and status, oldest first."""
    with open_instance(settings) as instance:
        return [(run.job_name, run.status.value) for run in instance.get_runs(ascending=True)]


def latest_metadata(settings, asset):
    with open_instance(settings) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey(asset))
    return event and {name: entry.value for name, entry in event.asset_materialization.metadata.items()}


def latest_check(settings, asset, name):
    with open_instance(settings) as instance:
        record = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(dg.AssetKey(asset), name))
    return record.evaluation


def dagster_storage(settings):
    """Every byte that Dagster keeps, with its compressed snapshots opened."""
    folder = settings.home / "dagster"
    stored = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    with closing(connect(folder / "history/runs.db")) as database:
        for (body,) in database.execute("SELECT snapshot_body FROM snapshots"):
            with suppress(zlib.error):
                stored.append(zlib.decompress(body))
    return b"".join(stored)
