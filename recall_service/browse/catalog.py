"""Which sessions a memory holds and when each was active, kept current without reading the whole table again."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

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

SLOT_MS = 900_000
"""Every time zone's midnight falls on a quarter of an hour, so slots add up to local days."""
BATCH_ROWS = 65_536
SHOWN_MATCHES = 5
LABELS = ("agent", "project", "host", "parent_session_id", "author", "subagent")
_FACTS = ("session_id", *LABELS, "branch", "origin")
_KEYS = (*_FACTS, "slot")
_READ = [*_FACTS, "ts_ms", "seq", "start", "role", "block_type"]
_TOTALS = {
    "first_ms": "min",
    "last_ms": "max",
    "first_seq": "min",
    "last_seq": "max",
    "blocks": "sum",
    "prompts": "sum",
}


@dataclass(frozen=True)
class Catalog:
    activity: pa.Table
    """A row for each session and slot of time, oldest first."""
    fragments: frozenset[tuple[str, int]] = frozenset()

    @cached_property
    def sessions(self) -> pa.Table:
        """A row a session, latest first, on the branch where it ended. Notes are stored like sessions, but are none."""
        activity = self.activity.filter(pc.not_equal(self.activity["agent"], NOTE))
        activity = activity.sort_by([("last_ms", "ascending"), ("last_seq", "ascending")])
        sessions = summed(activity, ["session_id"], LABELS, lasts=["branch", "origin"])
        facts = (sessions[name].to_pylist() for name in ("subagent", "parent_session_id", "prompts"))
        subagent = pa.array(map(is_subagent, *facts), pa.bool_())
        sessions = sessions.drop_columns("subagent").append_column("subagent", subagent)
        return sessions.sort_by([("last_ms", "descending"), ("session_id", "ascending")])


_catalogs: WeakKeyDictionary[Memory, Catalog] = WeakKeyDictionary()
_updating = threading.Lock()


def read_catalog(memory: Memory) -> Catalog:
    with _updating:
        _catalogs[memory] = catalog = memory.reading(lambda: _updated(memory.chunks(), _catalogs.get(memory)))
    return catalog


def summed(activity: pa.Table, keys: Sequence[str], firsts: Sequence[str] = (), lasts: Sequence[str] = ()) -> pa.Table:
    """Activity rows added up by `keys`, with the earliest value of each of `firsts` and the latest of `lasts`."""
    wanted = [*_TOTALS.items(), *((name, "first") for name in firsts), *((name, "last") for name in lasts)]
    grouped = activity.group_by(list(keys), use_threads=False).aggregate(wanted)
    return grouped.rename_columns({f"{name}_{how}": name for name, how in wanted})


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
    """The rows of sessions that have a block that passes. Labels alone are answered without reading a block."""
    if (where := filters.where()) is None:
        return table
    if filters.role or filters.block_type or filters.since or filters.until:
        matching = memory.heads(["session_id"], all_of(TURNS, where))
    else:
        matching = labelled(read_catalog(memory).activity, filters)
    return table.filter(pc.is_in(table["session_id"], pc.unique(matching["session_id"])))


def resolve_session(memory: Memory, prefix: str) -> str:
    """The id of the one session that has this id, or whose id starts with it. A hit prints it as `project/id`."""
    if len(memory.select(["session_id"], f"session_id = {literal(prefix)}", limit=1)):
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


def _updated(chunks: Any, known: Catalog | None) -> Catalog:
    """A fragment's file never changes, so only new ones are read, unless one has gone or has lost rows."""
    listed = chunks.get_fragments() if chunks is not None else []
    fragments = {(fragment.metadata.files[0].path, fragment.num_deletions): fragment for fragment in listed}
    if known is None or not known.fragments <= fragments.keys():
        known = Catalog(_activity(CHUNK_SCHEMA.empty_table()))
    new = [fragment for key, fragment in fragments.items() if key not in known.fragments]
    if not new:
        return known
    batches = chunks.scanner(
        columns=_READ, filter=TURNS, fragments=new, batch_size=BATCH_ROWS, batch_readahead=2
    ).to_batches()
    parts = [known.activity, *(_activity(pa.table(batch)) for batch in batches)]
    activity = summed(pa.concat_tables(parts), _KEYS).sort_by([("first_ms", "ascending"), ("first_seq", "ascending")])
    return Catalog(activity, frozenset(fragments))


def _activity(rows: pa.Table) -> pa.Table:
    ts_ms, seq, is_head = rows["ts_ms"], rows["seq"], pc.equal(rows["start"], 0)
    is_prompt = pc.and_(is_head, pc.and_(pc.equal(rows["role"], "user"), pc.equal(rows["block_type"], "text")))
    totals = dict(zip(_TOTALS, (ts_ms, ts_ms, seq, seq, is_head, is_prompt), strict=True))
    keys = {name: rows[name] for name in _FACTS} | {"slot": pc.divide(ts_ms, SLOT_MS)}
    return summed(pa.table(keys | {name: column.cast(pa.int64()) for name, column in totals.items()}), _KEYS)
