"""Bringing a memory up to date with a remote. With nothing new it is one request, and no table is opened."""

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from recall_service.errors import FunesError
from recall_service.progress import Progress, unwatched
from recall_service.remote.interface import Conflict, Remote
from recall_service.remote.layout import BLOCKS
from recall_service.remote.transports import open_remote
from recall_service.settings import Settings
from recall_service.store.state import read_state
from recall_service.sync.binding import Binding, named_bindings, require_binding
from recall_service.sync.each import Results, each_remote, record_remote_outcome
from recall_service.sync.mirror import Listing, Mirror, own_mirror
from recall_service.sync.presence import require_present
from recall_service.sync.pull_report import PullReport

ATTEMPTS = 5


def pull_all(
    settings: Settings, progress: Progress = unwatched, *, remote: str | None = None, wait: bool = True
) -> Results[PullReport]:
    """Every remote, or the one that is named. Without `wait`, a pull or push under way raises `TimeoutError`."""
    bindings = named_bindings(settings, remote)
    with own_mirror(settings, bindings[0].remote).lock(wait=wait):
        return each_remote(bindings, lambda one: pull(settings, progress, remote=one))


def pull(settings: Settings, progress: Progress = unwatched, *, remote: str | None = None) -> PullReport:
    with own_mirror(settings, require_binding(settings, remote).remote).lock():
        binding = require_binding(settings, remote)  # It may have changed during the wait.
        return pull_bound(settings, binding, open_remote(settings, binding.remote, binding.endpoint), progress)


def pull_bound(settings: Settings, binding: Binding, remote: Remote, progress: Progress = unwatched) -> PullReport:
    try:
        report = pull_into(settings, own_mirror(settings, binding.remote), remote, binding, progress)
    except FunesError as error:
        record_remote_outcome(settings, binding.remote, "pull", str(error))
        raise
    record_remote_outcome(settings, binding.remote, "pull")
    return report


def pull_into(
    settings: Settings, mirror: Mirror, remote: Remote, binding: Binding, progress: Progress = unwatched
) -> PullReport:
    """The caller holds the mirror's lock."""
    report = PullReport(mirror.remote)
    # A file may be merged or purged away after it was listed.
    retrying = Retrying(retry=retry_if_exception_type(Conflict), stop=stop_after_attempt(ATTEMPTS), reraise=True)
    try:
        retrying(_pull_once, settings, mirror, remote, binding, report, progress)
    except FunesError as error:
        mirror.record_pull(error)
        raise
    mirror.record_pull()
    return report


def _pull_once(
    settings: Settings, mirror: Mirror, remote: Remote, binding: Binding, report: PullReport, progress: Progress
) -> None:
    head, before = remote.head(), mirror.listing
    report.revision = head.revision
    state = read_state(mirror.memory_dir)
    unchanged = (head.revision, head.public, len(state.history)) == (before.revision, before.public, before.activations)
    if unchanged and not before.damaged:
        require_present(mirror, before.files)
        return
    from recall_service.sync.download import Download

    files, report.damaged = remote.files(head), {}
    require_present(mirror, files)
    agreed = Download(settings, mirror, remote, head.revision, files, report).run(binding, progress)
    listing = Listing(
        revision=head.revision, public=head.public, files=files, damaged=report.damaged, activations=agreed
    )
    if any(path.startswith(BLOCKS) for path in before.files.keys() - files.keys()):
        mirror.drop_view()
    mirror.records.write("listing", listing)
