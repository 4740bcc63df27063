"""Which runs are really alive. Each holds a file lock, which a kill or a power failure frees, unlike its status."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

RUNNING = "running"


@contextmanager
def alive(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    folder = Path(instance.root_directory) / RUNNING
    folder.mkdir(exist_ok=True)
    with FileLock(folder / f"{run_id}.lock"):
        (folder / run_id).touch()  # Only once the lock is held, or the run would look dead for a moment.
        try:
            yield
        finally:
            (folder / run_id).unlink(missing_ok=True)
    (folder / f"{run_id}.lock").unlink(missing_ok=True)


def close_dead_runs(instance: dg.DagsterInstance) -> int:
    """Mark as failed the runs that died on this machine, and count those that live."""
    living = 0
    for lock in (Path(instance.root_directory) / RUNNING).glob("*.lock"):
        if not (marker := lock.with_suffix("")).exists():
            continue
        try:
            with FileLock(lock, timeout=0):
                if marker.exists() and (run := instance.get_run_by_id(marker.name)) and not run.is_finished:
                    instance.report_run_failed(run, "Its process died. What it had finished is kept.")
                marker.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)
        except Timeout:
            living += 1
    return living
