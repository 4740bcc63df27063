"""The status file that each host keeps on the remote, read from this host's cache."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from recall_service.remote.layout import HOSTS
from recall_service.settings import Settings
from recall_service.sync.mirror import Mirror, bound_mirrors

Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 53)]
Moment = Annotated[int, msgspec.Meta(ge=0, le=253_402_300_799_999)]
Name = Annotated[str, msgspec.Meta(max_length=256)]


class AgentStatus(msgspec.Struct, frozen=True, kw_only=True):
    indexed_ms: Moment | None = None
    published_ms: Moment | None = None
    blocks: Count = 0
    """The host's own: neither imported nor pulled."""
    unpublished: Count = 0
    vectors_pending: Count = 0
    skipped: Count = 0
    withheld: Count = 0


class HostStatus(msgspec.Struct, frozen=True, kw_only=True):
    host: Name
    written_ms: Moment
    model: Name | None = None
    agents: dict[Name, AgentStatus] = {}
    calls: dict[Name, dict[Name, Count]] = {}
    """Recalls by agent and day."""
    amp_marks: tuple[Name, ...] = ()
    """Opaque marks of the Amp threads that are published as they now stand."""


def read_fleet(settings: Settings) -> list[HostStatus]:
    """Each host as of its last push that this host has pulled, from any remote."""
    hosts = sorted(_reports(bound_mirrors(settings)), key=lambda host: host.written_ms)
    return list({host.host: host for host in hosts}.values())


def published_amp_cursors(mirrors: Sequence[Mirror]) -> set[str]:
    return {mark for host in _reports(mirrors) for mark in host.amp_marks}


def _reports(mirrors: Sequence[Mirror]) -> list[HostStatus]:
    return [host for mirror in mirrors for host in host_files(mirror).values()]


def host_files(mirror: Mirror) -> dict[str, HostStatus]:
    """By path. One that makes no sense is left out, until its host writes it again."""
    found = {}
    for path in sorted(path for path in mirror.listing.files if path.startswith(HOSTS)):
        try:
            found[path] = msgspec.json.decode(mirror.documents.get(path) or b"", type=HostStatus)
        except (ValueError, RecursionError):
            continue
    return found
