"""Cutting a block into chunks that join back exactly, and a chunk into the windows that are embedded."""

from collections.abc import Iterator

WINDOW_CHARS = 400
# Best first, each with how much of it stays in the piece before the cut.
_BREAKS = (("\n#", 1), ("\n\n", 2), ("\n", 1), (". ", 2), ("。", 1), (" ", 1))


def spans(text: str, limit: int) -> Iterator[tuple[int, int]]:
    """Adjacent (start, end) pairs that cover the text, each at most `limit` long."""
    start = 0
    while (left := len(text) - start) > limit:
        # Leave enough for the last piece: a stub of a few words is found by nothing and tells nothing.
        end = _best_break(text, start + limit // 2, start + min(limit, left - limit // 5))
        yield start, end
        start = end
    yield start, len(text)


def windows(text: str) -> list[str]:
    """A small model blurs a long passage, so each part gets a vector of its own."""
    return [text[start:end] for start, end in spans(text, WINDOW_CHARS)]


def _best_break(text: str, earliest: int, latest: int) -> int:
    for mark, kept in _BREAKS:
        if (found := text.rfind(mark, earliest, latest)) >= 0:
            return found + kept
    return latest
