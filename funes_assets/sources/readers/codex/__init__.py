"""Codex: appended rollouts, which are later archived and compressed, and which forks begin by copying."""

from collections.abc import Iterator
from pathlib import Path

from funes_assets.sources import blocks as make
from funes_assets.sources.fields import Json, as_object, as_text, dig, digest
from funes_assets.sources.files import existing
from funes_assets.sources.jsonl import Lines, first_records, leading_records
from funes_assets.sources.model import Reader, Reading, Source, Turn
from funes_assets.sources.readers.codex import home
from funes_assets.sources.readers.codex.copies import Copies
from funes_assets.sources.readers.codex.items import ITEM_TYPES, is_item, is_record, item_blocks
from funes_assets.sources.readers.codex.messages import CLEANER
from funes_assets.sources.session import Session, each_turn, note_unknown, remember, timed_id
from funes_assets.sources.times import parse_time
from recall_service.agent_homes import config_dir

BOOKKEEPING = frozenset({"world_state", "token_usage_record", "retained_context", "inter_agent_communication_metadata"})
_CHORES = ("guardian", "guardian_review", "compact", "memory_consolidation")
_EDITORS_CACHES = (".cache", "Library/Caches", "AppData/Local")
_OPEN_OUTCOMES = 32


def places() -> list[Path]:
    """Xcode and JetBrains' editors give the Codex that they bundle a home of its own."""
    bundled = [Path.home() / "Library/Developer/Xcode/CodingAssistant/codex"]
    bundled += sorted(path for cache in _EDITORS_CACHES for path in Path.home().glob(f"{cache}/JetBrains/*/aia/codex"))
    return [root / folder for root in (config_dir("codex"), *existing(bundled)) for folder in home.FOLDERS]


def _is_early_header(record: Json) -> bool:
    return "type" not in record and {"id", "timestamp"} <= record.keys()


def recognises(path: Path) -> bool:
    return any(
        (is_record(record) and record["type"] in ("session_meta", "response_item"))
        or (_is_early_header(record) and "instructions" in record)
        for record in first_records(path)
    )


def began_in(source: Source) -> tuple[str | None, str | None]:
    header = next(leading_records(source.path), {})
    return _place(as_object(header.get("payload", header)))


def _place(meta: Json) -> tuple[str, str]:
    return as_text(meta.get("cwd")), as_text(dig(meta, "git", "repository_url"))


def read(source: Source, reading: Reading) -> Iterator[Turn]:
    rollout = _Rollout(source.path, reading)
    yield from each_turn(rollout.lines, rollout.turn, reading)
    rollout.session.title(home.given_name(source.path, rollout.session.session_id))


