"""What was forgotten. A tombstone is permanent, and the writer obeys every one, whoever brings the block."""

from pathlib import Path

import msgspec
import xxhash

from recall_service.errors import MemoryUnusable
from recall_service.files import write_atomically
from recall_service.store.filters import all_of, literal
from recall_service.store.schema import StoredBlock


class Selector(msgspec.Struct, frozen=True, kw_only=True):
    """Blocks that match every field given. With none given it selects nothing, and the tombstone's ids do the work."""

    session_id: str | None = None
    """The session and its subagents."""
    project: str | None = None
    since_ms: int | None = None
    until_ms: int | None = None

    def where(self) -> str:
        session = self.session_id and literal(self.session_id)
        predicate = all_of(
            session and f"session_id = {session} OR parent_session_id = {session}",
            self.project and f"project = {literal(self.project)}",
            None if self.since_ms is None else f"ts_ms >= {self.since_ms}",
            None if self.until_ms is None else f"ts_ms <= {self.until_ms}",
        )
        return predicate or "false"

    def matches(self, block: StoredBlock) -> bool:
        return (
            (not self.session_id or self.session_id in (block.session_id, block.parent_session_id))
            and (not self.project or self.project == block.project)
            and (self.since_ms is None or block.ts_ms >= self.since_ms)
            and (self.until_ms is None or block.ts_ms <= self.until_ms)
            and bool(self.session_id or self.project or self.since_ms is not None or self.until_ms is not None)
        )


class Tombstone(msgspec.Struct, frozen=True, kw_only=True):
    selector: Selector
    at_ms: int
    block_ids: frozenset[str]

    def encode(self) -> bytes:
        return msgspec.json.encode(self, order="deterministic")

    @property
    def name(self) -> str:
        return f"{xxhash.xxh3_128_hexdigest(self.encode())}.json"

    def covers(self, block: StoredBlock) -> bool:
        return block.block_id in self.block_ids or (block.ts_ms <= self.at_ms and self.selector.matches(block))


def read_tombstones(memory_folder: Path) -> list[Tombstone]:
    tombstones = []
    for path in sorted((memory_folder / "tombstones").glob("*.json")):
        try:
            tombstones.append(msgspec.json.decode(path.read_bytes(), type=Tombstone))
        except msgspec.DecodeError:
            raise MemoryUnusable(
                f"{path} is damaged, so forgotten text could come back. Restore it, or delete it and forget again."
            ) from None
    return tombstones


def save_tombstone(memory_folder: Path, tombstone: Tombstone) -> None:
    write_atomically(memory_folder / "tombstones" / tombstone.name, tombstone.encode())
