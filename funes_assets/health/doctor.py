"""`doctor`: everything that has to hold for turns to go in and recalls to come out. It mends nothing itself."""

import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from funes_assets.ingest.backlog import find_backlog, is_just_written
from funes_assets.worker.markers import marker_files
from recall_service.agents.doctor import Check, check_agents
from recall_service.agents.install.plan import usual_roles
from recall_service.errors import FunesError, Offline, RemoteMissing, TokenRefused, describe, is_unreadable_table
from recall_service.models.resolve import resolve_identity
from recall_service.remote.transports import open_remote
from recall_service.reports.service import service_state
from recall_service.reports.status import memory_status
from recall_service.settings import Settings
from recall_service.store.integrity import count_damaged_rows
from recall_service.store.ledger import read_sources
from recall_service.store.memory import Memory
from recall_service.sync.bind import check_visibility
from recall_service.sync.binding import Binding, only_reads, read_bindings
from recall_service.sync.consent import describe_waiting
from recall_service.sync.exclusions import unused_patterns
from recall_service.sync.mirror import own_mirror
from recall_service.sync.open import open_memory
from recall_service.sync.presence import require_present
from recall_service.text import counted
from recall_service.times import age

# A few turns' worth, which the worker clears by itself.
USUAL_PENDING_CHUNKS = 512
STALE_MARKER_S = 600
REPAIR = "funes doctor --repair"
RETRIES = {"push": "funes push", "pull": "funes pull", "amp": "funes nightly", "upkeep": "funes hook"}
INSTALL_TRUFFLEHOG = "brew install trufflehog, or set FUNES_TRUFFLEHOG to its path"


def run_doctor(settings: Settings, program: Path) -> list[Check]:
    bindings = []
    with suppress(FunesError):  # `_remotes` reports it.
        bindings = read_bindings(settings)
    roles = usual_roles(read_only=bool(bindings) and only_reads(settings))
    checks = [*check_agents(settings, program, roles), *_guarded("binding", "funes bind REMOTE", _remotes, settings)]
    if "hooks" in roles:
        checks += _guarded("redactor", f"Check [redaction] in {settings.config_file}", _redactor, settings)
        checks += _guarded("scanner", INSTALL_TRUFFLEHOG, _scanner, settings, fault=bool(bindings))
        checks += _guarded("exclusions", f"Check {settings.config_file}", _exclusions, settings)
        checks += _guarded("backlog", "funes index", _backlog, settings)
    checks += _guarded("service", "funes service stop", _service, settings)
    checks += _guarded("embedder", "funes recall test, once online", _embedder, settings)
    checks += _guarded("memory", "funes index", _memory, settings)
    return list(dict.fromkeys(checks))


def _guarded(
    name: str, fix: str, check: Callable[[Settings], Iterable[Check]], settings: Settings, *, fault: bool = True
) -> list[Check]:
    try:
        return list(check(settings))
    except Exception as error:
        if is_unreadable_table(error) or REPAIR in str(error):  # Whichever check met it, the memory is at fault.
            return [Check("memory", "fault", describe(error), REPAIR)]
        if not isinstance(error, FunesError | OSError):
            raise
        return [Check(name, "fault" if fault else "warning", str(error), fix)]


def _remotes(settings: Settings) -> Iterator[Check]:
    if not (bindings := read_bindings(settings)):
        yield Check("binding", "warning", "This host is not bound, so its memory stays here.", "funes bind REMOTE")
    for binding in bindings:
        yield from _guarded("binding", "funes bind REMOTE", partial(_remote, binding), settings)


def _remote(binding: Binding, settings: Settings) -> Iterator[Check]:
    on_hub = binding.remote.startswith("hf://")
    try:
        remote = open_remote(settings, binding.remote, binding.endpoint)
        head = remote.head()
        check_visibility(binding, public=head.public)
        require_present(own_mirror(settings, binding.remote), remote.files(head))
    except Offline as error:
        yield Check("binding", "warning", str(error), "funes pull, once online")
    except TokenRefused as error:
        yield Check("token", "fault", str(error), _login(binding))
    except RemoteMissing as error:
        yield Check(
            "binding", "fault", str(error), f"Mount it or, if it is lost: funes bind {shlex.quote(binding.remote)}"
        )
    else:
        yield Check("binding", "ok", binding.remote + ", read-only" * binding.read_only)
        if on_hub:
            yield _token(settings, binding)


