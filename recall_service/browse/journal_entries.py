"""What one session was asked on one day, how it ended and which files it changed."""

from collections import defaultdict
from datetime import datetime, timedelta, tzinfo
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.messages import read_messages
from recall_service.browse.replies import Call, get_call
from recall_service.browse.titles import UNTITLED, read_titles
from recall_service.store.derived.queries import WITH_SUBAGENTS
from recall_service.store.derived.update import derived_tables
from recall_service.store.memory import Memory
from recall_service.text import one_line
from recall_service.times import local_time

ASK_CHARS = 280
ENDING_CHARS = 400
SHOWN_ASKS = 3
SHOWN_FILES = 12


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """One session's work on one project in one day."""

    day: str
    project: str
    session_id: str
    title: str
    agent: str
    host: str
    author: str | None
    started: str
    ended: str
    prompts: int
    asked: list[str]
    ending: str
    files: list[str]
    files_left: int
    get: Call


def day_span(day: str, zone: tzinfo | None) -> tuple[int, int]:
    """Its first millisecond, and the next day's."""
    start = datetime.fromisoformat(day).replace(tzinfo=zone)
    return int(start.timestamp()) * 1000, int((start + timedelta(days=1)).timestamp()) * 1000


def read_entries(memory: Memory, rows: list[dict[str, Any]], zone: tzinfo | None) -> list[Entry]:
    ids = {row["session_id"] for row in rows}
    said: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    for message in read_messages(memory, ids, lambda messages: _told(messages, rows)).to_pylist():
        said[message["entry"], message["role"]].append(message["text"])
    titles = read_titles(memory, ids)

    def entry(number: int, row: dict[str, Any], files: list[str]) -> Entry:
        return Entry(
            **{name: row[name] for name in ("day", "project", "session_id", "agent", "host", "author", "prompts")},
            title=titles.get(row["session_id"], UNTITLED).title,
            started=local_time(row["first_ms"], zone).isoformat(timespec="minutes"),
            ended=local_time(row["last_ms"], zone).isoformat(timespec="minutes"),
            asked=[one_line(ask, ASK_CHARS) for ask in said[number, "user"]],
            ending=one_line("".join(said[number, "assistant"]), ENDING_CHARS),
            files=files[:SHOWN_FILES],
            files_left=len(files[SHOWN_FILES:]),
            get=get_call(row["session_id"], row["first_seq"], row["last_seq"]),
        )

    return [entry(number, rows[number], files) for number, files in enumerate(_edited(memory, rows, zone))]


def _told(messages: pa.Table, rows: list[dict[str, Any]]) -> pa.Table:
    """The asks and the last reply of each entry, with its number."""
    messages = messages.filter(pc.and_not(pc.equal(messages["block_type"], "text"), messages["bare"]))
    ts_ms, chars = messages["ts_ms"].to_numpy(), messages["block_chars"].to_numpy()
    is_ask, is_reply = (pc.equal(messages["role"], role).to_numpy() for role in ("user", "assistant"))
    places, entries = list[int](), list[int]()
    for number, row in enumerate(rows):
        own = pc.and_(*(pc.equal(messages[name], row[name]) for name in ("session_id", "project"))).to_numpy()
        own = own & (ts_ms >= row["first_ms"]) & (ts_ms <= row["last_ms"])
        asks = np.flatnonzero(own & is_ask)
        # The first ask sets the task. Of the later ones, the longest say more than "yes" and "go on".
        telling = sorted(asks[1:], key=lambda at: -chars[at])[: SHOWN_ASKS - 1]
        places += [*asks[:1], *sorted(telling), *np.flatnonzero(own & is_reply)[-1:]]
        entries += [number] * (len(places) - len(entries))
    return messages.take(pa.array(places, pa.int64())).append_column("entry", pa.array(entries, pa.int64()))


def _edited(memory: Memory, rows: list[dict[str, Any]], zone: tzinfo | None) -> list[list[str]]:
    """Each entry's files, its subagents' after its own."""
    query = f"""SELECT path FROM edits WHERE {WITH_SUBAGENTS} AND applied AND project = :project
        AND ts_ms >= :start AND ts_ms < :end GROUP BY path ORDER BY min(session_id != :id), min(rowid)"""
    files = []
    with derived_tables(memory) as tables:
        for row in rows:
            start, end = day_span(row["day"], zone)
            values = {"id": row["session_id"], "project": row["project"], "start": start, "end": end}
            files.append([path for (path,) in tables.execute(query, values)])
    return files
