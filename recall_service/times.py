"""Times are stored as UTC milliseconds. This turns them into what people read, and back."""

import re
import time
from datetime import UTC, date, datetime, timedelta, tzinfo

from recall_service.errors import BadInput

DAY_MS = 86_400_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DAY_FORMS = "2026-10-19, today, yesterday or 7d"
_MILLISECOND = timedelta(milliseconds=1)
_DAYS_BACK = re.compile(r"([0-9]{1,5})([dw])")
_UNITS_MS = {"year": 365 * DAY_MS, "month": 30 * DAY_MS, "day": DAY_MS, "hour": 3_600_000, "minute": 60_000}


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def to_ms(moment: datetime) -> int:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH) // _MILLISECOND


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


def local_time(ts_ms: int, zone: tzinfo | None = None) -> datetime:
    # Another host's clock can say anything, and a day at each end leaves room for any time zone.
    return datetime.fromtimestamp(min(max(ts_ms // 1000, 86_400), 253_402_128_000), UTC).astimezone(zone)


def local_day(ts_ms: int, zone: tzinfo | None = None) -> str:
    return local_time(ts_ms, zone).date().isoformat()


def parse_day(text: str) -> date | None:
    """A date, `today`, `yesterday`, or the day that lies `7d` or `2w` back."""
    text = text.strip().lower()
    if back := _DAYS_BACK.fullmatch({"today": "0d", "yesterday": "1d"}.get(text, text)):
        return date.today() - timedelta(days=int(back[1]) * (7 if back[2] == "w" else 1))
    try:
        return date.fromisoformat(text.upper())
    except ValueError:
        return None


def parse_bound(text: str, *, end: bool) -> int:
    """The first or last millisecond that a day or a time covers. With no zone it is local."""
    if day := parse_day(text):
        # A day ends where the next begins, which is not always 24 hours on.
        is_followed = end and day < date.max
        return _local_ms(datetime.combine(day + timedelta(days=is_followed), datetime.min.time())) - is_followed
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise BadInput(f"{text[:40]!r} is not a date. Write it like {DAY_FORMS}, or 2026-10-19T09:30.") from None
    return (to_ms(moment) if moment.tzinfo else _local_ms(moment)) + 999 * (end and not moment.microsecond)


def _local_ms(moment: datetime) -> int:
    # The system cannot place the calendar's first and last days, and no session is near them.
    return round(moment.timestamp() * 1000) if EPOCH.year <= moment.year < date.max.year else to_ms(moment)
