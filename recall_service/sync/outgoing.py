"""Which blocks leave this host, why the others stay, and the record of those that the gate held back."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.remote.layout import BLOCKS
from recall_service.settings import Settings
from recall_service.store.aliases import read_aliases
from recall_service.store.memory import READING_ORDER, Memory
from recall_service.store.precedence import COPY, replaces_expression, winning
from recall_service.store.refiling import ALIAS_BLOCKS
from recall_service.store.schema import ALIAS, LOCAL, PULLED
from recall_service.store.tombstones import Cover, among, read_tombstones
from recall_service.sync.approvals import is_approved
from recall_service.sync.binding import Binding, has_routes, read_bindings
from recall_service.sync.claims import REROUTED
from recall_service.sync.exclusions import sessions_kept_home
from recall_service.sync.holds import held_blocks
from recall_service.sync.keys import BLOCK_KEYS, read_keys
from recall_service.sync.mirror import Mirror, own_mirror
from recall_service.sync.outbox import held_back
from recall_service.sync.remote_tombstones import remote_tombstones
from recall_service.sync.routes import DOUBTS, Routes
from recall_service.sync.taken_back import is_taken_back

_COLUMNS = list(dict.fromkeys([*BLOCK_KEYS.names, *READING_ORDER, "origin", "remote"]))
_VERSION = [*COPY, "revision"]
# Why a block waits for the owner, beside the reasons that `sessions_kept_home` gives.
UNASKED = "history that nobody has agreed to send"
HELD = "forgotten on another host"
LOST = "pulled, and since lost by the remote"
TAKEN_BACK = "taken back with `forget --remote-only`"
ELSEWHERE = "a note that waits for another remote"
UNREVIEWED = "waiting for your review"
APPROVABLE = (UNREVIEWED, UNASKED, REROUTED, *DOUBTS)
"""The reasons that the owner's approval of a session overrules."""


class WithheldBlock(msgspec.Struct, frozen=True, kw_only=True):
    """One copy of a block that a scanner flagged. Ids and numbers only: a label may be what was flagged."""

    block_id: str
    digest: int
    scrubbed: int
    detectors: tuple[str, ...]
    was_published: bool = False
    """It was found when its segment was rewritten, so this host sends it again once it is clean, whoever wrote it."""


class Withholdings(msgspec.Struct, frozen=True, kw_only=True):
    scanned_with: str = msgspec.field(default="", name="recipe")
    """What the verdicts depend on. When that changes, the blocks are scanned again."""
    blocks: tuple[WithheldBlock, ...] = ()


def read_withheld(mirror: Mirror) -> Withholdings:
    return mirror.records.read("withheld", Withholdings)


def lacking(settings: Settings, memory: Memory, mirror: Mirror) -> pa.Table:
    """The `heads` rows that the remote lacks, of the own blocks that it claims and of those that were pulled from it.

    `stays` says why a row may not leave, or is null.
    `replaces` marks a scrubbed copy of a block that was published. Whoever holds one sends it, and if it is `unrouted`
    it keeps `project_there`. `edit_stays` marks one that was corrected too, where only the scrub may leave.
    """
    bindings = read_bindings(settings)
    remote = read_keys(mirror, BLOCKS)
    heads = ahead_of(memory, remote)
    scrubbed = pc.greater(heads["scrubbed"], heads["scrubbed_there"]).fill_null(False)
    taken_back = [block.block_id for block in read_withheld(mirror).blocks if block.was_published]
    heads = heads.append_column("replaces", pc.or_(scrubbed, among(heads["block_id"], taken_back)))
    heads = heads.filter(pc.field("replaces") | (pc.field("origin") == LOCAL) | pulled_from(mirror.remote))
    # A `forget` that was killed has kept its tombstone and not yet removed the rows.
    tombstones = [*read_tombstones(memory.folder), *remote_tombstones(mirror)]
    forgotten = Cover(tombstone for tombstone in tombstones if not tombstone.remote_only)
    heads = heads.filter(pc.invert(forgotten.has_rows(heads)))
    heads = _routed(memory, mirror, bindings, heads)
    stays = _reasons_to_stay(settings, memory, mirror, bindings, heads)
    edited = pc.or_(*(pc.not_equal(heads[name], heads[f"{name}_there"]) for name in ("edition", "revision")))
    edit_stays = pc.and_(pc.and_(heads["replaces"], edited), pc.or_(pc.is_valid(stays), heads["unrouted"]))
    stays = pc.if_else(heads["replaces"], None, stays)
    stays = pc.if_else(is_taken_back(mirror, memory, heads), TAKEN_BACK, stays)
    stays = pc.if_else(among(heads["block_id"], held_back(settings, mirror.remote)), ELSEWHERE, stays)
    stays = pc.coalesce(stays, _aliases_staying(memory, mirror, heads, stays, remote["project"]))
    return heads.append_column("edit_stays", edit_stays.fill_null(False)).append_column("stays", stays)


