"""From what a person asks to forget to the very blocks that will go."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from funes_assets.curate.telling import by_remote
from funes_assets.ingest.backlog import find_backlog
from funes_assets.ingest.run import ingest_backlog
from recall_service.browse.catalog import resolve_session
from recall_service.browse.project_names import resolve_project
from recall_service.errors import BadInput, NotFound
from recall_service.remote.layout import BLOCKS
from recall_service.settings import Settings
from recall_service.store.authors import is_own
from recall_service.store.erasing import (
    ERASE_COLUMNS,
    Sessions,
    stretches_of,
    titles_of,
    within,
)
from recall_service.store.filters import Filters, all_of, one_of
from recall_service.store.ledger import source_stamps
from recall_service.store.memory import Memory
from recall_service.store.schema import NOTE, PULLED
from recall_service.store.tombstones import Cover, Selector, Stretch, among, read_tombstones
from recall_service.sync.binding import named_bindings, writable_bindings
from recall_service.sync.keys import BLOCK_KEYS, read_keys
from recall_service.sync.mirror import own_mirror
from recall_service.sync.outgoing import HELD, count_by_project, lacking, staying
from recall_service.sync.remote_tombstones import remote_tombstones
from recall_service.times import parse_bound


@dataclass(frozen=True)
class Preview:
    """All that a `forget` will erase."""

    rows: pa.Table
    """A row of `ERASE_COLUMNS` for each block."""
    stretches: list[Stretch]
    remotes: dict[str, pa.Table]
    """The rows that each remote is told of."""
    others: dict[str, int] = field(default_factory=dict)
    """By author, the blocks that match and stay."""
    everyone: bool = False
    remote_only: bool = False

    @property
    def blocks(self) -> int:
        return len(self.rows)

    @property
    def sessions(self) -> int:
        return len(self.rows["session_id"].unique())

    @property
    def span_ms(self) -> tuple[int, int]:
        return pc.min(self.rows["ts_ms"]).as_py(), pc.max(self.rows["ts_ms"]).as_py()

    @property
    def projects(self) -> dict[str, int]:
        return count_by_project(self.rows)

    @property
    def owners(self) -> dict[tuple[str | None, str | None], int]:
        """Blocks by author and host."""
        return dict(Counter(zip(self.rows["author"].to_pylist(), self.rows["host"].to_pylist(), strict=True)))


def read_latest_turns(settings: Settings) -> None:
    """Turns that were said but not indexed yet would miss the preview, and turn up afterwards."""
    if readers := {reader for reader, _ in source_stamps(settings)}:
        backlog = find_backlog(settings)
        due = [due for due in backlog.due if due.source.reader in readers]
        # With any deadline, it does not wait for newer rules to be taken over all older text.
        ingest_backlog(settings, replace(backlog, due=due), deadline=math.inf)


def choose(
    settings: Settings,
    session: str | None = None,
    project: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Selector:
    """What a person's words select. A session's id may be cut short, and `shop` stands for the one `acme/shop`."""
    if not (session or project or since or until) or "" in (session, project, since, until):
        raise BadInput("Say what to forget: a session, --project, --since or --until. None of them may be empty.")
    Filters(since=since, until=until).where()  # Refuses dates in the wrong order.
    memory = Memory(settings.memory_dir)
    earlier = [tombstone.selector for tombstone in read_tombstones(memory.folder)]
    return Selector(
        session_id=session and _session(memory, session, {selector.session_id or "" for selector in earlier}),
        project=project and _project(memory, project, {selector.project or "" for selector in earlier}),
        since_ms=parse_bound(since, end=False) if since else None,
        until_ms=parse_bound(until, end=True) if until else None,
    )


def preview(
    settings: Settings,
    selector: Selector,
    *,
    everyone: bool = False,
    remote: str | None = None,
    remote_only: bool = False,
) -> Preview:
    """A `remote` narrows the choice to what belongs to it."""
    memory = Memory(settings.memory_dir)
    sessions = Sessions(_erasable(settings, memory))
    chosen = sessions.rows.filter(sessions.chosen(selector))
    shared = sessions.shared_openings(memory.folder, chosen["session_id"].unique().to_pylist())
    ids = {*chosen["block_id"].to_pylist(), *shared, *_calls_that_saved(memory, chosen)}
    matching = sessions.rows.filter(among(sessions.rows["block_id"], ids)).filter(within(selector))
    bindings = named_bindings(settings, remote, writing=remote_only) if remote or remote_only else []
    if bindings:
        parts = by_remote(settings, matching, bindings, only_if_sent=remote_only).values()
        ids = {block_id for part in parts for block_id in part["block_id"].to_pylist()}
        matching = matching.filter(among(matching["block_id"], ids))
    rows = matching if everyone else matching.filter(is_own(settings.author))
    left = _outside(matching, rows, "block_id")
    # A stretch covers every block in it, whoever wrote it. Unless it only takes back, it does so for any remote's.
    spared = _outside(chosen, rows, "block_id")
    whole = _outside(_outside(chosen, spared, "block_id"), left if remote_only else spared, "session_id")
    rows = _with_titles(sessions.rows, rows)
    writable = bindings if remote_only else writable_bindings(settings)
    return Preview(
        rows,
        stretches_of(whole, selector.since_ms),
        by_remote(settings, rows, writable, only_if_sent=remote_only),
        others=dict(Counter(left["author"].to_pylist()).most_common()),
        everyone=everyone,
        remote_only=remote_only,
    )


def preview_held(settings: Settings, remote: str | None = None) -> Preview:
    """The blocks that another host's `forget` holds back here."""
    memory = Memory(settings.memory_dir)
    mirrors = (own_mirror(settings, binding.remote) for binding in named_bindings(settings, remote))
    held = (staying(lacking(settings, memory, mirror), HELD).select(ERASE_COLUMNS) for mirror in mirrors)
    rows = _with_titles(memory.heads(ERASE_COLUMNS), pa.concat_tables(held, promote_options="default"))
    return Preview(rows, [], by_remote(settings, rows, writable_bindings(settings)))


