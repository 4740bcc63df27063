"""What a push would send, what waits for the owner, and the owner's answers."""

from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from recall_service.settings import Settings
from recall_service.store.aliases import read_aliases
from recall_service.store.memory import Memory
from recall_service.store.tombstones import among
from recall_service.sync.approvals import approve
from recall_service.sync.binding import change_binding, require_binding
from recall_service.sync.claims import REROUTED
from recall_service.sync.holds import release_holds
from recall_service.sync.mirror import Mirror, own_mirror
from recall_service.sync.outgoing import (
    ELSEWHERE,
    HELD,
    LOST,
    UNASKED,
    UNREVIEWED,
    count_by_project,
    is_withheld,
    lacking,
    leaving,
    read_withheld,
    staying,
)
from recall_service.text import counted

WITHHELD = "withheld by the gate"
REMEDIES = {
    UNASKED: "`funes push` lists them and asks.",
    HELD: "`funes forget --held` erases them here, and `funes push --release` publishes them.",
    LOST: "`funes push --restore` sends them again.",
    ELSEWHERE: "`funes note retry --redirect` sends them here.",
    UNREVIEWED: "`funes push --review` shows each session and asks.",
    REROUTED: "`funes push --rerouted` sends them here.",
}


@dataclass(frozen=True)
class PushPlan:
    remote: str
    sends: dict[str, int]
    """Blocks by project, before the gate."""
    stays: dict[str, dict[str, int]]
    """Blocks by reason and project."""


def plan_push(settings: Settings, remote: str | None = None) -> PushPlan:
    """As of the last pull."""
    mirror = own_mirror(settings, require_binding(settings, remote, writing=True).remote)
    return as_plan(mirror, judged(settings, mirror))


def judged(settings: Settings, mirror: Mirror) -> pa.Table:
    """The `lacking` rows, with the gate's last verdicts among the reasons to stay."""
    rows = lacking(settings, Memory(settings.memory_dir), mirror)
    flagged = pc.if_else(is_withheld(rows, read_withheld(mirror).blocks), WITHHELD, None)
    return rows.drop_columns("stays").append_column("stays", pc.coalesce(rows["stays"], flagged))


def as_plan(mirror: Mirror, rows: pa.Table) -> PushPlan:
    return PushPlan(mirror.remote, count_by_project(leaving(rows)), by_reason(rows))


def by_reason(rows: pa.Table) -> dict[str, dict[str, int]]:
    """Of `lacking` rows, those that stay, counted by reason and project."""
    reasons = sorted(rows["stays"].drop_null().unique().to_pylist())
    return {reason: count_by_project(staying(rows, reason)) for reason in reasons}


def describe_waiting(stays: dict[str, dict[str, int]]) -> list[str]:
    """A line for each kind of block that waits for the owner to decide."""
    return [
        f"Not published: {counted(sum(stays[reason].values()), 'block')} ({reason}). {remedy}"
        for reason, remedy in REMEDIES.items()
        if reason in stays
    ]


def agree(settings: Settings, reason: str, projects: Collection[str] | None, remote: str | None = None) -> None:
    """Let blocks go that stayed for this reason. For history, `projects` are those listed, and None means all."""
    mirror = own_mirror(settings, require_binding(settings, remote, writing=True).remote)
    with mirror.lock():
        if reason == HELD:
            release_holds(mirror)
        elif reason == LOST:
            mirror.set_restoring(True)
        elif reason == REROUTED:
            rows = staying(lacking(settings, Memory(settings.memory_dir), mirror), REROUTED)
            approve(mirror, rows if projects is None else rows.filter(among(rows["project"], projects)))
            change_binding(settings, mirror.remote, formerly_elsewhere=())
        else:
            binding = require_binding(settings, mirror.remote, writing=True)
            names = read_aliases(settings.memory_dir).all_names(projects or ())
            agreed = tuple(sorted({*binding.agreed_projects, *names}))
            until_ms = None if projects is None else binding.history_until_ms
            change_binding(settings, mirror.remote, history_until_ms=until_ms, agreed_projects=agreed)
