"""The many spellings of a time. One with no zone is taken as UTC, so that every host reads it alike."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from recall_service.times import EPOCH

# As seconds this is the year 5138, and as milliseconds 1973.
_LARGEST_SECONDS = 1e11
_NUMBER = re.compile(r"\d{9,19}(\.\d+)?")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)")
_UTC_NAME = re.compile(r"\s*(Z|UTC|GMT)$")


def parse_time(value: object) -> datetime | None:
    """ISO 8601, RFC 2822, or seconds to nanoseconds since 1970. None for anything else."""
    try:  # Every record comes here, and `suppress` would double the cost.
        if isinstance(value, str):
            value = float(value) if _NUMBER.fullmatch(value) else _spelled(value)
        if isinstance(value, datetime):
            moment = value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
            return moment if moment >= EPOCH else None
        if isinstance(value, int | float) and 1 < value < _LARGEST_SECONDS * 1e9:
            while value >= _LARGEST_SECONDS:
                value /= 1000
            return datetime.fromtimestamp(value, UTC)
    except (ValueError, OverflowError, OSError):
        pass
    return None


def _spelled(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    with suppress(ValueError):
        return datetime.fromisoformat(_UTC_NAME.sub("", _YEAR_FIRST.sub(r"\1-\2-\3", text.strip().upper())))
    return parsedate_to_datetime(text)
