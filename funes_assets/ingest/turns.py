"""What a source only repeats of the memory: an agent's reads of it, and copies of turns that it holds."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from funes_assets.sources import registry
from funes_assets.sources.model import Block, Reading, Source, Turn
from recall_service.settings import Settings
from recall_service.store.filters import MAX_VALUE_CHARS, literal
from recall_service.store.schema import IMPORTED, text_hash
from recall_service.sync.open import open_memory
from recall_service.times import to_ms

_READS = "recall|scan|get|sketch|sessions|status|journal|handoff|blame|fix"
_OUR_TOOL = re.compile(rf"(?:mcp_+)?funes_+(?:{_READS}|remember)")
# One pipeline that starts with funes. Beside another command it is kept, and only the marked output is left out.
_OUR_COMMAND = re.compile(
    rf"(?:command: |cmd: )?(?:cd \S+ && )?(?:\S*/)?funes (?:{_READS}|ask|export|resume|projects)\b"
    r"(?:\"[^\"\n]*\"|'[^'\n]*'|2>&1|\|(?!\|)|[^\"';&|\n])*+(?:\n\w+: .*)*\s*"
)
# The command holds the note's text, which would outlive `note delete`.
_SAVES_A_NOTE = re.compile(r"(?:command|cmd): (?:.*[\s|;&/\"'])?funes note save\b", re.DOTALL)


def is_memory_read(block: Block, open_calls: set[str]) -> bool:
    """Stored, a question to the memory would be its own best answer, and a reply or a note would outlive `forget`.

    `open_calls` carries a call's id to its result, whose marker `grep` or `tail` may have cut off.
    """
    if block.tool_name and "funes" in block.tool_name and _OUR_TOOL.fullmatch(block.tool_name):
        return True
    if (
        block.block_type == "tool_use"
        and "funes " in block.text
        and (_OUR_COMMAND.fullmatch(block.text) or _SAVES_A_NOTE.match(block.text))
    ):
        if block.tool_use_id:
            open_calls.add(block.tool_use_id)
        return True
    if block.block_type == "tool_result" and block.tool_use_id in open_calls:
        open_calls.remove(block.tool_use_id)
        return True
    return False


def new_turns(settings: Settings, source: Source, reading: Reading) -> Iterator[Turn]:
    reader = registry.readers()[source.reader]
    turns = reader.read(source, reading)
    if reader.copies == "time":
        return _without_turns_held(settings, turns)
    return _without_texts_held(settings, turns) if reader.copies == "text" else turns


def _without_texts_held(settings: Settings, turns: Iterator[Turn]) -> Iterator[Turn]:
    """A strict export has no block ids, so what it repeats of the memory is known by session, time and text."""

    @cache
    def held(session_id: str) -> set[tuple[int, int]]:
        # An import stays out of this, or it could not be adopted by reading it again.
        where = f"session_id = {literal(session_id[:MAX_VALUE_CHARS])} AND origin != {literal(IMPORTED)}"
        heads = open_memory(settings).heads(["ts_ms", "digest"], where)
        return set(zip(heads["ts_ms"].to_pylist(), heads["digest"].to_pylist(), strict=True))

    for turn in turns:
        for block in turn.blocks if turn.host is None else ():  # A full export names the host, and brings the ids.
            if (to_ms(turn.ts), text_hash(block.text.encode(errors="replace").decode())) in held(turn.session_id):
                block.text = ""
        yield turn


def _without_turns_held(settings: Settings, turns: Iterator[Turn]) -> Iterator[Turn]:
    """Less those that a transcript gave under other ids, or still can give. Its own reader keeps more."""
    from recall_service.remote.upstream.table import TURN_PREFIX

    held = open_memory(settings).heads(["session_id", "ts_ms"], f"NOT starts_with(turn_id, {literal(TURN_PREFIX)})")
    moments = set(zip(held["session_id"].to_pylist(), held["ts_ms"].to_pylist(), strict=True))
    live = {(str(found.path), found.part) for found in registry.discover()}
    for turn in turns:
        gone = live.isdisjoint([(turn.transcript, ""), (turn.transcript, turn.session_id)])
        if gone and (turn.session_id, to_ms(turn.ts)) not in moments:
            yield _under_exclusion(turn, [*settings.index.exclude, *settings.publish.exclude])


def _under_exclusion(turn: Turn, patterns: list[str]) -> Turn:
    """Upstream lost a folder's punctuation, so `my-app` would miss `/srv/my/app`. A likely match takes the pattern."""
    for pattern in patterns:
        folder = os.path.expanduser(pattern)  # noqa: PTH111 - unlike Path's, it leaves an unknown ~name alone.
        flattened = re.sub(r"[^a-z0-9*?]", "/", folder.lower()).strip("/")
        if fnmatchcase(f"{turn.cwd}/".lower(), f"*/{flattened}/*"):
            return replace(turn, cwd=folder) if Path(folder).is_absolute() else replace(turn, project=pattern)
    return turn
