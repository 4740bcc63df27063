"""Text that its author fenced with `<private>` tags, which is never stored."""

import re

_TAG = re.compile(r"<(\\*/)?private>", re.IGNORECASE)
_QUOTES = ("`", '"', "'")


def drop_private(text: str, *, closed_only: bool = False) -> str:
    """The text less every private section. Sections nest, and one that is never closed runs to the end.

    An opening tag that is never closed and is quoted alone, as in "wrap it in `<private>`", is a mention and stays.
    With `closed_only`, so does any other.
    """
    unclosed: list[re.Match[str]] = []
    sections: list[tuple[int, int]] = []
    for tag in _TAG.finditer(text):
        if not tag[1]:
            unclosed.append(tag)
        elif unclosed:
            sections.append((unclosed.pop().start(), tag.end()))
    sections += [(tag.start(), len(text)) for tag in unclosed if not (closed_only or _is_quoted(tag))]
    kept, resume = [], 0
    for start, stop in sorted(sections):
        kept.append(text[resume:start])
        resume = max(resume, stop)
    return "".join([*kept, text[resume:]])


def _is_quoted(tag: re.Match[str]) -> bool:
    before = tag.string[tag.start() - 1 : tag.start()]
    return before in _QUOTES and tag.string.startswith((before, "\\" + before), tag.end())
