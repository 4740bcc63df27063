"""Binding this home to a remote. It uploads nothing."""

import os
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from recall_service.errors import BadInput, RemoteMissing
from recall_service.remote.address import canonical
from recall_service.remote.interface import Files, Remote
from recall_service.remote.layout import MANIFEST, TOMBSTONES, Damaged, size_limit
from recall_service.remote.transports import open_remote
from recall_service.remote.upstream.location import refuse_upstream
from recall_service.settings import Settings
from recall_service.store.aliases import read_aliases
from recall_service.store.filters import literal
from recall_service.store.memory import Memory
from recall_service.store.schema import PULLED
from recall_service.store.tombstones import COVER_COLUMNS, Cover, Tombstone
from recall_service.sync.binding import Binding, find_binding, write_bindings
from recall_service.sync.mirror import Mirror, other_mirror, own_mirror
from recall_service.sync.outgoing import UNASKED, count_by_project, lacking, pulled_from, staying
from recall_service.sync.presence import is_folder, is_lost, mark_folder
from recall_service.sync.rebinding import effects_of, rebinding
from recall_service.sync.remote_tombstones import checked_tombstone
from recall_service.sync.unbind import Parting, plan_unbinding, unbind
from recall_service.times import now_ms


@dataclass(frozen=True)
class BindPlan:
    """What a person should agree to before `bind`."""

    remote: str
    leaves: Parting | None
    """The remote whose place it takes."""
    uploads: dict[str, int] = field(default_factory=dict)
    """This host's history that pushes would send, by project."""
    erases: int = 0
    """Blocks of this host that the remote's tombstones cover."""
    lost: bool = False
    """It no longer holds the memory that this host knew there."""
    restores: dict[str, int] = field(default_factory=dict)
    """What was pulled from it before it was lost, and would be sent back, by project."""
    left_behind: dict[str, dict[str, int]] = field(default_factory=dict)
    """Published blocks whose route changes, by the remote that keeps them and project."""
    warnings: list[str] = field(default_factory=list)


def plan_binding(
    settings: Settings,
    name: str,
    *,
    read_only: bool = False,
    public: bool = False,
    patterns: Sequence[str] = (),
    review: bool | None = None,
) -> BindPlan:
    remote = checked_remote(settings, name, read_only=read_only)
    change = rebinding(settings, Binding(remote=remote, read_only=read_only, public=public), patterns, review)
    leaves = plan_unbinding(settings, change.replaced.remote) if change.replaced else None
    memory, mirror = Memory(settings.memory_dir), own_mirror(settings, remote)
    files, tombstones = _look_at(settings, remote, at_tombstones=change.old is None)
    own = memory.heads(COVER_COLUMNS, f"origin != {literal(PULLED)}")
    effects, lost = effects_of(settings, change), not read_only and _starts_anew(mirror, files)
    if read_only or change.new.review:
        uploads = {}
    elif change.carries_on and not lost:
        uploads = count_by_project(staying(lacking(settings, memory, mirror), UNASKED))
    else:
        uploads = effects.history
    erases, restores = Cover(tombstones).has_rows(own).true_count, _pulled_by_project(mirror) if lost else {}
    return BindPlan(remote, leaves, uploads, erases, lost, restores, effects.left_behind, effects.warnings)


