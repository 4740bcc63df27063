"""Text that its author fenced with `<private>` tags, which is never stored."""

import re

_TAG = re.compile(r"<(\\*/)?private>", re.IGNORECASE)
_QUOTES = ("`", '"', "'")
_CLAUSE_END = re.compile(r"(?:[;,.)]+| &&| \|\|?)(?:\s|$)")


def drop_private(text: str, *, closed_only: bool = False) -> str:
    """The text less every private section. Sections nest, and one that is never closed runs to the end.

    An opening tag that is never closed is a mention, and stays, when it is quoted alone, as in "wrap it in
    `<private>`", or ends a clause or a command. With `closed_only`, so does any other.
    """
    kept, resume = [], 0
    for start, stop in _sections(text, closed_only):
        kept.append(text[resume:start])
        resume = stop
    return "".join([*kept, text[resume:]])


def private_sections(text: str, *, closed_only: bool = False) -> list[str]:
    """What `drop_private` leaves out, less the tags."""
    return [_TAG.sub(" ", text[start:stop]) for start, stop in _sections(text, closed_only)]


def _sections(text: str, closed_only: bool) -> list[tuple[int, int]]:
    if "<" not in text:
        return []
    unclosed: list[re.Match[str]] = []
    sections: list[tuple[int, int]] = []
    for tag in _TAG.finditer(text):
        if not tag[1]:
            unclosed.append(tag)
        elif unclosed:
            sections.append((unclosed.pop().start(), tag.end()))
    sections += [(tag.start(), len(text)) for tag in unclosed if not (closed_only or _is_mention(tag))]
    outermost: list[tuple[int, int]] = []
    for section in sorted(sections):
        if not outermost or section[0] >= outermost[-1][1]:
            outermost.append(section)
    return outermost


def _is_mention(tag: re.Match[str]) -> bool:
    before = tag.string[tag.start() - 1 : tag.start()]
    is_quoted = before in _QUOTES and tag.string.startswith((before, "\\" + before), tag.end())
    return is_quoted or bool(_CLAUSE_END.match(tag.string, tag.end()))
