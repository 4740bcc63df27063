"""Stored blocks made directly, for tests that need no transcript."""

from recall_service.store.schema import StoredBlock, block_id

MORNING_MS = 1_792_400_400_000


def block(text, seq=0, session_id="s1", **fields):
    turn_id = f"{session_id}-{seq}"
    defaults = {
        "block_id": block_id("claude", turn_id, fields.get("place", 0)),
        "agent": "claude",
        "turn_id": turn_id,
        "place": 0,
        "ts_ms": MORNING_MS + seq * 1000,
        "role": ("user", "assistant")[seq % 2],
        "block_type": "text",
        "project": "shop",
        "host": "desk",
    }
    return StoredBlock(text=text, seq=seq, session_id=session_id, **defaults | fields)


def session(*texts, session_id="s1", **fields):
    return [block(text, seq, session_id, **fields) for seq, text in enumerate(texts)]