def bind(
    settings: Settings,
    name: str,
    *,
    read_only: bool = False,
    public: bool = False,
    patterns: Sequence[str] = (),
    review: bool | None = None,
    agreed: Collection[str] | None = None,
) -> Binding:
    """Create the remote if need be, and remember it. The caller has had `plan_binding` agreed to.

    `agreed` are the projects whose history may leave. None means all of it, also what is indexed later.
    """
    address = checked_remote(settings, name, read_only=read_only)
    remote, mirror = _open(settings, address), own_mirror(settings, address)
    if not read_only:
        remote.create()
    if find_binding(settings, address) is None:  # Else it was checked, at its own endpoint.
        refuse_upstream(settings, address)
    wanted = Binding(
        remote=address,
        endpoint=remote.endpoint,
        read_only=read_only,
        public=public,
        activations=len(Memory(settings.memory_dir).state.history),
        history_until_ms=None if agreed is None else now_ms(),
        agreed_projects=tuple(sorted(read_aliases(settings.memory_dir).all_names(agreed or ()))),
    )
    check_visibility(wanted, public=(head := remote.head()).public)
    settings.create_home()
    with mirror.lock():
        change = rebinding(settings, wanted, patterns, review)
        if change.replaced:
            unbind(settings, change.replaced.remote)
        binding = change.new
        if (old := change.old) and agreed is not None and change.carries_on:
            binding = msgspec.structs.replace(
                binding,
                history_until_ms=old.history_until_ms,
                agreed_projects=tuple(sorted({*old.agreed_projects, *binding.agreed_projects})),
                unasked_agents=old.unasked_agents,
            )
        if not read_only:
            if _starts_anew(mirror, remote.files(head)):
                mirror.forget_listing()
                mirror.set_restoring(True)
            mark_folder(mirror)
        # A cache from `--memory` would never be pulled again, and so would keep what is forgotten later.
        shutil.rmtree(other_mirror(settings, address).memory_dir, ignore_errors=True)
        write_bindings(settings, [binding if one.remote == address else one for one in change.bindings])
    return binding


def checked_remote(settings: Settings, name: str, *, read_only: bool = False) -> str:
    """Its one spelling. A slip of the hand must not make a folder of transcripts, least of all in a checkout."""
    remote, old = canonical(name), find_binding(settings, name)
    if not is_folder(remote):
        return remote
    folder = Path(remote)
    if folder.is_relative_to(settings.home.resolve()):
        raise BadInput("A remote cannot lie inside the funes home. Choose another folder.")
    if read_only or os.path.lexists(folder / MANIFEST) or (old and not old.read_only):
        return remote
    if "/" not in name.rstrip("/") and os.sep not in name.rstrip(os.sep):
        raise BadInput(f"{name[:80]!r} is not a remote. Give a Hub dataset (org/repo), or a folder as ./path or /path.")
    for place in (folder, *folder.parents):
        if os.path.lexists(place / ".git"):
            raise BadInput(
                f"{remote} is inside the git work tree {place}, where a commit would publish every transcript. "
                "Choose a folder outside it."
            )
    return remote


def check_visibility(binding: Binding, *, public: bool) -> None:
    if public and not binding.public and not binding.read_only:
        raise BadInput(
            f"{binding.remote} is public, so nothing is sent to it. Make it private in its settings, "
            f"or publish to everyone with `funes bind {binding.remote} --public`."
        )


def _starts_anew(mirror: Mirror, files: Files) -> bool:
    """Blocks that were kept on leaving it also show that it once held a memory."""
    return is_lost(mirror, files) or (MANIFEST not in files and bool(_pulled_by_project(mirror)))


def _pulled_by_project(mirror: Mirror) -> dict[str, int]:
    heads = Memory(mirror.memory_dir).heads(["project", "origin", "remote"])
    return count_by_project(heads.filter(pulled_from(mirror.remote)))


def _open(settings: Settings, address: str) -> Remote:
    """Binding again from a shell that lacks the server's variable must not move the remote to the default one."""
    old = find_binding(settings, address)
    return open_remote(settings, address, old.endpoint if old else None)


def _look_at(settings: Settings, address: str, *, at_tombstones: bool) -> tuple[Files, list[Tombstone]]:
    files: Files = {}
    tombstones = []
    with suppress(RemoteMissing):
        remote = _open(settings, address)
        files = remote.files(head := remote.head())
        for path in files if at_tombstones and Memory(settings.memory_dir).count() else ():
            with suppress(Damaged):
                if path.startswith(TOMBSTONES):
                    content = checked_tombstone(path, remote.fetch(path, head.revision, size_limit(path)))
                    tombstones.append(msgspec.json.decode(content, type=Tombstone))
    return files, tombstones
