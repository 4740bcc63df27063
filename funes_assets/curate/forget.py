"""Forgetting for good: here, on the remote, and on every host that pulls from it."""

from dataclasses import dataclass, field, replace

from funes_assets.curate.preview import Preview, preview
from funes_assets.curate.telling import as_told
from funes_assets.gate.staging import clear_staging
from funes_assets.ingest.amp.staging import clear_exports
from funes_assets.publish.push import erase_on_remote
from recall_service.errors import RemoteError
from recall_service.remote.layout import BLOCKS
from recall_service.settings import Settings
from recall_service.store.compaction import finish_erasing
from recall_service.store.erasing import apply_tombstones, by_owner, in_parts, titles_of
from recall_service.store.events import record_event
from recall_service.store.memory import Memory
from recall_service.store.tombstones import Cover, Selector, Tombstone, among, read_tombstones
from recall_service.sync.binding import Binding, find_binding, has_routes, read_bindings, writable_bindings
from recall_service.sync.each import each_remote, joined, total
from recall_service.sync.exclusions import remember_before_erasing
from recall_service.sync.holds import owe_tombstone
from recall_service.sync.keys import read_keys
from recall_service.sync.mirror import own_mirror
from recall_service.sync.remote_tombstones import keep_tombstone, remote_tombstones
from recall_service.sync.routes import take_up_aliases
from recall_service.times import now_ms

_OF_THE_REMOTES = ("remote", "removed_segments", "purged", "purge_caveat", "damaged")


@dataclass(frozen=True)
class ForgetReport:
    blocks: int
    others: int = 0
    """Other authors' blocks that match, and stay."""
    remote_only: bool = False
    remote: str | None = None
    """The first of the `remotes`."""
    remotes: list[str] = field(default_factory=list)
    """Those that were rewritten too."""
    removed_segments: int = 0
    purged: bool = False
    purge_caveat: str | None = None
    damaged: dict[str, str] = field(default_factory=dict)
    """Files of a remote that could not be read, and so not rewritten."""


def was_forgotten(settings: Settings, selector: Selector) -> bool:
    return any(tombstone.selector == selector for tombstone in read_tombstones(settings.memory_dir))


def forget(
    settings: Settings,
    selector: Selector,
    shown: Preview | None = None,
    *,
    remote: str | None = None,
    purge_history: bool = False,
) -> ForgetReport:
    """Erase what the preview showed. Repeating a call finishes one that failed or was killed."""
    memory, shown = Memory(settings.memory_dir), shown or preview(settings, selector, remote=remote)
    settings.create_home()
    if shown.blocks:
        _forget_here(settings, memory, selector, shown)
    finish_erasing(memory)
    take_up_aliases(settings, memory)
    clear_staging(settings)
    clear_exports(settings)
    results = each_remote(
        reached(settings, selector, shown, remote),
        lambda name: erase_on_remote(settings, remote=name, purge_history=purge_history),
    )
    if results.errors:
        done = "Recorded" if shown.remote_only else "Forgotten"
        places = " and ".join(["this host", *results.done])
        again = "Run this command again" if purge_history else "The next push will finish it"
        raise RemoteError(f"{done} on {places}, but not yet on the remote. {joined(results.messages)} {again}.")
    report = ForgetReport(shown.blocks, sum(shown.others.values()), shown.remote_only)
    if not results.done:
        return report
    rewritten = total(results.done)
    return replace(report, remotes=list(results.done), **{name: getattr(rewritten, name) for name in _OF_THE_REMOTES})


def reached(settings: Settings, selector: Selector, shown: Preview, remote: str | None = None) -> list[Binding]:
    """The remotes to rewrite. For a repeat, which shows nothing, they are those that the earlier one concerned."""
    bindings, writable = read_bindings(settings), writable_bindings(settings)
    if not (remote or has_routes(bindings) or any(binding.review for binding in bindings)):
        return writable  # At most one, which takes everything.
    earlier = Cover(one for one in read_tombstones(settings.memory_dir) if one.selector == selector).block_ids

    def was_concerned(binding: Binding) -> bool:
        if shown.remote_only or not earlier or (remote and binding != find_binding(settings, remote)):
            return False
        mirror = own_mirror(settings, binding.remote)
        was_told = not earlier.isdisjoint(Cover(remote_tombstones(mirror)).block_ids)
        return was_told or bool(among(read_keys(mirror, BLOCKS)["block_id"], earlier).true_count)

    return [binding for binding in writable if binding.remote in shown.remotes or was_concerned(binding)]


def _forget_here(settings: Settings, memory: Memory, selector: Selector, shown: Preview) -> None:
    tombstone = Tombstone(
        selector=selector,
        at_ms=now_ms(),
        author=settings.author,
        everyone=shown.everyone,
        remote_only=shown.remote_only,
        sessions=tuple(shown.stretches),
        block_ids=frozenset({*shown.rows["block_id"].to_pylist(), *titles_of(shown.rows)}),
    )
    mirrors = [own_mirror(settings, remote) for remote in shown.remotes]
    with memory.lock():
        told = (as_told(settings, mirror, tombstone, shown.remotes[mirror.remote]) for mirror in mirrors)
        parts = [(mirror, part) for mirror, whole in zip(mirrors, told, strict=True) for part in in_parts(whole)]
        if not shown.remote_only:
            remember_before_erasing(settings, memory, set(shown.rows["session_id"].to_pylist()))
            for mirror, part in parts:  # First, so that the next push finishes a call that is killed from here on.
                keep_tombstone(mirror, part.encode())
            erased = apply_tombstones(memory, by_owner(tombstone, shown.rows))
        for mirror, part in parts:
            owe_tombstone(mirror, part)
    if not shown.remote_only:
        record_event(settings, "chunks", "forget", {"blocks_forgotten": erased})
