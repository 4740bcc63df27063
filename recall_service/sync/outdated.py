"""The copies that a remote still holds of blocks that this host has since edited."""

from collections.abc import Iterator

import pyarrow.compute as pc

from recall_service.remote.interface import Conflict
from recall_service.remote.layout import BLOCKS, Damaged, size_limit
from recall_service.remote.segments import decode_blocks
from recall_service.remote.transports import open_remote
from recall_service.settings import Settings
from recall_service.store.memory import Memory
from recall_service.store.schema import StoredBlock
from recall_service.sync.binding import require_binding
from recall_service.sync.keys import read_keys, segments_of
from recall_service.sync.mirror import own_mirror
from recall_service.sync.outgoing import ahead_of


def outdated_copies(settings: Settings, name: str) -> Iterator[list[StoredBlock]]:
    """A segment at a time, as of the last pull. Those that a scrub is to replace anyway are left out."""
    binding = require_binding(settings, name)
    mirror = own_mirror(settings, binding.remote)
    keys = read_keys(mirror, BLOCKS)
    edited = ahead_of(Memory(settings.memory_dir), keys).filter(pc.field("scrubbed") == pc.field("scrubbed_there"))
    if not (wanted := set(edited["block_id"].to_pylist())):
        return
    remote = open_remote(settings, binding.remote, binding.endpoint)
    for path in segments_of(keys.filter(pc.is_in(keys["block_id"], edited["block_id"]))):
        try:
            blocks = decode_blocks(path, remote.fetch(path, mirror.listing.revision, size_limit(path)))
        except Damaged:  # It was sound when it was pulled.
            raise Conflict from None
        yield [block for block in blocks if block.block_id in wanted]
