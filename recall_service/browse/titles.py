"""What sessions are called in listings."""

from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.messages import read_messages
from recall_service.store.filters import literal
from recall_service.store.memory import Memory
from recall_service.store.schema import TITLE
from recall_service.store.sessions import TITLE_CHARS, telling_line
from recall_service.text import one_line

OPENING_CHARS = 200


class Title(NamedTuple):
    title: str
    """The session's own, or else a line of its first request."""
    opening: str
    """The start of its first request."""


UNTITLED = Title("", "")


def read_titles(memory: Memory, session_ids: Collection[str]) -> dict[str, Title]:
    firsts = read_messages(memory, session_ids, _firsts).to_pylist()
    texts = {(row["session_id"], row["block_type"]): row["text"] for row in firsts}

    def title(session_id: str) -> Title:
        own, request = texts.get((session_id, TITLE), ""), texts.get((session_id, "text"), "")
        return Title(one_line(own, TITLE_CHARS) or telling_line(request), one_line(request, OPENING_CHARS))

    return {session_id: title(session_id) for session_id, _ in texts}


def own_title(memory: Memory, session_id: str) -> str:
    """For a reply that quotes the session, where a line of its first request would only be a repeat."""
    titles = memory.heads(["text"], f"session_id = {literal(session_id)} AND block_type = '{TITLE}'")["text"]
    return one_line("".join(titles[:1].to_pylist()), TITLE_CHARS)


def _firsts(messages: pa.Table) -> pa.Table:
    """Each session's title and first request."""
    asks = messages.filter(pc.or_(pc.equal(messages["role"], "user"), pc.equal(messages["block_type"], TITLE)))
    grouped = asks.sort_by("bare").group_by(["session_id", "block_type"], use_threads=False)
    return grouped.aggregate([("chunk_id", "first")]).rename_columns({"chunk_id_first": "chunk_id"})