class _Rollout:
    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.reading, self.early = path, reading, False
        # An enveloped file nests bare items in its `compacted` records, so only an early one may salvage them.
        self.lines = Lines(path, reading, lambda r: is_record(r) or (self.early and is_item(r)), resume=True)
        self.state = self.lines.state
        name = home.NAME.fullmatch(path.name)
        self.rollout_id = (name["page"] or name["thread"]) if name else ""
        self.is_page = bool(name and name["page"])
        thread = name["thread"] if name else path.stem
        self.session = Session("codex", thread, path, state=self.state, reading=reading, clean=CLEANER)
        self.copies = Copies(self.session, as_object(reading.cursor.get("state")))
        self.has_header = self.is_chore = False
        if header := self.lines.pinned("header"):
            self._begin(header)
        if copied_header := self.lines.pinned("parent"):
            self._adopt(copied_header)
        self._move(self.lines.pinned("cwd"))

    def turn(self, record: Json) -> Turn | None:
        kind = record.get("type")
        if kind == "session_meta" or _is_early_header(record):
            if not self.has_header:
                self.lines.pin("header")
                self._begin(record)
            elif self._adopt(record):
                self.lines.pin("parent")
        elif kind == "turn_context" or (kind == "event_msg" and dig(record, "payload", "type") == "task_started"):
            self.state["turn"] = home.turn_mark(record) or self.state.get("turn")
            if self._move(record):
                self.lines.pin("cwd")
        elif kind == "response_item" or is_item(record):
            return self._item(record)
        elif kind == "event_msg":
            self._event(as_object(record.get("payload")))
        elif kind == "compacted":
            self.session.compacted(record.get("timestamp"))
        elif kind not in BOOKKEEPING and "record_type" not in record:
            note_unknown(self.reading, kind)
        return None

    def _begin(self, record: Json) -> None:
        meta, session = as_object(record.get("payload", record)), self.session
        self.has_header, self.early = True, "payload" not in record
        # Some builds put a page's own id in its header. Its file name has the thread's.
        if not self.is_page:
            session.session_id = as_text(meta.get("id")) or session.session_id
        session.cwd, session.git_remote = _place(meta)
        session.started = parse_time(meta.get("timestamp")) or parse_time(record.get("timestamp"))
        session.branch, session.parent_session_id = as_text(dig(meta, "git", "branch")), home.parent_of(meta)
        kind = dig(meta, "source", "subagent") or dig(meta, "source", "internal")
        session.subagent = bool(kind) or meta.get("thread_source") == "subagent"
        self.is_chore = any(name in _CHORES for name in (kind, dig(kind, "other"), meta.get("thread_source")))
        if session.subagent and session.parent_session_id and not self.is_chore and self.copies.parent:
            session.parent_turn_id = self.copies.parent.spawns.get(session.session_id)
        if isinstance(ordinal := meta.get("subagent_history_start_ordinal"), int):
            self.copies.own_from_ordinal = ordinal
        if isinstance(base := dig(meta, "history_base", "end_ordinal_exclusive"), int) and 0 < base < 1 << 30:
            self.state.setdefault("seq", base)
            self.state["past_copy"] = True

    def _event(self, event: Json) -> None:
        if event.get("type") == "thread_name_updated":
            if event.get("thread_id") in (None, self.session.session_id):
                self.session.title(event.get("thread_name"))
        elif event.get("message") == "<EXTERNAL SESSION IMPORTED>":
            self.state["turn"] = None
        elif (failed := _failed(event)) is not None:
            remember(self.state.setdefault("outcomes", {}), digest(event.get("call_id")), failed, _OPEN_OUTCOMES)

    def _adopt(self, record: Json) -> bool:
        """An early fork names its parent only by the header that it copied."""
        other = as_text(as_object(record.get("payload", record)).get("id"))
        if self.session.parent_session_id or other == self.session.session_id:
            return False
        self.session.parent_session_id = other
        return True

    def _move(self, record: Json) -> bool:
        cwd = as_text(dig(record, "payload", "cwd"))
        if not cwd and record.get("role") == "user":
            cwd = make.between(make.between(make.content_text(record.get("content")), "environment_context"), "cwd")
        if moved := bool(cwd and cwd != self.session.cwd):
            self.session.cwd = cwd
        return moved

    def _item(self, record: Json) -> Turn | None:
        item = record.get("payload", record)
        if item["type"] not in ITEM_TYPES:
            note_unknown(self.reading, item["type"])
        if item is record and self._move(record):
            self.lines.pin("cwd")
        time, scope = record.get("timestamp"), self.rollout_id or self.session.session_id
        by_position, by_time = f"{scope}:{self.lines.position}", timed_id(self.state, scope, time)
        blocks, role = item_blocks(item), "user" if item.get("role") == "user" else "assistant"
        if not any(block.text for block in blocks):
            return None
        if blocks[0].block_type == "tool_result":
            blocks[0].failed = self.state.get("outcomes", {}).pop(digest(item.get("call_id")), blocks[0].failed)
        if (
            reason := "approval review or upkeep"
            if self.is_chore
            else self.copies.reason(record, by_time, role, blocks)
        ):
            blocks = [make.gap(reason)]
        return self.session.turn(by_time or by_position, time, role, blocks, former=by_time and by_position)


def _failed(event: Json) -> bool | None:
    """What the event that ends a call says of it. An MCP tool's output does not show a failure."""
    if event.get("type") == "mcp_tool_call_end":
        return "Err" in as_object(event.get("result")) or dig(event, "result", "Ok", "isError") is True
    return event.get("success") is False if event.get("type") == "patch_apply_end" else None


READER = Reader("codex", 2, places, home.discover, read, recognises, began_in=began_in)
