"""A writer's turn at its remote: the lock, the pull that comes first, and the things that every step needs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from funes_assets.publishing.clearance import Findings, Gate
from funes_assets.publishing.shipment import Shipment
from recall_service.remote.bind import check_visibility
from recall_service.remote.binding import Binding, require_binding
from recall_service.remote.interface import Remote, open_remote
from recall_service.remote.mirror import Listing, Mirror, own_mirror
from recall_service.remote.outgoing import WithheldBlock, read_withheld
from recall_service.remote.pull import pull_bound
from recall_service.settings import Settings
from recall_service.store.memory import Memory
from recall_service.store.schema import StoredBlock, text_hash


@dataclass(frozen=True)
class Link:
    settings: Settings
    binding: Binding
    remote: Remote
    mirror: Mirror
    memory: Memory
    gate: Gate

    def pull(self) -> Listing:
        pull_bound(self.settings, self.binding, self.remote)
        return self.mirror.listing

    def shipment(self) -> Shipment:
        self.mirror.clear_staging()
        return Shipment(self.binding, self.remote, self.mirror, self.gate)

    def withheld(self) -> dict[str, WithheldBlock]:
        return {block.block_id: block for block in read_withheld(self.mirror).blocks}

    def save_withheld(self, blocks: Mapping[str, WithheldBlock], recipe: str | None = None) -> None:
        before = read_withheld(self.mirror)
        after = msgspec.structs.replace(before, blocks=tuple(blocks.values()), recipe=recipe or before.recipe)
        if after != before:
            self.mirror.write("withheld", after)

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
def linked(settings: Settings, gate: Gate | None = None) -> Iterator[Link]:
    """Refuses an unbound host, a read-only one and a remote that has become public."""
    with own_mirror(settings, require_binding(settings, writing=True).remote).lock():
        binding = require_binding(settings, writing=True)  # It may have changed during the wait.
        mirror = own_mirror(settings, binding.remote)
        try:
            remote = open_remote(settings, binding.remote)
            link = Link(settings, binding, remote, mirror, Memory(settings.memory_dir), gate or Gate(settings))
            check_visibility(binding, public=link.pull().public)
            yield link
        finally:
            mirror.clear_staging()
