"""Keeping a cache of a remote fresh behind a query, which never waits for it and imports no client."""

import subprocess
import sys
import threading
from contextlib import suppress

import msgspec

from recall_service.caller import caller_environ
from recall_service.errors import MemoryUnusable
from recall_service.remote.address import canonical
from recall_service.settings import Settings
from recall_service.sync.binding import find_binding
from recall_service.sync.mirror import Mirror, bound_mirrors, other_mirror, own_mirror
from recall_service.times import age, now_ms

STALE_AFTER_S = 3600


def mirrors_of(settings: Settings, name: str | None) -> list[Mirror]:
    """Those whose pulls keep what is read up to date."""
    if name is None:
        return bound_mirrors(settings)
    binding = find_binding(settings, name)
    return [own_mirror(settings, binding.remote) if binding else other_mirror(settings, canonical(name))]


def refresh_in_background(settings: Settings, name: str | None = None) -> None:
    """Start a pull that outlives this process, of each remote whose last try is long enough ago."""
    tried = [(mirror, mirror.last_pull) for mirror in mirrors_of(settings, name)]
    due = [one for one in tried if not 0 <= (now_ms() - one[1].tried_ms) / 1000 < settings.recall.refresh_after_s]
    if not due:
        return

    variables = {"FUNES_HOME": str(settings.home), "FUNES_HUB_ENDPOINT": settings.hub.endpoint or ""}
    with suppress(OSError, MemoryUnusable):  # A home that cannot be written still answers.
        for mirror, last in due:
            mirror.records.write("last-pull", msgspec.structs.replace(last, tried_ms=now_ms()))
        puller = subprocess.Popen(
            [sys.executable, "-P", "-m", "funes_assets.worker.refresh", *(mirror.remote for mirror, _ in due)],
            env={**caller_environ(), **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        threading.Thread(target=puller.wait, daemon=True).start()  # Or a server would collect zombies.


def staleness(settings: Settings, name: str | None = None) -> str | None:
    """A sentence for the reader on each remote whose last pull failed or is old."""
    return " ".join(filter(None, (_staleness(settings, mirror) for mirror in mirrors_of(settings, name)))) or None


def _staleness(settings: Settings, mirror: Mirror) -> str | None:
    last = mirror.last_pull
    if last.succeeded_ms is None and mirror.keys.names():
        rest = last.error or "The rest comes in the background, and `funes pull` waits for it."
        return f"Only part of {mirror.remote} has been pulled so far. {rest}"
    if last.succeeded_ms is None:
        return f"Nothing has been pulled from {mirror.remote} yet. {last.error or 'Run `funes pull`.'}"
    if last.error or now_ms() - last.succeeded_ms > 1000 * max(STALE_AFTER_S, settings.recall.refresh_after_s):
        return (
            f"Answering from the cache of {mirror.remote}, pulled {age(last.succeeded_ms)}. {last.error or ''}".strip()
        )
    return None
