"""What the memory holds of a thread whose rollout is gone, so that a fork's copy of it is not stored again."""

from collections import Counter

from funes_assets.sources.model import Block
from recall_service.settings import Settings
from recall_service.store.filters import TURNS, all_of, literal
from recall_service.store.settling import REDACTED
from recall_service.sync.open import open_memory


class StoredThread:
    """With the threads that it was forked from, under which its own opening is stored."""

    def __init__(self, settings: Settings, thread_id: str | None) -> None:
        self._texts: Counter[tuple[str, str]] = Counter()
        self._calls: set[tuple[str, str]] = set()
        self._redacted: list[tuple[str, str, str]] = []
        met = set()
        while thread_id and thread_id not in met:
            met.add(thread_id)
            where, thread_id = all_of(f"session_id = {literal(thread_id)}", TURNS), None
            for block in open_memory(settings).blocks(where):
                thread_id = thread_id or block.parent_session_id
                if block.tool_use_id:
                    self._calls.add((block.block_type, block.tool_use_id))
                elif REDACTED in (text := block.text.strip()):
                    self._redacted.append((block.block_type, text.partition(REDACTED)[0], text.rpartition(REDACTED)[2]))
                else:
                    self._texts[block.block_type, text] += 1

    def claim(self, block: Block) -> bool:
        """Whether it holds the block. Each stored text answers for one copy."""
        if block.tool_use_id:
            return (block.block_type, block.tool_use_id) in self._calls
        if self._texts[key := (block.block_type, text := block.text.strip())]:
            self._texts[key] -= 1
            return True
        for kind, start, end in self._redacted:
            if kind == block.block_type and (start or end) and text.startswith(start) and text.endswith(end):
                self._redacted.remove((kind, start, end))
                return True
        return False
