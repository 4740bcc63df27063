"""The lines of a private key that is cut off, numbered, quoted or in a diff, found from one recognised spot in it."""

import re

# A 16,384-bit key with line numbers fits.
REACH_BYTES = 16_384
# The first gap may hold the headers of an encrypted key; the others, a line number or a file's name.
_LINES = re.compile(rb".{0,120}?([A-Za-z0-9+/=]{40,}(?:.{1,100}?[A-Za-z0-9+/=]{40,})*)", re.DOTALL)
_SHORT_LAST_LINE = re.compile(rb"(?:\s|\\[nr])+(?:[0-9]+(?:\t|\xe2\x86\x92|: ?))?[A-Za-z0-9+/=]{4,39}(?=[\r\n\"\\]|$)")


def key_body(text: bytes, start: int, stop: int, *, backwards: bool) -> tuple[int, int] | None:
    """The span of base-64 lines that begins at or near `text[start:stop]`, or that ends near it."""
    if backwards:
        lines = _LINES.match(text[max(0, start - REACH_BYTES) : start][::-1])
        return (start - lines.end(1), start) if lines and _is_mixed(lines[1]) else None
    lines = _LINES.match(text, start, stop + REACH_BYTES)
    if not lines or not _is_mixed(lines[1]):
        return None
    return lines.start(1), (_SHORT_LAST_LINE.match(text, lines.end()) or lines).end()


def _is_mixed(lines: bytes) -> bool:
    """Rulers, hashes and paths are made of the same characters, but not of so many different ones."""
    return len(set(lines[:200])) >= 24
