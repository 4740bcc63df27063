"""The derived tables, and one session's rows in them."""

import re
import sqlite3
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from recall_service.store.derived.commits import Commit, find_commits, find_pull_requests
from recall_service.store.derived.edits import Edit, bare_line, line_hashes
from recall_service.store.derived.failures import find_failures, is_the_projects
from recall_service.store.derived.remedies import remedy_passages
from recall_service.store.derived.results import hides_failure
from recall_service.store.derived.signatures import signature
from recall_service.store.derived.standing import find_standing, from_the_goal
from recall_service.store.derived.steps import Block, Step, is_absolute, read_steps
from recall_service.store.derived.todos import find_todos, may_hold_todos
from recall_service.store.schema import TITLE
from recall_service.store.sessions import TITLE_CHARS, is_subagent, telling_line
from recall_service.text import one_line

VERSION = 5
"""Raised when the same blocks would give other rows. The tables are then derived afresh."""
EXCERPT_CHARS = 300
ASSENT_CHARS = 60
_ASSENT = re.compile(
    r"(?i)\W*(?:y|yes|yeah|yep|ok|okay|sure|go|continue|proceed|please do|let'?s do|do (?:it|th\w+)|\d+|retry|try again"
    r"|(?:please |can you |now )*(?:commit|push|(?:open|create) (?:a |the )?(?:pr|pull request)))\b"
)
FACTS = ("agent", "host", "parent_session_id", "subagent", "origin")
SCHEMA = """
CREATE TABLE fragments (name PRIMARY KEY);
CREATE TABLE holdings (fragment, session_id, digest, rows, last_ms);
CREATE INDEX holdings_of_fragment ON holdings (fragment);
CREATE TABLE stale (session_id PRIMARY KEY, digest, rows, last_ms);
CREATE TABLE sessions (
    session_id PRIMARY KEY, digest, agent, host, parent_session_id, subagent, origin, project, branch, cwd, title,
    last_seq, last_ms
);
CREATE INDEX sessions_by_time ON sessions (last_ms);
CREATE INDEX sessions_of_project ON sessions (project, last_ms);
CREATE INDEX sessions_of_parent ON sessions (parent_session_id);
CREATE TABLE standings (session_id, standing);
CREATE TABLE edits (
    session_id, seq, ts_ms, chunk_id, project, path, name, absolute, applied, sha, request_seq, request, reason,
    added, removed, ends
);
CREATE INDEX edits_of_name ON edits (name, applied, project, path, absolute);
CREATE TABLE commands (session_id, seq, ts_ms, text, failed);
CREATE TABLE commits (session_id, seq, ts_ms, project, sha, branch, subject, request_seq, request);
CREATE INDEX commits_by_sha ON commits (sha);
CREATE INDEX commits_of_branch ON commits (project, branch);
CREATE TABLE pull_requests (session_id, seq, ts_ms, project, number, url, branch, request_seq, request);
CREATE INDEX pull_requests_by_number ON pull_requests (number);
CREATE TABLE todos (session_id, seq, text, status, is_open);
CREATE TABLE failures (
    id INTEGER PRIMARY KEY, session_id, seq, ts_ms, project, outcome, lines, words, passages, is_the_projects
);
CREATE INDEX failures_by_words ON failures (words, ts_ms);
CREATE TABLE errors (id INTEGER PRIMARY KEY, words UNIQUE);
CREATE VIRTUAL TABLE error_words USING fts5(
    words, content=errors, content_rowid=id, tokenize="unicode61 remove_diacritics 0 tokenchars '_'"
);
CREATE VIRTUAL TABLE error_vocabulary USING fts5vocab(error_words, row);
CREATE TRIGGER failure_met AFTER INSERT ON failures BEGIN
    INSERT OR IGNORE INTO errors (words) VALUES (new.words);
END;
CREATE TRIGGER error_met AFTER INSERT ON errors BEGIN
    INSERT INTO error_words (rowid, words) VALUES (new.id, new.words);
END;
CREATE TRIGGER failure_gone AFTER DELETE ON failures
WHEN NOT EXISTS (SELECT 1 FROM failures WHERE words = old.words) BEGIN
    INSERT INTO error_words (error_words, rowid, words) SELECT 'delete', id, words FROM errors WHERE words = old.words;
    DELETE FROM errors WHERE words = old.words;
END;
"""
_OF_A_SESSION = ("standings", "edits", "commands", "commits", "pull_requests", "todos", "failures")
SCHEMA += "".join(f"CREATE INDEX {name}_of_session ON {name} (session_id);" for name in (*_OF_A_SESSION, "holdings"))
Rows = dict[str, list[tuple[object, ...]]]


class Part(NamedTuple):
    """A session's blocks in reading order: all of them, or a stretch of a huge one."""

    facts: dict[str, Any]
    blocks: list[Block]


def remove_session(database: sqlite3.Connection, session_id: str) -> None:
    for name in ("sessions", *_OF_A_SESSION):
        database.execute(f"DELETE FROM {name} WHERE session_id = ?", (session_id,))


