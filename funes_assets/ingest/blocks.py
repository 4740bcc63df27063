"""From a reader's turns to blocks: named, and less what is never kept."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from funes_assets.ingest.hints import Hints, PlacesKept
from funes_assets.ingest.places import Place, Places
from funes_assets.ingest.turns import is_memory_read
from funes_assets.redaction.private import drop_private
from funes_assets.sources.model import Block, Turn
from recall_service.settings import Settings
from recall_service.store.filters import TURNS, literal
from recall_service.store.schema import TITLE, TOOL_ROLES, StoredBlock, block_id, text_hash, title_id, with_note_columns
from recall_service.sync.open import open_memory
from recall_service.text import ASK_MARK, without_quotes
from recall_service.times import to_ms

_PAYLOAD = re.compile(r"(data:[\w.+/\\-]{0,100}(?:;[\w=.-]{1,50}){0,4};base64,)(?:[A-Za-z0-9+/=]+|\\/)++")
_UTF16_PADDING = re.compile(r"\0(?=[^\0]\0)")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
MAX_LABEL_CHARS = 1000
_OF_THE_SESSION = (
    "agent",
    "session_id",
    "ts_ms",
    "project",
    "host",
    "author",
    "parent_session_id",
    "subagent",
    "repository",
    "branch",
    "cwd",
)


class Sessions(msgspec.Struct):
    """What must be remembered of a source's sessions when its next pass starts in the middle."""

    first_cwd: dict[str, str] = {}
    asked: set[str] = set()
    """Sessions that `funes ask` started. They only repeat the memory."""
    excluded: set[str] = set()
    """Once a session has been in an excluded place it may speak of it anywhere, so the rest of it stays out too."""
    memory_reads: set[str] = set()
    """Calls to the memory whose results have yet to come."""
    forgotten: set[str] = set()
    """Some of each was forgotten, and its title may tell of that. Format 1's tombstones list no titles."""