def _erasable(settings: Settings, memory: Memory) -> pa.Table:
    """This host's blocks, and for a writer those that a remote still holds and this host forgot by itself."""
    rows = memory.heads(ERASE_COLUMNS)
    for binding in writable_bindings(settings):
        mirror = own_mirror(settings, binding.remote)
        there = read_keys(mirror, BLOCKS).select(BLOCK_KEYS.names)
        there = _outside(there, rows, "block_id")
        there = there.filter(pc.invert(Cover(remote_tombstones(mirror)).has_rows(there)))
        for name, value in (("origin", PULLED), ("remote", binding.remote)):
            there = there.append_column(name, pa.repeat(value, len(there)))
        rows = pa.concat_tables([rows, there.select(ERASE_COLUMNS)], promote_options="default")
    return rows


def _outside(rows: pa.Table, others: pa.Table, key: str) -> pa.Table:
    return rows.filter(pc.invert(pc.is_in(rows[key], others[key])))


def _with_titles(everything: pa.Table, rows: pa.Table) -> pa.Table:
    return everything.filter(among(everything["block_id"], {*rows["block_id"].to_pylist(), *titles_of(rows)}))


def _calls_that_saved(memory: Memory, rows: pa.Table) -> list[str]:
    """Format 1 stored the tool call that saved a note, with the note's text in it. Its result names the note."""
    if not (notes := set(rows["session_id"].filter(pc.equal(rows["agent"], NOTE)).to_pylist())):
        return []
    saved = "block_type = 'tool_result' AND contains(text, ' is saved')"
    results = memory.select(["session_id", "tool_use_id", "text"], saved)
    ids: list[str] = []
    for result in results.drop_null().to_pylist():
        if any(f"{note} is saved" in result["text"] for note in notes):
            call = all_of(*(one_of(name, [result[name]]) for name in ("session_id", "tool_use_id")))
            ids += memory.heads(["block_id"], call)["block_id"].to_pylist()
    return ids


def _session(memory: Memory, prefix: str, forgotten: set[str]) -> str:
    if prefix in forgotten:
        return prefix
    try:
        return resolve_session(memory, prefix)
    except NotFound:
        if len(found := [session for session in forgotten if session.startswith(prefix)]) == 1:
            return found[0]
        raise


def _project(memory: Memory, name: str, forgotten: set[str]) -> str:
    if name in forgotten:
        return name
    try:
        return resolve_project(memory, name)
    except NotFound:
        if len(found := [project for project in forgotten if project.endswith(f"/{name}")]) == 1:
            return found[0]
        raise
