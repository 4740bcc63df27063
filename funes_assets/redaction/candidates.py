"""The few runs of characters that are worth judging, picked from many texts at once without a loop in Python."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from funes_assets.redaction.context import AFTER_BYTES, BEFORE_BYTES
from funes_assets.redaction.names import FOREIGN_PASSWORDS, FOREIGN_SECRETS
from funes_assets.redaction.packs import Pack, packable

Places = NDArray[np.int64]

_MIN_RUN_BYTES = 7
# The arrays for this much text fit in a core's cache.
_CACHED_BYTES = 128 * 1024
_SWITCH = r"(?:[a-z][A-Z]{2}|[A-Z][a-z][A-Z]|[A-Za-z][0-9]+[A-Za-z])"
_UNUSUAL = "|".join(
    (
        r"[0-9][A-Za-z].*[0-9]|[A-Za-z][0-9][A-Za-z]|[A-Za-z]{2}[_!@#$%^&*-]?[0-9]{2}",
        r"[!@#$%^&*].*[0-9]|[0-9].*[!@#$%^&*]",
        f"{_SWITCH}.*{_SWITCH}",
    )
)
# Short hashes, dates, and names with a term such as `V2` or `float64` in them.
_ORDINARY = (
    r"^[+*-]*(?:[0-9a-f]{7,15}|[0-9T-]+Z?|[a-z]+(?:32|64)|[A-Za-z_*&-]*(?:(?:[vVE]|oauth)[0-9]|(?:int|base|arm|amd)64"
    r"|sha256)[A-Z_-][A-Za-z_-]{0,3}[a-z]{4}[A-Za-z_-]*)[*-]*$"
)
# These can be a credential, or encode one, without a word said about them. A plain hash or UUID cannot.
_SELF_EVIDENT = r"[A-Za-z0-9+]{16}|[\w+-]{24}|[A-Z][a-z]{2,}[0-9]{2,6}[!@#$]+$"
_PLAIN_DIGEST = r"^[+-]*(?:[a-zA-Z]+-)*[0-9a-fA-FT-]+$"
# Each block brings a turn's id and a call's as texts of their own, which would be most of all the runs.
_AGENTS_ID = (
    r"^(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?:[@:][0-9.]{1,20})?"
    r"|(?:call|toolu|msg)_[A-Za-z0-9]{20,30}(?:\|fc_[0-9a-f]{1,60})?)$"
)
_ID_MAX_BYTES = 100
# Any other run needs one of these nearby: the start of a word that `context` takes for evidence, a flag or an account.
_CUE = (
    r"(?i:pass(?:[^eia]|e\b)|pw|ps[kw]|secr|secure|token|key|cred|auth(?:[^o]|ori[sz])|bearer|cookie|mnemonic|jwt|otp"
    r"|hmac|pepper|\bpat\b|_pat\b|\bpin\b|sessid|sessionid=|\bsig\b|sign(?:ature|ing)|encryption|salt|seed"
    r"|licen[cs]e|dsn|hook|rpc|infura|alchemy|quiknode|ping\.|invite|reset[/?-]|private\W{1,4}\w{16}|accounts"
    r"|(?:recovery|backup|access).code|vault|sensitive|opaque|log.?[io]n|logged|sign(?:ed)?.?in|sudo|ssh |wi-?fi|admin"
    r"|root[ :/]|unlock|connect|mysqli|client ?[(=]|appid=|community|user \w+ (?-i:[A-Z])"
    rf"|{FOREIGN_PASSWORDS}|{FOREIGN_SECRETS})"
    r"""| /p:| -[pPwaAkKNXuU][ =]?["']?[\w.:%,-]*[A-Z0-9]|\w@\w+\.\w+ ?[/:,]|[:/]\w{8,}[!#]?@"""
)


class Run(NamedTuple):
    number: int
    """The position of its text in the pack."""
    start: int
    stop: int


def candidates(pack: Pack) -> list[Run]:
    parts = [(pack.starts[part[0]] - 1, pack.stops[part[-1]] + 2) for part in packable(pack.stops, _CACHED_BYTES)]
    first, last = np.hstack([_restless_runs(pack.text[start:stop]) + start for start, stop in parts])
    text_starts, text_stops = np.array(pack.starts), np.array(pack.stops)
    is_id = text_stops - text_starts <= _ID_MAX_BYTES
    is_id[is_id] = _matches(_slices(pack.text, text_starts[is_id], text_stops[is_id]), _AGENTS_ID)
    in_text = ~is_id[np.searchsorted(text_stops, first)]
    first, last = first[in_text], last[in_text]
    runs = _slices(pack.text, first, last)
    unusual = _matches(runs, _UNUSUAL) & ~_matches(runs, _ORDINARY)
    first, last = first[unusual], last[unusual]
    runs = _slices(pack.text, first, last)
    numbers = np.searchsorted(text_stops, first)
    starts, stops = text_starts[numbers], text_stops[numbers]
    kept = _matches(runs, _SELF_EVIDENT) & ~_matches(runs, _PLAIN_DIGEST)
    low, high = np.maximum(first - BEFORE_BYTES, starts), np.minimum(last + AFTER_BYTES, stops)
    kept[~kept] = _matches(_slices(pack.text, low[~kept], high[~kept]), _CUE)
    return [Run(*run) for run in np.stack([numbers, first - starts, last - starts], axis=1)[kept].tolist()]


def _restless_runs(pack: bytes) -> Places:
    """Runs in which a digit touches a letter or a symbol, or the case changes more often than in a name.

    The first row has their starts and the second their stops. The text must begin and end outside a run.
    """
    text = np.frombuffer(pack, np.uint8)
    digit, upper, lower = text - 48 < 10, text - 65 < 26, text - 97 < 26
    inside = digit | upper | lower | (text - ord("#") < 4)
    for symbol in b"_-+!@^*":
        inside |= text == symbol
    restless = (digit[1:-1] ^ digit[:-2]) & inside[1:-1] & inside[:-2]
    restless |= upper[2:] & ((upper[:-2] & lower[1:-1]) | (lower[:-2] & upper[1:-1]))
    # True where seven bytes of a run begin, which leaves out most words before any position is listed.
    long = inside
    for step in (1, 2, 3):
        long = long[:-step] & long[step:]
    edges = np.flatnonzero(long[1:] != long[:-1]) + 1
    first, last = edges[::2], edges[1::2] + _MIN_RUN_BYTES - 1
    places = np.flatnonzero(restless) + 1
    runs = np.searchsorted(first, places, "right") - 1
    chosen = np.zeros(len(first), np.bool_)
    places, runs = places[runs >= 0], runs[runs >= 0]
    chosen[runs[places < last[runs]]] = True
    return np.stack([first[chosen], last[chosen]])


def _slices(pack: bytes, starts: Places, stops: Places) -> pa.Array:
    # Built from buffers and read back from one, since Arrow's conversions import pandas, which takes longer than this.
    data = b"".join([pack[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)])
    offsets = np.concatenate([[0], np.cumsum(stops - starts)])
    return pa.Array.from_buffers(pa.large_binary(), len(starts), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def _matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Arrow's RE2 takes linear time. It reads binary as Latin-1, so the pattern's UTF-8 matches byte for byte."""
    if not len(texts):
        return np.zeros(0, np.bool_)  # Each call compiles its pattern, which costs more than a short text does.
    _, bits = pc.match_substring_regex(texts, pattern).buffers()
    return np.unpackbits(np.frombuffer(bits, np.uint8), count=len(texts), bitorder="little").view(np.bool_)
