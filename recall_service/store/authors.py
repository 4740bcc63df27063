"""Whose a block is. An author is a label that prevents accidents: write access to a remote is the real boundary."""

import pyarrow.compute as pc

from recall_service.store.filters import literal
from recall_service.store.memory import Memory


def is_own(author: str | None) -> pc.Expression:
    """`filters.own`, for a table."""
    unsigned = pc.field("author").is_null()
    return unsigned if author is None else pc.coalesce(pc.field("author") == author, unsigned)


def author_of(memory: Memory, session_id: str) -> str | None:
    signed = memory.select(["author"], f"session_id = {literal(session_id)} AND author IS NOT NULL", limit=1)
    return next(iter(signed["author"].to_pylist()), None)
