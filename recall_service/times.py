"""Times are stored as UTC milliseconds. This turns them into what people read, and back."""

import time
from datetime import UTC, date, datetime, timedelta

from recall_service.errors import BadInput

DAY_MS = 86_400_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS_MS = {"year": 365 * DAY_MS, "month": 30 * DAY_MS, "day": DAY_MS, "hour": 3_600_000, "minute": 60_000}


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def to_ms(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(milliseconds=1)


def from_ms(ts_ms: int) -> datetime:
    return EPOCH + timedelta(milliseconds=ts_ms)


def iso(ts_ms: int) -> str:
    return from_ms(ts_ms).isoformat(timespec="milliseconds" if ts_ms % 1000 else "seconds").replace("+00:00", "Z")


def age(ts_ms: int) -> str:
    elapsed_ms = now_ms() - ts_ms
    for unit, unit_ms in _UNITS_MS.items():
        if (count := elapsed_ms // unit_ms) >= 1:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"


def parse_bound(text: str, *, end: bool) -> int:
    """The first or last millisecond that a date or time covers. With no zone it is UTC, as hits are shown."""
    text = text.strip()
    try:
        return to_ms(datetime.combine(date.fromisoformat(text), datetime.min.time())) + (DAY_MS - 1) * end
    except ValueError:
        pass
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise BadInput(f"{text[:40]!r} is not a date. Write it like 2026-10-19 or 2026-10-19T09:30:00Z.") from None
    return to_ms(moment) + 999 * (end and not moment.microsecond)
