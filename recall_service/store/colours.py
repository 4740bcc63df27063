"""The codes by which a program colours its output in a terminal. They are stored, and are no part of what one reads."""

import re

COLOUR_CODE = r"\x1b\[[0-9;:?]*[A-Za-z]"
_COLOUR_CODES = re.compile(COLOUR_CODE)


def without_colours(text: str) -> str:
    return _COLOUR_CODES.sub("", text)
