"""What stands around a session's rows: what it is, its outline, and the work that it did."""

from pathlib import Path
from typing import Literal

import msgspec
import pyarrow.compute as pc

from recall_service.browse.catalog import by_session, read_catalog, resolve_session
from recall_service.browse.get import place
from recall_service.browse.replies import Quoted, SessionId
from recall_service.browse.sessions import Session, as_session
from recall_service.browse.titles import UNTITLED, read_titles
from recall_service.server.page.layout import read_layout
from recall_service.store.colours import without_colours
from recall_service.store.derived.update import derived_tables
from recall_service.store.filters import literal
from recall_service.store.memory import Memory
from recall_service.store.sessions import PROMPTS, telling_line
from recall_service.work.handoff import Handoff, HandoffRequest, write_handoff
from recall_service.work.resume import Resumption, plan_resumption


class SessionRequest(msgspec.Struct, frozen=True, kw_only=True):
    session_id: SessionId


class Landmark(msgspec.Struct, frozen=True):
    kind: Literal["prompt", "commit", "subagent"]
    seq: int
    text: str
    at: str | None = None


class About(Quoted, frozen=True, kw_only=True):
    session: Session
    has_parent: bool
    """Whether the memory holds it."""
    outline: list[Landmark]
    end: Landmark
    unplaced: list[tuple[str, str]]
    """Ids and titles of the subagents whose call is not known."""


class Work(Quoted, frozen=True, kw_only=True):
    handoff: Handoff
    commits: list[Landmark]


def describe_session(memory: Memory, request: SessionRequest) -> About:
    """It needs no derived table, so a session opens at once while those are being rebuilt."""
    session_id = resolve_session(memory, request.session_id)
    layout, session = read_layout(memory, session_id), f"session_id = {literal(session_id)}"
    catalog = read_catalog(memory)
    [row] = by_session(catalog.activity.filter(pc.field("session_id") == session_id)).to_pylist()
    titles = read_titles(memory, [session_id, *(child.session_id for child in layout.subagents)])
    outline = [
        Landmark("prompt", head["seq"], telling_line(without_colours(head["text"])), place(head["block_id"], 0))
        for head in memory.heads(["block_id", "seq", "text"], f"{session} AND {PROMPTS}").to_pylist()
    ]
    unplaced = []
    for child in layout.subagents:
        title = titles.get(child.session_id, UNTITLED).title
        if child.call_id:
            at = place(child.call_id, 0)
            outline.append(Landmark("subagent", layout.rows[layout.positions[at]][0].head["seq"], title, at))
        else:
            unplaced.append((child.session_id, title))
    last = layout.rows[-1][0]
    return About(
        session=as_session(row, titles),
        has_parent=pc.index(catalog.sessions["session_id"], row["parent_session_id"] or "").as_py() >= 0,
        outline=outline,
        end=Landmark("prompt", last.head["seq"], "", last.key),
        unplaced=unplaced,
    )


def session_work(memory: Memory, request: SessionRequest) -> Work:
    handoff = write_handoff(memory, HandoffRequest(session_id=request.session_id))
    with derived_tables(memory) as tables:
        query = "SELECT seq, substr(sha, 1, 7) || ' ' || subject FROM commits WHERE session_id = ?"
        commits = [Landmark("commit", seq, text) for seq, text in tables.execute(query, (handoff.session_id,))]
    return Work(handoff=handoff, commits=commits)


def resume_command(memory: Memory, request: SessionRequest) -> Resumption:
    return plan_resumption(memory, request.session_id, None, Path())
