"""What the search screen shows around its hits: whose they are, their Markdown, and the fix for an error."""

import time
from typing import Annotated

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.catalog import read_catalog
from recall_service.browse.replies import Name, Quoted
from recall_service.browse.sessions import Session, as_session
from recall_service.browse.titles import read_titles
from recall_service.server.page.trees import Tree, inline
from recall_service.store.memory import Memory
from recall_service.work.fix import Fixes, FixRequest, find_fixes

DERIVING_S = 0.5
"""How long a search waits for the derived tables to catch up."""


class HeadingsRequest(msgspec.Struct, frozen=True, kw_only=True):
    ids: Annotated[str, msgspec.Meta(min_length=1)]
    """Sessions' ids, one to a line."""


class Headings(Quoted, frozen=True, kw_only=True):
    sessions: dict[str, Session]
    """By id. Notes are left out."""


class ExcerptsRequest(msgspec.Struct, frozen=True, kw_only=True):
    texts: str = ""
    """With a form feed between them."""


class RemedyRequest(msgspec.Struct, frozen=True, kw_only=True):
    error: str
    project: Name | None = None


def read_headings(memory: Memory, request: HeadingsRequest) -> Headings:
    ids, sessions = request.ids.split("\n"), read_catalog(memory).sessions
    titles, rows = read_titles(memory, ids), sessions.filter(pc.is_in(sessions["session_id"], pa.array(ids)))
    return Headings(sessions={row["session_id"]: as_session(row, titles) for row in rows.to_pylist()})


def draw_excerpts(_: Memory, request: ExcerptsRequest) -> list[Tree]:
    return [inline(text) for text in request.texts.split("\f")]


def remedy_for(memory: Memory, request: RemedyRequest) -> Fixes | None:
    """Any query is tried as an error, so only a remedy for that very error is shown."""
    wanted = FixRequest(error=request.error, project=request.project, k=1)
    found = find_fixes(memory, wanted, deadline=time.monotonic() + DERIVING_S)
    return found if found.remedies and found.remedies[0].same else None
