"""The index job as a command runs it: ingest begins at once, and Dagster, which takes a second to load, joins it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

from funes_assets.ingest.backlog import Backlog
from funes_assets.ingest.run import IngestReport, ingest_backlog
from pipelines.bars import bar
from pipelines.summary import IndexSummary, summarise
from recall_service.settings import Settings

# Reading and loading Dagster both need the GIL. The index is built without it, so Dagster loads best during that.
HEAD_START_S = 2


def run_index(settings: Settings, backlog: Backlog, *, agents: Sequence[str] = (), embed: bool = True) -> IndexSummary:
    with _ingesting(settings, backlog) as ingested:
        from funes_assets.resources import Caller
        from pipelines.jobs import covering
        from pipelines.runs import raise_first_error, run_job

        caller = Caller(bar, ingested, tuple(agents))
        run_id = run_job(settings, "index" if embed else "index_words", caller, covering(backlog.agents or agents))
    raise_first_error(caller)
    return summarise(settings, run_id, caller.reports)


@contextmanager
def _ingesting(settings: Settings, backlog: Backlog) -> Iterator[Callable[[], IngestReport]]:
    """Ingest on a thread. Leaving early, as on Ctrl-C, stops it after the batch in hand."""
    left, all_read = threading.Event(), threading.Event()

    def work() -> IngestReport:
        with bar("chunks") as shown:

            def progress(done: int, total: int) -> None:
                if left.is_set():
                    raise CancelledError
                shown(done, total)
                if done >= total:
                    all_read.set()

            return ingest_backlog(settings, backlog, progress=progress)

    with ThreadPoolExecutor(1) as thread:
        try:
            working = thread.submit(work)
            working.add_done_callback(lambda _: all_read.set())
            all_read.wait(HEAD_START_S)
            yield working.result
        finally:
            left.set()
