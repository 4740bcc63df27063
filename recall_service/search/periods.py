"""A time that a query names, such as `in March` or `on 2026-10-19`, and how near a passage was written to it."""

import re
from collections.abc import Sequence

import numpy as np

from recall_service.search.candidates import Scores

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_ISO = re.compile(r"\b(?P<year>\d{4})-(?P<month>0[1-9]|1[0-2])(?:-(?P<day>\d\d))?\b", re.ASCII)
# `may` and `march` are also verbs, so a month needs a day or a preposition before it.
_SPELT = re.compile(
    rf"\b(?:(?P<day>\d\d?)(?:st|nd|rd|th)?,?|in|on|of|last|early|late|mid|during|around|before|after|since) "
    rf"(?P<month>{'|'.join(_MONTHS)})\b(?: (?P<day_after>\d\d?)(?:st|nd|rd|th)?\b)?,? ?(?P<year>\d{{4}})?",
    re.IGNORECASE | re.ASCII,
)
# People speak of a thing for some days after it happened, and less often before.
FADE_AFTER_DAYS, FADE_BEFORE_DAYS = 7, 2.5


def nearness_to_named_time(query: str, ts_ms: Sequence[int]) -> Scores:
    """1 inside the period, fading outside it, and 0 throughout if none is named. With no year, any year will do."""
    if not (found := _ISO.search(query) or _SPELT.search(query)):
        return np.zeros(len(ts_ms))
    named = found.groupdict()
    days = np.array(ts_ms, "datetime64[ms]").astype("datetime64[D]")
    years = np.array([named["year"]], "datetime64[Y]") if named["year"] else days.astype("datetime64[Y]")
    month = int(named["month"]) - 1 if named["month"].isdigit() else _MONTHS.index(named["month"].casefold())
    day = int(named["day"] or named.get("day_after") or 0)
    first = (years.astype("datetime64[M]") + month).astype("datetime64[D]") + max(day - 1, 0)
    since_first = (days - first).astype(np.int64)
    outside = np.maximum(-since_first / FADE_BEFORE_DAYS, (since_first - (1 if day else 31)) / FADE_AFTER_DAYS)
    nearness: Scores = np.exp(-np.maximum(outside, 0))
    return nearness
