"""What a push would do with each session: by remote, and for those that no remote takes."""

from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.titles import UNTITLED, read_titles
from recall_service.errors import BadInput, NotFound
from recall_service.remote.layout import BLOCKS
from recall_service.settings import Settings
from recall_service.store.filters import TURNS, all_of, literal, one_of
from recall_service.store.memory import Memory
from recall_service.store.schema import LOCAL, NOTE
from recall_service.store.tombstones import among
from recall_service.sync.approvals import is_approved
from recall_service.sync.binding import require_binding
from recall_service.sync.consent import WITHHELD, as_plan, judged
from recall_service.sync.exclusions import sessions_kept_home
from recall_service.sync.keys import read_keys
from recall_service.sync.mirror import bound_mirrors, own_mirror
from recall_service.sync.open import open_memory
from recall_service.sync.outgoing import looked_up, read_withheld
from recall_service.sync.routes import DOUBTS, read_routes
from recall_service.text import one_line

TITLE_CHARS = 80


class Leaving(msgspec.Struct, frozen=True, kw_only=True):
    """The blocks of one session and its subagents that share a fate."""

    project: str
    session_id: str
    agent: str
    title: str
    blocks: int
    reason: str | None
    """Why they stay, or None if they go."""
    detectors: tuple[str, ...] = ()


class RemotePlan(msgspec.Struct, frozen=True, kw_only=True):
    remote: str
    sends: dict[str, int]
    stays: dict[str, dict[str, int]]
    """These two are as in a `PushPlan`."""
    sessions: list[Leaving]
    """Less those whose route is in doubt, which are `at_home`."""


class Unsent:
    """What one remote lacks, as of now. An approval covers these very rows, whatever is indexed meanwhile."""

    def __init__(self, settings: Settings, remote: str | None) -> None:
        self._settings = settings
        self.mirror = own_mirror(settings, require_binding(settings, remote, writing=True).remote)
        self.rows = _with_leaders(Memory(settings.memory_dir), judged(settings, self.mirror))

    def plan(self) -> RemotePlan:
        totals = as_plan(self.mirror, self.rows)
        sure = self.rows.filter(pc.or_(pc.is_null(self.rows["stays"]), pc.invert(among(self.rows["doubt"], DOUBTS))))
        return RemotePlan(remote=totals.remote, sends=totals.sends, stays=totals.stays, sessions=self.listed(sure))

    def listed(self, rows: pa.Table) -> list[Leaving]:
        return _listed(self._settings, rows, {one.block_id: one.detectors for one in read_withheld(self.mirror).blocks})

    def waiting(self, reasons: Iterable[str]) -> pa.Table:
        return self.rows.filter(among(self.rows["stays"], reasons))


def of_sessions(rows: pa.Table, session_ids: Iterable[str]) -> pa.Table:
    """Of `Unsent` rows, those of these sessions and their subagents."""
    return rows.filter(among(rows["leader"], session_ids))


def named_session(rows: pa.Table, prefix: str) -> str:
    sessions = rows["leader"].unique().to_pylist()
    found = [prefix] if prefix in sessions else [name for name in sessions if prefix and name.startswith(prefix)]
    if not found:
        raise NotFound(f"No session that starts with {prefix[:80]!r} waits for approval. See `funes push --dry-run`.")
    if len(found) > 1:
        raise BadInput(f"{len(found)} sessions' ids start with {prefix[:80]!r}. Give more of the id.")
    return str(found[0])


def at_home(settings: Settings) -> list[Leaving]:
    """The sessions that are on no remote's list."""
    memory = Memory(settings.memory_dir)
    rows = without_route(settings, memory)
    return _listed(settings, _with_leaders(memory, rows), {}) if len(rows) else []


def without_route(settings: Settings, memory: Memory) -> pa.Table:
    """This host's blocks that have no one remote to go to, and that none has or was approved for. `stays` says why."""
    reasons = read_routes(settings, memory).kept_home()
    where = f"origin = {literal(LOCAL)}" if reasons else "false"
    rows = memory.heads(["block_id", "digest", "session_id", "agent", "project"], where)
    rows = rows.filter(among(rows["session_id"], reasons))
    for mirror in bound_mirrors(settings) if reasons else ():
        rows = rows.filter(pc.invert(pc.is_in(rows["block_id"], read_keys(mirror, BLOCKS)["block_id"])))
        rows = rows.filter(pc.invert(is_approved(mirror, rows)))
    reasons |= sessions_kept_home(settings, memory) if len(rows) else {}
    return rows.append_column("stays", looked_up(rows["session_id"], reasons))


def _with_leaders(memory: Memory, rows: pa.Table) -> pa.Table:
    """`leader` is the session at the top of a chain of subagents."""
    pairs = memory.heads(["session_id", "parent_session_id"], "subagent AND parent_session_id IS NOT NULL")
    pairs = pairs.group_by(pairs.column_names).aggregate([])
    parents = dict(zip(pairs["session_id"].to_pylist(), pairs["parent_session_id"].to_pylist(), strict=True))

    def leader(session_id: str) -> str:
        met = [session_id]
        while (parent := parents.get(met[-1])) and parent not in met:
            met.append(parent)
        return met[-1]

    sessions = rows["session_id"].unique()
    leaders = pa.array(map(leader, sessions.to_pylist()), pa.string())
    return rows.append_column("leader", leaders.take(pc.index_in(rows["session_id"], sessions)))


def _listed(settings: Settings, rows: pa.Table, detectors: Mapping[str, tuple[str, ...]]) -> list[Leaving]:
    found: dict[str, Counter[str]] = {}
    for row in rows.filter(pc.field("stays") == WITHHELD).select(["leader", "block_id"]).to_pylist():
        found.setdefault(row["leader"], Counter()).update(detectors[row["block_id"]])
    groups = rows.group_by(["project", "leader", "agent", "stays"]).aggregate([([], "count_all")])
    titles = _titles(open_memory(settings), groups["leader"].unique().to_pylist()) if len(groups) else {}
    return [
        Leaving(
            project=group["project"],
            session_id=group["leader"],
            agent=group["agent"],
            title="" if group["leader"] in found else titles[group["leader"]],  # It may be what was flagged.
            blocks=group["count_all"],
            reason=group["stays"],
            detectors=tuple(sorted(found[group["leader"]])) if group["stays"] == WITHHELD else (),
        )
        for group in groups.sort_by([(name, "ascending") for name in ("project", "leader", "stays")]).to_pylist()
    ]


def _titles(memory: Memory, session_ids: list[str]) -> dict[str, str]:
    titles = read_titles(memory, session_ids)
    notes = memory.heads(["session_id", "text"], all_of(one_of("session_id", session_ids), f"agent = '{NOTE}'", TURNS))
    texts = dict(zip(notes["session_id"].to_pylist(), notes["text"].to_pylist(), strict=True))
    return {one: one_line(texts.get(one) or titles.get(one, UNTITLED).title, TITLE_CHARS) for one in session_ids}
