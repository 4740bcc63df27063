"""Whose a block is. An author is a label that prevents accidents: write access to a remote is the real boundary."""

import pyarrow.compute as pc

from recall_service.store.filters import literal
from recall_service.store.memory import Memory
from recall_service.store.tombstones import Tombstone


def is_own(author: str | None) -> pc.Expression:
    """`filters.own`, for a table."""
    unsigned = pc.field("author").is_null()
    return unsigned if author is None else pc.coalesce(pc.field("author") == author, unsigned)


def author_of(memory: Memory, session_id: str) -> str | None:
    signed = memory.select(["author"], f"session_id = {literal(session_id)} AND author IS NOT NULL", limit=1)
    return next(iter(signed["author"].to_pylist()), None)


def meant_by(tombstone: Tombstone) -> pc.Expression:
    """The blocks of the authors that a forget was meant for. Format 1 knew of none."""
    return pc.scalar(True) if tombstone.everyone or tombstone.sessions is None else is_own(tombstone.author)
