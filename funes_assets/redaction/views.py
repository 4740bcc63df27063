"""Copies of a text in which the scanner can see tokens that their surroundings hide. Offsets stay the same."""

import re
from collections.abc import Iterator

import numpy as np

# Some catalogue rules take time that grows with the square of their input, so no input is long.
WINDOW_BYTES = 64 * 1024
OVERLAP_BYTES = 16 * 1024

_BETWEEN_TOKENS = re.compile(rb"[^\w+/=.\x80-\xff-]")
# One pattern to a first byte, since Python finds a literal prefix many times faster than an alternation.
_ESCAPES = (
    re.compile(rb"\x1b\[[0-9;]{0,20}[mK]"),
    re.compile(rb"\\(?:u001b|x1b|033|e)\[[0-9;]{0,20}[mK]|\\u00[0-9a-fA-F]{2}"),
    re.compile(rb"%(?:20|22|26|3D|0A)"),
)
_BRACKETS = bytes.maketrans(b"\\&)]}<>*|,", b" " * 10)
_ENDS_A_SENTENCE = np.isin(np.arange(256), list(b" \t\r\n\"'`"))
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b"nrt")] = list(b"\n \t")


def windows(text: bytes) -> Iterator[tuple[int, bytes]]:
    """Overlapping parts with their offsets. None is cut inside a token or a run of base 64."""
    start = 0
    while len(text) - start > WINDOW_BYTES + OVERLAP_BYTES:
        following = _next_cut(text, start + WINDOW_BYTES)
        yield start, text[start : _next_cut(text, following + OVERLAP_BYTES)]
        start = following
    yield start, text[start:]


def _next_cut(text: bytes, position: int) -> int:
    cut = _BETWEEN_TOKENS.search(text, position)
    return cut.start() if cut else len(text)


def unescaped(text: bytes) -> bytes:
    """The text with escapes, colour codes, brackets and full stops turned to white space.

    Most catalogue rules want a word boundary before a token and white space or a quote after it.
    """
    for escape in _ESCAPES:
        text = escape.sub(lambda found: b" " * len(found[0]), text)
    view = np.frombuffer(bytearray(text.translate(_BRACKETS) + b" "), np.uint8)
    original = np.frombuffer(text, np.uint8)
    after_backslash = np.flatnonzero(original[:-1] == ord("\\")) + 1
    replacements = _ESCAPED[original[after_backslash]]
    view[after_backslash[replacements > 0]] = replacements[replacements > 0]
    stops = np.flatnonzero((original == ord(".")) | (original == ord("?")) | (original == ord("!")))
    view[stops[_ENDS_A_SENTENCE[view[stops + 1]]]] = ord(" ")
    return view[:-1].tobytes()
