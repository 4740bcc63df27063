"""From a reader's turns to blocks: named, and less what is never kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from funes_assets.redaction.private import drop_private
from funes_assets.sources.model import Block, Turn
from recall_service.quoting import ASK_MARK, without_quotes
from recall_service.settings import Settings
from recall_service.store.projects import is_excluded, project_of
from recall_service.store.schema import StoredBlock, block_id
from recall_service.times import to_ms

_PAYLOAD = re.compile(r"(data:[\w.+/\\-]{0,100}(?:;[\w=.-]{1,50}){0,4};base64,)(?:[A-Za-z0-9+/=]+|\\/)++")
_UTF16_PADDING = re.compile(r"\0(?=[^\0]\0)")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_OUR_TOOL = re.compile(r"(?:mcp_+)?funes_+(?:recall|scan|get|sketch|sessions|status)")
_OUR_COMMAND = re.compile(r"\A\w*:? ?(?:\w+: )?(?:\S*/)?funes (?:recall|scan|ask) ")
_TOOL_ROLES = {"tool_use": "assistant", "tool_result": "tool"}


class Sessions(msgspec.Struct):
    """What must be remembered of a source's sessions when its next pass starts in the middle."""

    first_cwd: dict[str, str] = {}
    asked: set[str] = set()
    """Sessions that `funes ask` started. They only repeat the memory."""


@dataclass
class BlockMaker:
    """Turns of one source, in order, to unredacted blocks."""

    settings: Settings
    origin: str
    sessions: Sessions
    projects: dict[tuple[str | None, ...], str]
    excluded_turns: int = 0

    def blocks(self, turn: Turn) -> Iterator[StoredBlock]:
        if turn.role == "user" and any(map(_opens_ask, turn.blocks)):
            self.sessions.asked.add(turn.session_id)
        if turn.session_id in self.sessions.asked:
            return
        cwd = _label(turn.cwd)
        project = _label(turn.project) or self._project(turn, cwd)
        if is_excluded(self.settings.index.exclude, project, cwd):
            self.excluded_turns += 1
            return
        turn_id = encodable(turn.turn_id)
        for place, block in enumerate(turn.blocks):
            text = _storable(block.text)
            if text and not text.isspace() and not _reads_memory(block):
                yield StoredBlock(
                    block_id=block.block_id or block_id(turn.agent, turn_id, place),
                    agent=turn.agent,
                    session_id=encodable(turn.session_id),
                    turn_id=turn_id,
                    seq=turn.seq,
                    place=place,
                    ts_ms=to_ms(turn.ts),
                    role=_TOOL_ROLES.get(block.block_type) or encodable(turn.role),
                    block_type=block.block_type,
                    text=text,
                    project=project,
                    host=_label(turn.host) or self.settings.host,
                    tool_name=_label(block.tool_name),
                    tool_use_id=_label(block.tool_use_id),
                    parent_session_id=_label(turn.parent_session_id),
                    revision=turn.revision,
                    cwd=cwd,
                    origin=self.origin,
                )

    def _project(self, turn: Turn, cwd: str | None) -> str:
        key = (cwd, turn.git_remote, cwd and self.sessions.first_cwd.setdefault(turn.session_id, cwd))
        if key not in self.projects:
            self.projects[key] = encodable(project_of(*key))
        return self.projects[key]


def encodable(text: str) -> str:
    """JSON can carry NULs and halves of surrogate pairs. UTF-8 and the scanners cannot."""
    if "\0" in text:
        text = _UTF16_PADDING.sub("", text).replace("\0", " ")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return _SURROGATE.sub("\ufffd", text)
    return text


def _opens_ask(block: Block) -> bool:
    return block.block_type == "text" and block.text.lstrip().lstrip('"').startswith(ASK_MARK)


def _reads_memory(block: Block) -> bool:
    """Stored, an agent's question to the memory would be the best answer the next time that it is asked."""
    if block.tool_name and "funes" in block.tool_name:
        return bool(_OUR_TOOL.fullmatch(block.tool_name))
    return block.block_type == "tool_use" and "funes " in block.text and bool(_OUR_COMMAND.search(block.text[:200]))


def _storable(text: str) -> str:
    text = without_quotes(drop_private(encodable(text)))
    return _PAYLOAD.sub(r"\1…", text) if ";base64," in text else text


def _label(value: str | None) -> str | None:
    return encodable(value) if value else None