def ahead_of(memory: Memory, keys: pa.Table) -> pa.Table:
    """The `heads` rows that these keys lack or hold a lesser copy of. That copy's columns end in `_there`."""
    there = keys.select([*_VERSION, "project"])
    heads = memory.reading(lambda: _differing(memory, there))
    there = there.filter(pc.is_in(there["block_id"], heads["block_id"]))
    heads = heads.join(there.filter(winning(there)), "block_id", right_suffix="_there", use_threads=False)
    return heads.filter(pc.field("digest_there").is_null() | replaces_expression("_there"))


def unpublished(settings: Settings, memory: Memory, mirror: Mirror) -> pa.Table:
    """The `lacking` rows that the next push offers to the gate."""
    return leaving(lacking(settings, memory, mirror))


def leaving(rows: pa.Table) -> pa.Table:
    return rows.filter(pc.field("stays").is_null())


def staying(rows: pa.Table, reason: str) -> pa.Table:
    return rows.filter(pc.field("stays") == reason)


def pulled_from(remote: str) -> pc.Expression:
    return (pc.field("origin") == PULLED) & (pc.field("remote") == remote)


def is_withheld(heads: pa.Table, withheld: Collection[WithheldBlock]) -> pa.Array:
    """Which rows are the very copies that were flagged."""
    copies = {(block.block_id, block.digest, block.scrubbed) for block in withheld}
    likely = among(heads["block_id"], [block.block_id for block in withheld])
    rows = heads.filter(likely).select(["block_id", "digest", "scrubbed"]).to_pylist()
    return pc.replace_with_mask(likely, likely, pa.array([tuple(row.values()) in copies for row in rows], pa.bool_()))


def count_by_agent(rows: pa.Table) -> Counter[str]:
    return _counts(rows["agent"])


def count_by_project(rows: pa.Table) -> dict[str, int]:
    """The largest first."""
    return dict(_counts(rows["project"]).most_common())


def _differing(memory: Memory, remote: pa.Table) -> pa.Table:
    """The `heads` rows with no equal among these keys. They are usually few, so only they are read whole."""
    if (chunks := memory.chunks()) is None:
        return memory.heads(_COLUMNS)
    rows = chunks.to_table(columns=[*_VERSION, "start"])
    rows = rows.append_column("position", pa.arange(0, len(rows))).filter(pc.field("start") == 0)
    positions = rows.join(remote.select(_VERSION), _VERSION, join_type="left anti")["position"]
    return chunks.take(positions.combine_chunks().sort(), _COLUMNS)


def _routed(memory: Memory, mirror: Mirror, bindings: Sequence[Binding], heads: pa.Table) -> pa.Table:
    """Less what only other remotes claim. `doubt` is why a row's route is not plain."""
    doubts, unrouted = pa.nulls(len(heads), pa.string()), pa.repeat(False, len(heads))
    if len(heads) and has_routes(bindings):
        claimed, own = Routes(memory, bindings).claimed_by(mirror.remote), pc.equal(heads["origin"], LOCAL)
        doubts = pc.if_else(own, looked_up(heads["session_id"], claimed), None)
        is_its = pc.if_else(own, among(heads["session_id"], claimed), pc.equal(heads["remote"], mirror.remote))
        unrouted = pc.invert(is_its.fill_null(False))
    heads = heads.append_column("doubt", doubts).append_column("unrouted", unrouted)
    return heads.filter(pc.field("replaces") | ~pc.field("unrouted"))


