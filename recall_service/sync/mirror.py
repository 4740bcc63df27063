"""What this host keeps of a remote, beside the memory that it is pulled into. Segments are not kept."""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec

from recall_service.errors import FunesError, MemoryUnusable
from recall_service.remote.address import folder_name
from recall_service.remote.layout import MANIFEST, Manifest
from recall_service.settings import Settings
from recall_service.store.database import Records
from recall_service.store.derived.folder import VIEWS
from recall_service.store.state import ModelIdentity, read_state
from recall_service.sync.binding import Binding, read_bindings
from recall_service.times import now_ms

FOLLOWED = "manifest"
"""The reason that `history` gives for a model which came from the remote."""


class Listing(msgspec.Struct, frozen=True, kw_only=True):
    """The remote as of the last pull that ran to its end."""

    revision: str = ""
    public: bool = False
    files: dict[str, str] = {}
    damaged: dict[str, str] = {}
    """Path -> why it was passed over."""
    activations: int = 0
    """How often this host's model had moved when it last agreed with the manifest."""


class LastPull(msgspec.Struct, frozen=True, kw_only=True):
    succeeded_ms: int | None = None
    error: str | None = None
    tried_ms: int = 0


class Mirror:
    def __init__(self, remote: str, memory_dir: Path) -> None:
        self.remote, self.memory_dir = remote, memory_dir
        # Inside the memory, so that one which is deleted or restored takes along its record of what was pulled.
        self.records = Records(memory_dir, f"remote/{folder_name(remote)}")
        self.documents = Records(memory_dir, f"{self.records.scope}/documents")
        self.keys = Records(memory_dir, f"{self.records.scope}/keys")
        self.staging = memory_dir / "staging"
        # These outlast `unbind`: a tombstone that the remote has yet to get is still owed at the next binding.
        self.tombstones = memory_dir / "remote-tombstones" / folder_name(remote)
        self.holds = Records(memory_dir, f"holds/{folder_name(remote)}")

    def lock(self, *, wait: bool = True) -> AbstractContextManager[Any]:
        """One pull or push at a time, over all remotes. It is not the memory's lock, so indexing and reading go on."""
        from filelock import FileLock

        self.memory_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.memory_dir / "sync.lock", is_singleton=True).acquire(blocking=wait)

    @property
    def listing(self) -> Listing:
        return self.records.read("listing", Listing)

    @property
    def last_pull(self) -> LastPull:
        return self.records.read("last-pull", LastPull)

    def record_pull(self, error: FunesError | None = None) -> None:
        succeeded_ms = self.last_pull.succeeded_ms if error else now_ms()
        last = LastPull(succeeded_ms=succeeded_ms, error=str(error) if error else None, tried_ms=now_ms())
        self.records.write("last-pull", last)

    @property
    def manifest(self) -> Manifest:
        """The last sound one that was seen."""
        content = self.documents.get(MANIFEST)
        try:
            return Manifest() if content is None else msgspec.json.decode(content, type=Manifest)
        except ValueError:
            raise self.damaged() from None

    @property
    def is_restoring(self) -> bool:
        """Whether the owner has agreed to send back what was pulled from it and what it has since lost."""
        return self.records.get("restoring") is not None

    def set_restoring(self, restoring: bool) -> None:
        if restoring:
            self.records.put({"restoring": b""})
        else:
            self.records.delete(["restoring"])

    def ask_for_move(self, model: ModelIdentity | None) -> None:
        """Have the next push move the remote to this model, if it is still the memory's."""
        if model:
            self.records.put({"moves-to": model.fingerprint.encode()})
        else:
            self.records.delete(["moves-to"])

    def is_to_move_to(self, model: ModelIdentity) -> bool:
        return self.records.get("moves-to") == model.fingerprint.encode()

    @property
    def view(self) -> "Mirror":
        """For reading a bound remote alone. Every erasure here removes it."""
        return Mirror(self.remote, self.memory_dir / "derived" / VIEWS / folder_name(self.remote))

    def drop_view(self) -> None:
        """A pull never deletes what the remote has merely lost, so the view starts anew when a segment goes."""
        shutil.rmtree(self.view.memory_dir, ignore_errors=True)

    def pull_again(self) -> None:
        """So that the next pull looks at every file, though the remote has not moved."""
        self.records.write("listing", msgspec.structs.replace(self.listing, revision=""))

    def forget_listing(self) -> None:
        """For a remote that starts anew."""
        self.drop_view()
        self.keys.clear()
        self.documents.clear()
        self.records.delete(["listing", "vectors-checked"])

    def damaged(self) -> MemoryUnusable:
        return MemoryUnusable(f"This host's record of {self.remote} is damaged. Run `funes doctor --repair`.")

    def clear_staging(self) -> None:
        """What a killed push left may hold text that is since forgotten. The caller holds the lock."""
        shutil.rmtree(self.staging, ignore_errors=True)

    def clear(self) -> None:
        self.clear_staging()
        self.drop_view()
        self.records.clear()


def own_mirror(settings: Settings, remote: str) -> Mirror:
    return Mirror(remote, settings.memory_dir)


def other_mirror(settings: Settings, remote: str) -> Mirror:
    """For a remote that is read with `--memory` and is not bound, into a cache of its own."""
    return Mirror(remote, settings.home / "others" / folder_name(f"{settings.hub.endpoint} {remote}"))


def bound_mirrors(settings: Settings) -> list[Mirror]:
    return [own_mirror(settings, binding.remote) for binding in read_bindings(settings)]


def has_moved_model(mirror: Mirror, binding: Binding) -> bool:
    """Whether the owner changed this host's model, and the remote has yet to hear of it."""
    history = read_state(mirror.memory_dir).history
    agreed = max(mirror.listing.activations, binding.activations, 1)
    return not binding.read_only and len(history) > agreed and history[-1].reason != FOLLOWED
