"""Text that its author fenced with `<private>` tags, which is never stored."""

import re

_TAG = re.compile(r"<(\\*/)?private>", re.IGNORECASE)
_QUOTES = ("`", '"', "'")


def drop_private(text: str) -> str:
    """The text less every private section. Sections nest, and one that is never closed runs to the end.

    An opening tag that is quoted on its own, as in "wrap it in `<private>`", and never closed is a mention, and stays.
    """
    tags = list(_TAG.finditer(text))
    if not tags:
        return text
    last_close = max((tag.start() for tag in tags if tag[1]), default=-1)
    kept, resume, depth = [], 0, 0
    for tag in tags:
        if tag[1]:
            if depth:
                depth, resume = depth - 1, tag.end()
        elif tag.start() < last_close or not _is_quoted(tag):
            if not depth:
                kept.append(text[resume : tag.start()])
            depth += 1
    return "".join(kept) + ("" if depth else text[resume:])


def _is_quoted(tag: re.Match[str]) -> bool:
    before = tag.string[tag.start() - 1 : tag.start()]
    return before in _QUOTES and tag.string.startswith((before, "\\" + before), tag.end())