@dataclass
class BlockMaker:
    """Turns of one source, in order, to unredacted blocks."""

    settings: Settings
    origin: str
    sessions: Sessions
    places: Places
    modified_ms: int
    """When the source was last written."""
    forgotten_ids: Collection[str]
    excluded_turns: int = 0
    session_ids: set[str] = field(default_factory=set)
    """Of the turns so far, as they are stored."""
    first_blocks: dict[str, StoredBlock] = field(default_factory=dict)
    _given: dict[str, int] = field(default_factory=dict)
    """By block id, a hash of the latest copy."""

    def blocks(self, turn: Turn, hints: Hints, *, again: bool) -> list[StoredBlock]:
        """`again` says that an earlier pass may have stored this turn."""
        session_id, reports_to = _name(turn.session_id), _label(turn.parent_session_id) if turn.subagent else None
        self.session_ids.add(session_id)
        if turn.role == "user" and any(map(_opens_ask, turn.blocks)):
            self.sessions.asked.add(turn.session_id)
        if turn.session_id in self.sessions.asked:
            return []
        cwd = encodable(turn.cwd) if turn.cwd else None
        started_in = cwd and self.sessions.first_cwd.setdefault(turn.session_id, cwd)
        place = self.places.of(turn.project, cwd, turn.git_remote and encodable(turn.git_remote), started_in, hints)
        if place.excluded_by:
            self.sessions.excluded.add(turn.session_id)
            for told in filter(None, (session_id, reports_to)):
                hints.excluded.setdefault(told, set()).update(place.excluded_by)
        if turn.session_id in self.sessions.excluded:
            self.excluded_turns += 1
            return []
        made = list(self._stored(turn, place, cwd))
        ts_ms, former = to_ms(turn.ts), _label(turn.former_turn_id)
        if made:
            self.first_blocks.setdefault(turn.session_id, made[0])
        if former:
            hints.former_turn_ids |= {block.block_id: former for block in made}
        if self.forgotten_ids and any(self._was_forgotten(block, former) for block in made):
            self.sessions.forgotten.add(turn.session_id)
        if again:
            # An earlier reader may have filed a subagent's turn under its parent.
            parent = (reports_to,) if reports_to and turn.parent_turn_id else ()
            kept = PlacesKept(self.origin, (session_id, *parent), frozenset(one.place for one in made), turn.revision)
            hints.places_kept.setdefault((turn.agent, _name(turn.turn_id)), []).append(kept)
            if former:
                hints.places_kept.setdefault((turn.agent, former), []).append(kept._replace(ts_ms=ts_ms))
        if ts_ms >= self.modified_ms and not ts_ms % 1000:
            hints.undated.update(block.block_id for block in made)
        return [block for block in made if not self._is_repeat(block)]

    def titles(self, titles: Mapping[str, str], hints: Hints) -> Iterator[StoredBlock]:
        """Each is filed as its session's first block is, so a session that is not stored gets none."""
        untitled = self.sessions.excluded | self.sessions.forgotten
        for session_id, title in titles.items():
            text = " ".join(_storable(Block("text", title)).split())
            if not text or len(text) > MAX_LABEL_CHARS or session_id in untitled:
                continue
            if first := self.first_blocks.get(session_id) or self._first_stored(session_id):
                name = title_id(first.agent, first.session_id)
                hints.undated.add(name)
                yield StoredBlock(
                    **{label: getattr(first, label) for label in _OF_THE_SESSION},
                    block_id=name,
                    turn_id=f"{first.session_id}:{TITLE}",
                    seq=0,
                    place=0,
                    role=TITLE,
                    block_type=TITLE,
                    text=text,
                    origin=self.origin,
                )

    def _is_repeat(self, block: StoredBlock) -> bool:
        """Agents write some records twice. In a later batch, the second would move the turn to its own position."""
        before = self._given.get(block.block_id)
        self._given[block.block_id] = mark = hash((block.session_id, block.revision, block.text))
        return mark == before

    def _was_forgotten(self, block: StoredBlock, former_turn_id: str | None) -> bool:
        former_id = former_turn_id and block_id(block.agent, former_turn_id, block.place)
        return block.block_id in self.forgotten_ids or former_id in self.forgotten_ids

    def _first_stored(self, session_id: str) -> StoredBlock | None:
        memory = open_memory(self.settings)
        heads = memory.heads(["block_id", "seq"], f"session_id = {literal(_name(session_id))} AND {TURNS}")
        return next(iter(memory.blocks_by_id(heads.sort_by("seq")["block_id"][:1].to_pylist())), None)

    def _stored(self, turn: Turn, where: Place, cwd: str | None) -> Iterator[StoredBlock]:
        turn_id, project, repository = _name(turn.turn_id), _name(where.project), _label(where.repository)
        for place, block in enumerate(turn.blocks):
            text = "" if is_memory_read(block, self.sessions.memory_reads) else _storable(block)
            if text and not text.isspace():
                is_call = block.block_type == "tool_use"
                stored = StoredBlock(
                    block_id=block.block_id or block_id(turn.agent, turn_id, place),
                    agent=_name(turn.agent),
                    session_id=_name(turn.session_id),
                    turn_id=turn_id,
                    seq=turn.seq,
                    place=place,
                    ts_ms=to_ms(turn.ts),
                    role=TOOL_ROLES.get(block.block_type) or _name(turn.role),
                    block_type=block.block_type,
                    text=text,
                    project=project,
                    host=_label(turn.host) or self.settings.host,
                    tool_name=_label(block.tool_name),
                    tool_use_id=_label(block.tool_use_id),
                    parent_session_id=_label(turn.parent_session_id),
                    revision=turn.revision,
                    scrubbed=block.scrubbed,
                    author=self.settings.author if turn.host is None else None,
                    failed=block.failed,
                    branch=_label(turn.branch),
                    parent_turn_id=_label(turn.parent_turn_id),
                    subagent=turn.subagent,
                    repository=repository,
                    root=_label(where.root) if is_call and where.root and where.root in text else None,
                    subfolder=_label(where.subfolder) if is_call else None,
                    cwd=cwd,
                    origin=self.origin,
                )
                if block.labels:
                    given = {name: _label(value) for name, value in block.labels.items() if value}
                    stored = msgspec.structs.replace(stored, **given)
                yield with_note_columns(stored)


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


def _storable(block: Block) -> str:
    # macOS writes a bare `<private>` all over its logs.
    text = without_quotes(drop_private(encodable(block.text), closed_only=block.block_type == "tool_result"))
    return _PAYLOAD.sub(r"\1…", text) if ";base64," in text else text


@lru_cache(maxsize=256)  # Most labels are the same for a whole session.
def _name(value: str) -> str:
    """A label that a filter can hold. An absurdly long one is hashed, as cutting it might cut a secret in two."""
    value = encodable(value)
    return value if len(value) <= MAX_LABEL_CHARS else f"long-{text_hash(value):x}"


def _label(value: str | None) -> str | None:
    return _name(value) if value else None