def _reasons_to_stay(
    settings: Settings, memory: Memory, mirror: Mirror, bindings: Sequence[Binding], heads: pa.Table
) -> pa.ChunkedArray:
    """Those that do not hold a scrub back."""
    absent, own = pc.is_null(heads["digest_there"]), pc.equal(heads["origin"], LOCAL)
    new, stays = pc.and_(absent, own), pa.nulls(len(heads), pa.string())
    binding = next((one for one in bindings if one.remote == mirror.remote), Binding(remote=mirror.remote))
    if binding.history_until_ms is not None:
        stays = pc.if_else(pc.and_(new, _lacks_a_yes(binding, memory, heads)), UNASKED, stays)
    for other in (one.remote for one in bindings if one is not binding and len(heads)):
        there = read_keys(own_mirror(settings, other), BLOCKS)["block_id"]
        stays = pc.if_else(pc.and_(new, pc.is_in(heads["block_id"], there)), REROUTED, stays)
    stays = pc.coalesce(heads["doubt"], stays)
    if binding.review:
        stays = pc.if_else(pc.and_not(own, among(stays, DOUBTS)), UNREVIEWED, stays)
    stays = pc.if_else(is_approved(mirror, heads), None, stays)
    if not mirror.is_restoring:
        stays = pc.if_else(pc.and_not(absent, new), LOST, stays)
    stays = pc.if_else(among(heads["block_id"], held_blocks(mirror, memory, heads.filter(new))), HELD, stays)
    kept_home = sessions_kept_home(settings, memory) if len(heads) else {}
    return pc.coalesce(looked_up(heads["session_id"], kept_home), stays)


def _aliases_staying(
    memory: Memory, mirror: Mirror, heads: pa.Table, stays: pa.ChunkedArray, projects_there: pa.ChunkedArray
) -> pa.ChunkedArray | pa.Array:
    """An alias holds a project's old name. Unless the remote has that already, it waits with the project's blocks."""
    is_alias = pc.equal(heads["agent"], ALIAS)
    if not pc.any(is_alias).as_py():
        return pa.nulls(len(heads), pa.string())
    waiting = pa.table({"project": heads["project"], "stays": stays}).filter(pc.invert(is_alias)).drop_null()
    reasons = dict(zip(*waiting.group_by(waiting.column_names).aggregate([]).to_pydict().values(), strict=True))
    aliases, known = read_aliases(memory.folder), set(projects_there.unique().to_pylist())
    rows = memory.heads(["block_id", "text", "project"], ALIAS_BLOCKS).to_pylist()
    by_id = {row["block_id"]: reasons.get(aliases.resolve(row["project"])) for row in rows if row["text"] not in known}
    is_free = pc.or_(is_approved(mirror, heads), heads["replaces"])
    return pc.if_else(is_free, None, looked_up(heads["block_id"], by_id))


def _lacks_a_yes(binding: Binding, memory: Memory, heads: pa.Table) -> pa.ChunkedArray:
    history = pc.less(heads["ts_ms"], binding.history_until_ms)
    if binding.unasked_agents:
        history = pc.and_(history, among(heads["agent"], binding.unasked_agents))
    # An alias, which may be a teammate's, must not carry one project's history out on another's yes.
    aliases, listed = read_aliases(memory.folder), set(binding.agreed_projects)
    agreed = [project for project in listed if aliases.names_of(project) <= listed]
    return pc.and_not(history, among(heads["project"], agreed))


def _counts(names: pa.ChunkedArray) -> Counter[str]:
    return Counter({found["values"]: found["counts"] for found in pc.value_counts(names).to_pylist()})


def looked_up(names: pa.ChunkedArray, values: Mapping[str, str | None]) -> pa.ChunkedArray:
    positions = pc.index_in(names, pa.array(list(values), pa.string()))
    return pa.array(list(values.values()), pa.string()).take(positions)
