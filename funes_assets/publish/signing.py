"""Putting the author's name on history that was indexed before they had one."""

import msgspec
import pyarrow.compute as pc

from recall_service.remote.layout import BLOCKS
from recall_service.settings import Settings
from recall_service.store.compaction import compact
from recall_service.store.filters import one_of
from recall_service.store.memory import BATCH_BLOCKS, Memory
from recall_service.store.schema import LOCAL
from recall_service.store.writer import rewrite_blocks
from recall_service.sync.keys import read_keys
from recall_service.sync.mirror import bound_mirrors


def sign_unpublished(settings: Settings, memory: Memory) -> None:
    """Unsigned, it would go out as everyone's own, for any member's `forget` to take."""
    if not settings.author:
        return
    ids = memory.heads(["block_id"], f"author IS NULL AND origin = '{LOCAL}'")["block_id"]
    for mirror in bound_mirrors(settings) if len(ids) else ():
        ids = ids.filter(pc.invert(pc.is_in(ids, read_keys(mirror, BLOCKS)["block_id"])))
    for start in range(0, len(ids), BATCH_BLOCKS):
        batch = one_of("block_id", ids[start : start + BATCH_BLOCKS].to_pylist())
        rewrite_blocks(memory, batch, lambda block: msgspec.structs.replace(block, author=settings.author))
        compact(memory, hurried=True)
