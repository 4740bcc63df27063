"""A writer's turn at its remote: the lock, the pull that comes first, and the things that every step needs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from funes_assets.gate.scan import Findings, Gate
from funes_assets.publish.commit import Commit
from funes_assets.secrets.review import rescan
from recall_service.errors import RemoteError
from recall_service.remote.interface import Conflict, Remote
from recall_service.remote.layout import Damaged, size_limit
from recall_service.remote.transports import open_remote
from recall_service.settings import Settings
from recall_service.store.memory import Memory
from recall_service.store.schema import StoredBlock, text_hash
from recall_service.sync.bind import check_visibility
from recall_service.sync.binding import Binding, require_binding, writable_bindings
from recall_service.sync.mirror import Listing, Mirror, own_mirror
from recall_service.sync.outgoing import WithheldBlock, read_withheld
from recall_service.sync.pull import pull, pull_bound
from recall_service.sync.rate_limit import heeding_rate_limit
from recall_service.sync.remote_tombstones import owed_tombstones

Decoded = TypeVar("Decoded")


@dataclass(frozen=True)
class PushSession:
    settings: Settings
    binding: Binding
    remote: Remote
    mirror: Mirror
    memory: Memory
    gate: Gate

    def pull(self) -> Listing:
        pull_bound(self.settings, self.binding, self.remote)
        return self.mirror.listing

    def pull_unknown_remotes(self) -> None:
        """Those of which a repair has left no record. Only that record keeps a rerouted block from going here too."""
        for other in (own_mirror(self.settings, binding.remote) for binding in writable_bindings(self.settings)):
            if not (other.remote == self.binding.remote or other.listing.revision or other.keys.names()):
                try:
                    pull(self.settings, remote=other.remote)
                except RemoteError as error:
                    raise RemoteError(
                        f"Nothing new goes to {self.binding.remote} until this host has seen what it published to "
                        f"{other.remote}, or is unbound from it. {error}"
                    ) from None

    def commit(self) -> Commit:
        self.mirror.clear_staging()
        return Commit(self.binding, self.remote, self.mirror, self.gate)

    def read(self, path: str, decode: Callable[[str, bytes], Decoded]) -> Decoded:
        """A segment. One that turns out damaged is recorded as such, and the step is planned again."""
        listing = self.mirror.listing
        try:
            return decode(path, self.remote.fetch(path, listing.revision, size_limit(path)))
        except Damaged as reason:
            self.mirror.keys.delete([path])
            damaged = listing.damaged | {path: str(reason)}
            self.mirror.records.write("listing", msgspec.structs.replace(listing, damaged=damaged))
            raise Conflict from None

    def withheld(self) -> dict[str, WithheldBlock]:
        return {block.block_id: block for block in read_withheld(self.mirror).blocks}

    def save_withheld(self, blocks: Mapping[str, WithheldBlock], scanned_with: str | None = None) -> None:
        before = read_withheld(self.mirror)
        after = msgspec.structs.replace(
            before, blocks=tuple(blocks.values()), scanned_with=scanned_with or before.scanned_with
        )
        if after != before:
            self.mirror.records.write("withheld", after)

    def withhold(self, blocks: Sequence[StoredBlock], findings: Findings, *, published: Sequence[str] = ()) -> None:
        """Record the flagged ones among these blocks. `published` are ids of which the remote has or had a copy."""
        records, was_published = self.withheld(), set(published)
        was_published |= {block_id for block_id, record in records.items() if record.was_published}
        for block in blocks:
            if block.block_id in findings:
                records[block.block_id] = WithheldBlock(
                    block_id=block.block_id,
                    digest=text_hash(block.text),
                    scrubbed=block.scrubbed,
                    detectors=findings[block.block_id],
                    was_published=block.block_id in was_published,
                )
        self.save_withheld(records)


@contextmanager
def push_session(
    settings: Settings, name: str | None = None, gate: Gate | None = None, *, erasing: bool = False
) -> Iterator[PushSession]:
    """Refuses an unbound host, a read-only one and a remote that has become public."""
    with own_mirror(settings, require_binding(settings, name, writing=True).remote).lock():
        binding = require_binding(settings, name, writing=True)  # It may have changed during the wait.
        mirror = own_mirror(settings, binding.remote)
        try:
            with heeding_rate_limit(settings, binding.remote, urgent=erasing or bool(owed_tombstones(mirror))):
                remote, memory = open_remote(settings, binding.remote, binding.endpoint), Memory(settings.memory_dir)
                push = PushSession(settings, binding, remote, mirror, memory, gate or Gate(settings))
                check_visibility(binding, public=push.pull().public)
                rescan(settings)
                yield push
        finally:
            mirror.clear_staging()
