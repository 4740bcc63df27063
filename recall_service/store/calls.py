"""How often each agent calls the memory, by day. Only numbers are kept, never what was asked."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from recall_service.caller import after_reply
from recall_service.errors import MemoryUnusable
from recall_service.settings import Settings
from recall_service.store.database import state_db

Counts = dict[str, dict[str, int]]
"""Agent -> day in UTC, as `2026-10-19` -> calls."""

KEPT_DAYS = 366
PATIENCE_MS = 1000


def count_call(settings: Settings, agent: str | None) -> None:
    """Count one recall. A full disk or a busy database loses the count, never the answer."""
    after_reply(lambda: _add_call(settings, agent))


def _add_call(settings: Settings, agent: str | None) -> None:
    today = datetime.now(UTC).date()
    with suppress(OSError, MemoryUnusable), state_db(settings.memory_dir, writing=True) as database:
        database.execute(f"PRAGMA busy_timeout = {PATIENCE_MS}")
        database.execute("DELETE FROM calls WHERE day < ?", (str(today - timedelta(days=KEPT_DAYS)),))
        counting = "INSERT INTO calls VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1"
        database.execute(counting, (agent or "unknown", str(today)))


def read_counts(settings: Settings) -> Counts:
    counts: Counts = {}
    with state_db(settings.memory_dir) as database:
        for agent, day, count in database.execute("SELECT agent, day, count FROM calls ORDER BY agent, day"):
            counts.setdefault(agent, {})[day] = count
    return counts
