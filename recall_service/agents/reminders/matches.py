"""What was said in the project on a prompt's subject, by meaning and by words. Each takes one search."""

import re
from typing import NamedTuple

import pyarrow as pa

from recall_service.agents.reminders.subjects import Subject
from recall_service.search.recall import Recaller
from recall_service.store.memory import Memory
from recall_service.store.schema import NOTE

MIN_PROMPT_CHARS = 80
MIN_CHARS = 30
RULE = re.compile(
    r"\b(?:always|never(?! mind)|(?:do not|don['’]t)(?! (?:know|mind|care|worry|see|think|understand))|must|instead of"
    r"|from now on|i prefer|we use)\b"
)
_COLUMNS = ("chunk_id", "session_id", "seq", "ts_ms", "role", "block_chars", "project", "parent_session_id", "subagent")


class Match(NamedTuple):
    """A turn, by its best chunk."""

    strength: float
    chunk_id: int
    session_id: str
    seq: int
    ts_ms: int
    role: str
    block_chars: int
    project: str
    parent_session_id: str | None
    subagent: bool | None

    @property
    def turn(self) -> tuple[str, int]:
        return self.session_id, self.seq

    @property
    def family(self) -> str:
        """A session and its subagents did one piece of work."""
        return (self.parent_session_id if self.subagent else None) or self.session_id

    def is_own(self, subject: Subject) -> bool:
        """A fork has its parent's turns before it, and a session has had its subagents' reports."""
        return self.family == subject.session or self.session_id in (subject.session, subject.so_far.forked_from)

    @property
    def tells(self) -> bool:
        """One short prompt is very close to another, and helps nobody unless it is the person's rule."""
        return self.role == NOTE or self.block_chars >= (MIN_PROMPT_CHARS if self.role == "user" else MIN_CHARS)


def by_meaning(recaller: Recaller, subject: Subject) -> list[Match]:
    """The closest first, each with its cosine."""
    windows = recaller.nearest(subject.query, subject.filters.where()).windows
    return _matches(recaller.memory, subject, windows, [1 - distance for distance in windows["_distance"].to_pylist()])


def by_words(recaller: Recaller, subject: Subject) -> list[Match]:
    """The best first, each with its BM25 score."""
    found = recaller.worded_alike(subject.query, subject.filters.where())
    return _matches(recaller.memory, subject, found, found["_score"].to_pylist())


def _matches(memory: Memory, subject: Subject, found: pa.Table, strengths: list[float]) -> list[Match]:
    best_last = zip(found["chunk_id"].to_pylist()[::-1], strengths[::-1], strict=True)
    by_chunk, turns = dict(best_last), dict[tuple[str, int], Match]()
    rows = zip(*memory.having("chunk_id", by_chunk, _COLUMNS).to_pydict().values(), strict=True)
    matches = sorted((Match(by_chunk[row[0]], *row) for row in rows), key=lambda one: one[:2], reverse=True)
    rules = set() if subject.is_terse else _short_rules(memory, matches)
    for match in matches:
        # No chore is close to a prompt that names a subject.
        may_help = match.tells or (match.block_chars >= MIN_CHARS and not subject.is_terse) or match.chunk_id in rules
        is_task = match.subagent and match.role == "user"  # An agent wrote it, and it would pass for the person's.
        # A filter for `shop` lets `acme/shop` through.
        if may_help and not is_task and match.project == subject.filters.project:
            turns.setdefault(match.turn, match)
    return list(turns.values())


def _short_rules(memory: Memory, matches: list[Match]) -> set[int]:
    """The chunks of prompts like "Never deploy on Fridays", which by their length alone would pass for chores."""
    if not (short := [one.chunk_id for one in matches if one.role == "user" and one.block_chars < MIN_CHARS]):
        return set()
    rows = memory.having("chunk_id", short, ["chunk_id", "text"]).to_pylist()
    return {row["chunk_id"] for row in rows if RULE.search(row["text"].lower())}
