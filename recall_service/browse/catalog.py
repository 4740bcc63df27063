"""Which sessions a memory holds and when each was active, kept current without reading the whole table again."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import lance
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.replies import EMPTY
from recall_service.errors import BadInput, NotFound
from recall_service.settings import load_settings
from recall_service.store.authors import is_own
from recall_service.store.filters import TURNS, Filters, all_of, encodable, literal
from recall_service.store.memory import Memory
from recall_service.store.schema import CHUNK_SCHEMA, NOTE
from recall_service.store.sessions import is_subagent
from recall_service.store.summaries import Summaries
from recall_service.times import parse_bound

SLOT_MS = 900_000
"""Every time zone's midnight falls on a quarter of an hour, so slots add up to local days."""
BATCH_ROWS = 65_536
SHOWN_MATCHES = 5
LABELS = ("agent", "project", "host", "parent_session_id", "author", "remote", "subagent")
_FACTS = ("session_id", *LABELS, "branch", "origin")
_KEYS = (*_FACTS, "slot")
_READ = [*_FACTS, "ts_ms", "seq", "start", "role", "block_type"]
_TOTALS = {
    "first_ms": "min",
    "last_ms": "max",
    "first_seq": "min",
    "last_seq": "max",
    "chunks": "sum",
    "blocks": "sum",
    "prompts": "sum",
}


@dataclass(frozen=True)
class Catalog:
    activity: pa.Table
    """A row for each session and slot of time, oldest first."""
    chunks: lance.LanceDataset | None
    """The version that it tells of."""

    @cached_property
    def sessions(self) -> pa.Table:
        """A row a session, latest first, on the branch where it ended. Notes are stored like sessions, but are none."""
        sessions = by_session(self.activity.filter(pc.not_equal(self.activity["agent"], NOTE)))
        return sessions.sort_by([("last_ms", "descending"), ("session_id", "ascending")])


_catalogs: WeakKeyDictionary[Memory, Catalog] = WeakKeyDictionary()
_updating = threading.Lock()


def read_catalog(memory: Memory) -> Catalog:
    def read() -> Catalog:
        chunks, known = memory.chunks(), _catalogs.get(memory)
        if known and known.chunks is chunks:
            return known
        parts = {} if chunks is None else ACTIVITY.read(memory, chunks)
        activity = summed(pa.concat_tables([_no_activity(), *parts.values()]), _KEYS)
        return Catalog(activity.sort_by([("first_ms", "ascending"), ("first_seq", "ascending")]), chunks)

    with _updating:
        _catalogs[memory] = catalog = memory.reading(read)
    return catalog


def summed(activity: pa.Table, keys: Sequence[str], firsts: Sequence[str] = (), lasts: Sequence[str] = ()) -> pa.Table:
    """Activity rows added up by `keys`, with the earliest value of each of `firsts` and the latest of `lasts`."""
    wanted = [*_TOTALS.items(), *((name, "first") for name in firsts), *((name, "last") for name in lasts)]
    grouped = activity.group_by(list(keys), use_threads=False).aggregate(wanted)
    return grouped.rename_columns({f"{name}_{how}": name for name, how in wanted})


def by_session(activity: pa.Table) -> pa.Table:
    activity = activity.sort_by([("last_ms", "ascending"), ("last_seq", "ascending")])
    sessions = summed(activity, ["session_id"], LABELS, lasts=["branch", "origin"])
    facts = (sessions[name].to_pylist() for name in ("subagent", "parent_session_id", "prompts"))
    return sessions.drop_columns("subagent").append_column("subagent", pa.array(map(is_subagent, *facts), pa.bool_()))


def labelled(activity: pa.Table, filters: Filters) -> pa.Table:
    """The activity that passes the filters on labels."""
    if filters.mine:
        activity = activity.filter(is_own(load_settings().author))
    for name in ("agent", "host", "branch", "author"):
        if value := getattr(filters, name):
            activity = activity.filter(pc.field(name) == encodable(value))
    if project := encodable(filters.project or ""):
        activity = activity.filter((pc.field("project") == project) | pc.ends_with(pc.field("project"), f"/{project}"))
    return activity


def among_sessions(memory: Memory, table: pa.Table, filters: Filters) -> pa.Table:
    """The rows of sessions that have a block that passes. Labels and dates are answered without reading a block."""
    if (where := filters.where()) is None:
        return table
    matching = labelled(read_catalog(memory).activity, filters)
    since_ms = parse_bound(filters.since, end=False) if filters.since else -(2**63)
    until_ms = parse_bound(filters.until, end=True) if filters.until else 2**63 - 1
    matching = matching.filter((pc.field("last_ms") >= since_ms) & (pc.field("first_ms") <= until_ms))
    # A period of a few minutes may lie between two blocks of one slot.
    around = matching.filter((pc.field("first_ms") < since_ms) & (pc.field("last_ms") > until_ms))
    if filters.role or filters.block_type or len(around):
        matching = memory.heads(["session_id"], all_of(TURNS, where))
    return table.filter(pc.is_in(table["session_id"], pc.unique(matching["session_id"])))


def resolve_session(memory: Memory, prefix: str) -> str:
    """The id of the one session that has this id, or whose id starts with it. A hit prints it as `project/id`."""
    if len(memory.having("session_id", [prefix], ["seq"])):
        return prefix
    found = _starting(memory, prefix)
    project, _, start = prefix.rpartition("/")
    if not found and project and start:
        found = _starting(memory, start, Filters(project=project).where())
    if not found:
        missing = f"No session's id starts with {prefix[:80]!r}. `funes sessions` lists them."
        raise NotFound(missing if memory.count() else EMPTY)
    if len(found) > 1:
        shown = ", ".join(name[:80] for name in found[:SHOWN_MATCHES]) + ", …" * (len(found) > SHOWN_MATCHES)
        raise BadInput(f"{len(found)} sessions' ids start with {prefix[:80]!r}: {shown}. Give more of the id.")
    return str(found[0])


def _starting(memory: Memory, prefix: str, where: str | None = None) -> list[str]:
    starting = f"session_id >= {literal(prefix)} AND session_id < {literal(prefix + chr(0x10FFFF))}"
    return sorted(pc.unique(memory.select(["session_id"], all_of(starting, where))["session_id"]).to_pylist())


def _summarise(_: lance.LanceDataset, fragment: lance.LanceFragment) -> pa.Table:
    batches = fragment.to_batches(columns=_READ, filter=TURNS, batch_size=BATCH_ROWS, batch_readahead=2)
    return pa.concat_tables([_no_activity(), *(_activity(pa.table(batch)) for batch in batches)])


ACTIVITY = Summaries("activity-2", _summarise)


def _no_activity() -> pa.Table:
    return _activity(CHUNK_SCHEMA.empty_table())


def _activity(rows: pa.Table) -> pa.Table:
    ts_ms, seq, is_head = rows["ts_ms"], rows["seq"], pc.equal(rows["start"], 0)
    is_prompt = pc.and_(is_head, pc.and_(pc.equal(rows["role"], "user"), pc.equal(rows["block_type"], "text")))
    totals = dict(zip(_TOTALS, (ts_ms, ts_ms, seq, seq, pa.repeat(1, len(rows)), is_head, is_prompt), strict=True))
    keys = {name: rows[name] for name in _FACTS} | {"slot": pc.divide(ts_ms, SLOT_MS)}
    return summed(pa.table(keys | {name: column.cast(pa.int64()) for name, column in totals.items()}), _KEYS)
