"""What each remote is told of a `forget`. One that it does not concern hears nothing."""

from collections.abc import Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.remote.layout import BLOCKS
from recall_service.settings import Settings
from recall_service.store.erasing import titles_of
from recall_service.store.filters import literal
from recall_service.store.memory import Memory
from recall_service.store.schema import PULLED
from recall_service.store.tombstones import Cover, Selector, Tombstone, among
from recall_service.sync.binding import Binding
from recall_service.sync.exclusions import stays_home
from recall_service.sync.keys import read_keys
from recall_service.sync.mirror import Mirror, own_mirror
from recall_service.sync.outgoing import unpublished
from recall_service.sync.routes import read_routes
from recall_service.sync.taken_back import taking_back


def by_remote(
    settings: Settings, rows: pa.Table, bindings: Sequence[Binding], *, only_if_sent: bool = False
) -> dict[str, pa.Table]:
    """The rows that are or were on each remote, whatever today's routes say, and those that go to it unasked.

    `only_if_sent` leaves out a remote that never had any of them.
    """
    if not (len(rows) and bindings):
        return {}
    routes, sessions = read_routes(settings, Memory(settings.memory_dir)), rows["session_id"].unique().to_pylist()
    parts = {}
    for binding in bindings:
        remote, mirror = binding.remote, own_mirror(settings, binding.remote)
        was_there = pc.or_(Cover(taking_back(mirror)).has_rows(rows), pc.equal(rows["remote"], remote).fill_null(False))
        was_there = pc.or_(was_there, pc.is_in(rows["block_id"], read_keys(mirror, BLOCKS)["block_id"]))
        # A reviewed remote has only what it was seen to have, unless some of it could not be seen.
        may_have = sessions if not binding.review or _has_unread_blocks(mirror) else []
        routed = among(rows["session_id"], (name for name in may_have if routes.remote_of(name) == remote))
        part = rows.filter(pc.or_(was_there, pc.and_(routed, pc.not_equal(rows["origin"], PULLED))))
        if len(part) and (pc.any(was_there).as_py() or not only_if_sent):
            parts[remote] = part
    return parts


def as_told(settings: Settings, mirror: Mirror, tombstone: Tombstone, rows: pa.Table) -> Tombstone:
    """For these rows. It names only sessions and projects that the remote has, or that the next push would give it."""
    memory, selector, columns = Memory(settings.memory_dir), tombstone.selector, ["session_id", "project"]
    there, going = read_keys(mirror, BLOCKS).select(columns), unpublished(settings, memory, mirror).select(columns)
    shared = pa.concat_tables([there, going], promote_options="default")
    sessions, projects = ({None, *names.unique().to_pylist()} for names in shared.columns)
    if project := selector.project:
        folders = memory.heads(["cwd"], f"project = {literal(project)}")["cwd"].unique().to_pylist()
        projects -= {project} if stays_home(settings, project, folders) else set()
    return msgspec.structs.replace(
        tombstone,
        selector=selector if selector.session_id in sessions and selector.project in projects else Selector(),
        sessions=tuple(stretch for stretch in tombstone.sessions or () if stretch.session_id in sessions),
        block_ids=frozenset({*rows["block_id"].to_pylist(), *titles_of(rows)}),
    )


def _has_unread_blocks(mirror: Mirror) -> bool:
    listing = mirror.listing
    return not listing.revision or any(path.startswith(BLOCKS) for path in listing.damaged)
