"""The one background process behind `funes hook`. It starts holding the lock whose descriptor is its argument.

New turns are indexed on the main thread as their markers come. Whatever is slow or needs the network runs on a second
thread, so that no turn waits behind an embedding step or a push.
"""

import fcntl
import os
import sys
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from funes_assets.worker.lock import try_lock
from funes_assets.worker.markers import Marker, marker_files, read_marker
from funes_assets.worker.pushes import arrange_trailing_push, ask_for_push
from funes_assets.worker.unattended import attempt, embed_step, index_step, journal_chunks
from recall_service.settings import Settings, load_settings
from recall_service.startup import keep_pandas_from_lance

INDEX_STEP_S = 10
EMBED_STEP_S = 10
EMBED_STEP_CHUNKS = 512
# An agent may fire before its last message is on disk, so each marker gets a second look.
SECOND_LOOK_S = 1.0
MAX_DELAY_S = 15
POLL_S = 0.02


def main(lock: int) -> None:
    os.set_inheritable(lock, False)
    settings = load_settings()
    while True:
        work(settings)
        fcntl.flock(lock, fcntl.LOCK_UN)
        # A hook that fired just now found the lock taken, and counts on us.
        if not (marker_files(settings.home) and try_lock(lock)):
            return


def work(settings: Settings) -> None:
    """Serve markers until there are none and all that they asked for is done."""
    second_looks: dict[Marker, float] = {}
    unfinished: dict[Marker, float] = {}
    with ThreadPoolExecutor(1) as background:
        finishing = background.submit(lambda: None)
        while (files := marker_files(settings.home)) or second_looks or unfinished or not finishing.done():
            now = time.monotonic()
            fresh = {read_marker(file) for file in files}
            ripe = {marker for marker, due in second_looks.items() if due <= now}
            _index(settings, fresh | ripe)
            for file in files:
                file.unlink(missing_ok=True)  # Only now, so that a killed worker's markers wait for the next one.
            second_looks = {marker: due for marker, due in second_looks.items() if marker not in ripe}
            second_looks |= dict.fromkeys(fresh, now + SECOND_LOOK_S)
            unfinished = dict.fromkeys(fresh, now + MAX_DELAY_S) | unfinished
            if unfinished and finishing.done() and (not second_looks or min(unfinished.values()) <= now):
                finishing, unfinished = background.submit(_finish, settings, list(unfinished)), {}
            time.sleep(POLL_S)


def _index(settings: Settings, markers: Collection[Marker]) -> None:
    for agent, places in {(marker.agent, marker.places) for marker in markers}:
        variables = dict(place.partition("=")[::2] for place in places)
        os.environ.update(variables)
        index_step(settings, "hook", [agent] if agent else None, time.monotonic() + INDEX_STEP_S)
        for name in variables:
            del os.environ[name]


def _finish(settings: Settings, markers: Collection[Marker]) -> None:
    def export(current: Settings) -> None:
        if current.amp.export:
            from funes_assets.ingest.amp.export import export_threads

            journal_chunks(current, "hook", export_threads(current, thread_ids=threads).by_agent)

    if threads := sorted({marker.session for marker in markers if marker.agent == "amp" and marker.session}):
        attempt(settings, "amp", export)
    mid_session = not any(marker.event in ("start", "end") for marker in markers)
    embed_step(settings, "hook", time.monotonic() + EMBED_STEP_S, EMBED_STEP_CHUNKS, mid_session=mid_session)
    if not mid_session:
        attempt(settings, "push", ask_for_push)
    attempt(settings, "push", arrange_trailing_push)


if __name__ == "__main__":
    keep_pandas_from_lance()
    main(int(sys.argv[1]))