def _token(settings: Settings, binding: Binding) -> Check:
    from recall_service.remote.hub_token import check_write_token

    if binding.read_only:
        return Check("token", "ok", "The remote can be read.")
    try:
        return Check("token", "ok", check_write_token(settings, binding.remote, binding.endpoint))
    except TokenRefused as error:
        return Check("token", "fault", str(error), _login(binding))


def _login(binding: Binding) -> str:
    if not binding.remote.startswith("hf://"):
        return "aws configure"
    from recall_service.remote.hub_errors import LOGIN

    return LOGIN


def _exclusions(settings: Settings) -> Iterator[Check]:
    for pattern in unused_patterns(settings, open_memory(settings)):
        detail = f"{pattern!r} matches no session that this host has read."
        yield Check("exclusions", "warning", detail, "Compare it with `funes projects`")


def _redactor(settings: Settings) -> Iterator[Check]:
    from funes_assets.redaction.redactor import load_redactor

    load_redactor(settings).redact(["A harmless line."])
    yield Check("redactor", "ok", "Its rules load.")


def _scanner(settings: Settings) -> Iterator[Check]:
    from funes_assets.gate.scanners import scan

    scan(settings, [("doctor", "A harmless line.")])  # Every scan must also find a planted token.
    yield Check("scanner", "ok", f"A test scan passed: {', '.join(settings.gate.scanners)}.")


def _service(settings: Settings) -> Iterator[Check]:
    state = service_state(settings.home)
    if state.problem:
        yield Check("service", "warning", state.summary(), "funes service stop")
    else:
        yield Check("service", "ok", state.summary())


def _embedder(settings: Settings) -> Iterator[Check]:
    from recall_service.models.embedder import load_embedder

    model = open_memory(settings).state.model or resolve_identity(settings)
    load_embedder(settings, model).embed_query("test")
    yield Check("embedder", "ok", model.name)


def _backlog(settings: Settings) -> Iterator[Check]:
    unread = Counter(due.source.reader for due in find_backlog(settings).due if not is_just_written(due))
    if unread:
        by_agent = ", ".join(f"{agent} {count:,}" for agent, count in unread.most_common())
        yield Check("backlog", "warning", f"Transcripts not read yet: {by_agent}.", "funes index")
    else:
        yield Check("backlog", "ok", "No transcript has waited for long.")
    if closed := [source for source in read_sources(settings) if source.error and not source.signature]:
        detail = f"{closed[0].path}: {closed[0].error}" + f", and {len(closed) - 1} more" * (len(closed) > 1)
        yield Check("history", "warning", f"{detail}.", "Check its permissions, then: funes index")
    for marker in marker_files(settings.home):
        with suppress(FileNotFoundError):
            if marker.stat().st_mtime < time.time() - STALE_MARKER_S:
                yield Check("worker", "fault", "Hooks have fired, but no worker took up their work.", "funes hook")
                return


def _memory(settings: Settings) -> Iterator[Check]:
    status = memory_status(settings)
    yield Check("memory", "ok", f"{counted(status.sessions, 'session')} in {status.folder}")
    if status.vectors_pending > USUAL_PENDING_CHUNKS:
        detail = f"{counted(status.vectors_pending, 'passage')} can be found by words only."
        yield Check("vectors", "warning", detail, "funes index")
    for waiting in (line for sharing in status.remotes for line in describe_waiting(sharing.stays)):
        yield Check("publishing", "warning", waiting, "funes push --dry-run")
    if damaged := count_damaged_rows(Memory(settings.memory_dir)):
        yield Check("checksums", "fault", f"{counted(damaged, 'stored row')} changed on disk.", REPAIR)
    if status.scrub_advice:
        yield Check("secrets", "warning", status.scrub_advice, "funes scrub")
    for failure in status.failures:
        retry = REPAIR if REPAIR in (failure.error or "") else RETRIES.get(failure.task, "funes index")
        yield Check(f"last {failure.task}", "fault", f"Failed {age(failure.at_ms)}: {failure.error}", retry)
    for reader, count in Counter(drift.reader for drift in status.drift).items():
        first = next(drift for drift in status.drift if drift.reader == reader)
        detail = f"It may have changed: in {first.path}, {first.sign}" + f", and {count - 1} more" * (count > 1)
        fix = f"Upgrade funes-pipeline, then: funes index --agent {reader}"
        yield Check(f"{reader} format", "fault", f"{detail}.", fix)
