"""What every reader produces, and the interface that it implements. Nothing here knows about storage."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from recall_service.settings import Settings

BlockType = Literal["text", "thinking", "tool_use", "tool_result"]


@dataclass(slots=True)
class Block:
    """One part of a turn. Its place in the turn is part of its id, so an empty block holds a place, unstored."""

    block_type: BlockType
    text: str
    tool_name: str | None = None
    tool_use_id: str | None = None
    block_id: str | None = None
    """Set only where the source is an export that carries our own ids."""
    scrubbed: int = 0
    """Likewise: it keeps a scrubbed copy from being replaced by the transcript's."""
    failed: bool | None = None
    """Of a tool's result, where the format says whether the call failed."""
    labels: dict[str, str | None] | None = None
    """Stored fields in which it differs from its turn, such as the role of an answer inside the agent's message."""
    reason: str | None = field(default=None, compare=False)
    """Why it is left out, should it hold no text."""


@dataclass(slots=True)
class Turn:
    agent: str
    session_id: str
    turn_id: str
    """Unique within the agent, and equal for every copy of the turn on any host. It includes the session's id where
    the source's own id is not enough."""
    seq: int
    ts: datetime
    role: str
    """The role of its text and thinking. A tool call is always the assistant's, and a result the tool's."""
    blocks: list[Block]
    cwd: str | None = None
    git_remote: str | None = None
    parent_session_id: str | None = None
    revision: int = 0
    """Rises when the source edits the turn in place. The highest revision of a block is the one kept."""
    project: str | None = None
    host: str | None = None
    branch: str | None = None
    parent_turn_id: str | None = None
    """The turn, or better the tool call, of the parent session that started this one."""
    subagent: bool | None = None
    """Whether the session's header says that an agent started it. None where the format does not say."""
    former_turn_id: str | None = None
    """The id that an earlier version of the reader gave it. A turn that is stored or forgotten under it keeps it."""
    transcript: str | None = None
    """Where a copy says that the turn was first read from."""


@dataclass(frozen=True, slots=True)
class Source:
    """Something that is read as a whole or not at all: a file, or one session of a database."""

    reader: str
    key: str
    """Unique within the reader, and unchanged when the file is moved or compressed."""
    path: Path
    signature: str
    """Changes whenever the content may have."""
    size_bytes: int
    part: str = ""
    """Which session of a database, or which member of an archive."""


@dataclass(slots=True)
class Reading:
    """What one pass over a source learns besides its turns."""

    cursor: dict[str, Any] = field(default_factory=dict)
    """JSON that a reader leaves for its next pass, to skip what it has read. It never holds transcript text."""
    resumed: bool = False
    """Whether the reader went on from the cursor, so that the counts below add to the last pass's."""
    skipped: Counter[str] = field(default_factory=Counter)
    """Lost lines or records by reason. A reason never quotes the input, which may hold a secret."""
    unknown: Counter[str] = field(default_factory=Counter)
    """Records of types that the reader has never heard of, by type."""
    records: int = 0
    titles: dict[str, str] = field(default_factory=dict)
    """By session, the latest title that the agent or the person gave it."""
    dropped: dict[tuple[str, str], str] = field(default_factory=dict)
    """By agent and turn id, why a turn is left out. What an earlier version of the reader stored of it is removed."""
    compacted: dict[str, datetime] = field(default_factory=dict)
    """By session, when the agent last compacted it."""
    settings: Settings | None = None
    """The run's, for a source that has to be fetched."""


@dataclass(frozen=True, slots=True)
class Reader:
    name: str
    version: int
    """Raised when the reader improves, so that its sources are read again."""
    places: Callable[[], Iterable[Path]]
    """Where this agent keeps its history on this machine, whether or not anything is there."""
    discover: Callable[[Path], Iterable[Source]]
    """The sources at one such place, or in one file that it recognises, without parsing them."""
    read: Callable[[Source, Reading], Iterator[Turn]]
    recognises: Callable[[Path], bool]
    """Whether a file, wherever it lies, is in this format."""
    arrange: Callable[[list[Source]], list[Source]] = list
    """Given all that was found, which sources to read and in what order. The first to hold a turn owns it."""
    copies: Literal["text", "time"] | None = None
    """Set where its turns are copies that may lack our ids: what, beside the session, shows that one is stored."""
    began_in: Callable[[Source], tuple[str | None, str | None]] = lambda _: (None, None)
    """The folder that a source's session began in, and its git remote, where a glance at the source tells them."""
