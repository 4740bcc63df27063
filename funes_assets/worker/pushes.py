"""The pushes that hooks ask for. The Hub has an hourly quota of commits, so a rush of sessions shares one push."""

import os
import subprocess
import sys
from typing import TYPE_CHECKING

import msgspec

from funes_assets.worker.lock import try_lock
from funes_assets.worker.markers import owed_push_file
from recall_service.remote.address import DATASETS, folder_name
from recall_service.remote.interface import RateLimited
from recall_service.settings import Settings
from recall_service.store.database import Records
from recall_service.store.events import record_event
from recall_service.sync.binding import Binding, writable_bindings
from recall_service.sync.each import each_remote
from recall_service.sync.mirror import own_mirror
from recall_service.sync.rate_limit import LONGEST_WAIT_S
from recall_service.sync.remote_tombstones import owed_tombstones
from recall_service.times import now_ms

if TYPE_CHECKING:
    from funes_assets.publish.push import PublishReport

# The interval starts with the second of two pushes, so that a short session's start and end both go at once.
INTERVAL_S = 600


class _Pace(msgspec.Struct):
    sent_ms: int = 0
    pause_from_ms: int = 0
    pause_s: int = 0


def ask_for_push(settings: Settings) -> None:
    """Push to each remote now, or leave it to the trailing push."""
    if bindings := writable_bindings(settings):
        for binding in bindings:
            _owe(settings, binding.remote)
        push_owed(settings)


def wait_s(settings: Settings) -> float:
    """Until the next push that is owed may go."""
    return min((_wait_s(settings, binding.remote) for binding in _owed(settings)), default=0)


def push_owed(settings: Settings) -> None:
    """To the remotes whose pause is over. An erasure never waits."""
    owed_push_file(settings.home).unlink(missing_ok=True)  # First, so that a hook which fires meanwhile gets another.
    due = []
    for binding in _owed(settings):
        if not _wait_s(settings, binding.remote) or owed_tombstones(own_mirror(settings, binding.remote)):
            due.append(binding)
        else:
            _owe(settings, binding.remote)
    each_remote(due, lambda remote: _push(settings, remote)).require()


def _push(settings: Settings, remote: str) -> None:
    records = _records(settings, remote)
    records.delete(["owed"])
    from funes_assets.publish.push import publish

    try:
        report = publish(settings, remote=remote)
    except RateLimited as limit:
        records.write("pace", _Pace(0, now_ms(), min(limit.wait_s or INTERVAL_S, LONGEST_WAIT_S)))
        _owe(settings, remote)
        raise
    if report.segments or report.removed_segments or report.tombstones:
        record_event(settings, "published_memory", "hook", report.counts() | _own_numbers(settings, report))
        if remote.startswith(DATASETS):
            is_second = 0 <= now_ms() - records.read("pace", _Pace).sent_ms < 2000 * INTERVAL_S
            records.write("pace", _Pace(now_ms(), now_ms(), INTERVAL_S * is_second))


def _own_numbers(settings: Settings, report: "PublishReport") -> dict[str, int]:
    """Under the names that a run gives them."""
    sent = {"blocks": report.blocks, "vectors": report.vectors, "uploaded_bytes": report.uploaded_bytes}
    return {f"{report.remote}: {name}": count for name, count in sent.items() if len(writable_bindings(settings)) > 1}


def _owe(settings: Settings, remote: str) -> None:
    _records(settings, remote).put({"owed": b""})
    owed_push_file(settings.home).touch()


def _owed(settings: Settings) -> list[Binding]:
    return [one for one in writable_bindings(settings) if _records(settings, one.remote).get("owed") is not None]


def _wait_s(settings: Settings, remote: str) -> float:
    """A clock that was set back ends the pause."""
    pace = _records(settings, remote).read("pace", _Pace)
    passed_s = (now_ms() - pace.pause_from_ms) / 1000
    return pace.pause_s - passed_s if 0 <= passed_s < pace.pause_s else 0


def arrange_trailing_push(settings: Settings) -> None:
    """It waits in a small process of its own, so that the worker can end and free its model."""
    if not (owed := owed_push_file(settings.home)).exists():
        return
    with owed.with_suffix(".lock").open("a") as lock:
        if try_lock(lock.fileno()):
            words = ["funes_assets.worker.trailing", str(lock.fileno()), str(wait_s(settings))]
            environment, null = os.environ | {"FUNES_HOME": str(settings.home)}, subprocess.DEVNULL
            subprocess.Popen(
                [sys.executable, "-P", "-m", *words],
                pass_fds=[lock.fileno()],
                env=environment,
                stdin=null,
                stdout=null,
                stderr=null,
            )


def _records(settings: Settings, remote: str) -> Records:
    return Records(settings.memory_dir, f"hook/{folder_name(remote)}")