def session_rows(digest: int, parts: Iterable[Part]) -> Iterator[Rows]:
    """One session's rows, a part at a time."""
    facts, title, last = dict.fromkeys(FACTS), "", None
    outline: list[Step] = []
    for part in parts:
        facts |= {name: value for name, value in part.facts.items() if value is not None}
        title = title or next((block.text for block in part.blocks if block.block_type == TITLE), "")
        if turns := [block for block in part.blocks if block.block_type != TITLE]:
            steps, last = read_steps(turns), turns[-1]
            yield _work(steps) | {"failures": [*_failures(steps)]}
            outline += map(_without_bulk, steps)
    if last:
        todos = [(todo.seq, todo.text[:EXCERPT_CHARS], todo.status, todo.is_open) for todo in find_todos(outline)]
        session = (digest, *_session(facts, title, outline, last))
        standing = (msgspec.json.encode(find_standing(outline)),)
        yield {"sessions": [session], "standings": [standing], "todos": [*todos]}


def add_rows(database: sqlite3.Connection, session_id: str, rows: Rows) -> None:
    for name, listed in rows.items():
        if listed:
            marks = ("NULL, ?" if name == "failures" else "?") + ", ?" * len(listed[0])
            database.executemany(f"INSERT INTO {name} VALUES ({marks})", ((session_id, *row) for row in listed))


def _without_bulk(step: Step) -> Step:
    if step.kind != "call":
        return step
    block = step.block if may_hold_todos(step) else step.block._replace(text="")
    return Step("call", block, output=step.output[:EXCERPT_CHARS], failed=step.failed, declined=step.declined)


def _failures(steps: Sequence[Step]) -> Iterator[tuple[object, ...]]:
    for failure in find_failures(steps):
        block = steps[failure.at].result or steps[failure.at].block
        words = "\n".join(" ".join(signature(line)) for line in failure.lines)
        passages = msgspec.json.encode(remedy_passages(steps, failure))
        met = (block.seq, block.ts_ms, block.project, failure.outcome, "\n".join(failure.lines))
        yield *met, words, passages, is_the_projects(steps[failure.at], failure.lines[0])


def _session(facts: Mapping[str, Any], title: str, steps: Sequence[Step], last: Block) -> tuple[object, ...]:
    requests = [steps[at].block.text for at in from_the_goal(steps)]
    title = one_line(title, TITLE_CHARS) or telling_line("".join(requests[:1]))
    known = {**facts, "subagent": is_subagent(facts["subagent"], facts["parent_session_id"], len(requests))}
    blocks = [*(step.block for step in steps), last]
    branch = next((block.branch for block in reversed(blocks) if block.branch), None)
    cwd = next((block.cwd for block in blocks if block.cwd), None)
    [(project, _)] = Counter(block.project for block in blocks).most_common(1)
    last_ms = max(block.ts_ms for block in blocks)
    return *(known[name] for name in FACTS), project, branch, cwd, title, last.seq, last_ms


def _work(steps: Sequence[Step]) -> Rows:
    commits, causes = list(find_commits(steps)), _causes(steps)
    rows: Rows = {"edits": [], "commands": [], "commits": [], "pull_requests": []}

    def place(at: int) -> tuple[int, int, str]:
        return steps[at].block.seq, steps[at].block.ts_ms, steps[at].block.project

    for at, step in enumerate(steps):
        block = step.block
        if step.command is not None and not step.declined:
            failed = hides_failure(step.programs, step.output) or step.failed
            rows["commands"].append((block.seq, block.ts_ms, one_line(step.command, EXCERPT_CHARS), failed))
        for edit in step.edits:
            absolute = edit.path if is_absolute(edit.path) else step.top and f"{step.top}/{edit.path}"
            file = (block.project, edit.path, edit.path.rpartition("/")[2], absolute)
            outcome = (step.applied, _committed_in(commits, at, edit.path), *causes[at])
            rows["edits"].append((block.seq, block.ts_ms, block.chunk_at(edit.offset), *file, *outcome, *_lines(edit)))
    for commit in commits:
        subject = commit.subject[:EXCERPT_CHARS]
        rows["commits"].append((*place(commit.at), commit.sha, commit.branch, subject, *causes[commit.at][:2]))
    for at, number, url, is_opened in find_pull_requests(steps):
        branch = next((commit.branch for commit in reversed(commits) if commit.at <= at), steps[at].block.branch)
        rows["pull_requests"].append((*place(at), number, url, branch if is_opened else None, *causes[at][:2]))
    return rows


def _lines(edit: Edit) -> tuple[bytes, bytes, str]:
    """Hashes of the lines added and removed, and as text the two that may be only part of a line."""
    ends = {bare_line(line[:EXCERPT_CHARS]): None for line in edit.added[:1] + edit.added[-1:] if edit.removed}
    added, removed = (array("I", line_hashes(lines)).tobytes() for lines in (edit.added, edit.removed))
    return added, removed, "\n".join(ends)


def _causes(steps: Sequence[Step]) -> list[tuple[int | None, str, str]]:
    """For each step, the turn and text of the request that led to it, and the reason that the agent last gave."""
    causes, seq, request, telling, reason = [], None, "", "", ""
    for step in steps:
        if step.kind == "request":
            seq, request, reason = step.block.seq, one_line(step.block.text, EXCERPT_CHARS), ""
            if not telling or len(request) > ASSENT_CHARS or not _ASSENT.match(request):
                telling = request
            else:  # "Yes, do it" or "commit this" says nothing alone.
                request = f"{one_line(telling, EXCERPT_CHARS - ASSENT_CHARS)} … {request}"
        elif step.kind == "reply":
            reason = one_line(step.block.text, EXCERPT_CHARS)
        causes.append((seq, request, reason))
    return causes


def _committed_in(commits: Sequence[Commit], at: int, path: str) -> str | None:
    return next((commit.sha for commit in commits if commit.at >= at and commit.covers(path)), None)
