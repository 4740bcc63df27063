"""A memory of Hugging Face's `funes`, for a person who switches. It keeps history whose transcripts are gone."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path

from funes_assets.sources.model import Block, Reader, Reading, Source, Turn
from recall_service.errors import FunesError
from recall_service.remote.address import DATASETS
from recall_service.settings import Settings, load_settings
from recall_service.times import from_ms, to_ms
from recall_service.upstream.location import Upstream, find_upstream, in_folder, local_table

NAME = "upstream"
ITS_AGENTS = ("claude", "codex", "pi", "hermes")


def discover(folder: Path) -> list[Source]:
    found = in_folder(folder.absolute())
    return [Source(NAME, found.address, Path(found.address), found.revision, 0)] if found else []


def on_hub(repo: str) -> Source | None:
    with suppress(FunesError):  # It is then tried as a dataset of traces, which explains any failure.
        if found := find_upstream(load_settings(), DATASETS + repo):
            return Source(NAME, repo, Path("/hub", repo), found.revision, 0, found.address)
    return None


def read(source: Source, reading: Reading) -> Iterator[Turn]:
    """Sessions whose transcripts are still in the agents' folders are left to their own readers, which keep more."""
    from funes_assets.sources import registry
    from recall_service.upstream.table import opened, read_blocks

    live = {(str(found.path), found.part) for found in registry.discover(ITS_AGENTS)}
    upstream = Upstream(source.part or str(source.path), source.signature)
    with local_table(load_settings(), upstream) as path, opened(path) as table:
        for _, grouped in groupby(read_blocks(table, reading.skipped), key=lambda found: found.block.turn_id):
            parts = list(grouped)
            first, transcript = parts[0].block, parts[0].source_path
            reading.records += sum(len(part.pieces) for part in parts)
            if live.isdisjoint([(transcript, ""), (transcript, first.session_id)]):
                placed = {
                    part.block.place: Block(part.block.block_type, part.block.text, part.block.tool_name)  # type: ignore[arg-type]
                    for part in parts
                }
                blocks = [placed.get(place) or Block("text", "") for place in range(max(placed) + 1)]
                role = next((part.block.role for part in parts if part.block.role != "tool"), "tool")
                when = from_ms(first.ts_ms)
                heading = (first.agent, first.session_id, first.turn_id, first.seq, when, role)
                yield Turn(*heading, blocks, first.cwd, project=first.project)


def fit_to_memory(settings: Settings, turns: Iterator[Turn]) -> Iterator[Turn]:
    """Less the turns that were once read from a transcript, under other ids; and filed so that exclusions hold."""
    from recall_service.store.filters import literal
    from recall_service.store.memory import Memory
    from recall_service.upstream.table import TURN_PREFIX

    held = Memory(settings.memory_dir).heads(
        ["session_id", "ts_ms"], f"NOT starts_with(turn_id, {literal(TURN_PREFIX)})"
    )
    moments = set(zip(held["session_id"].to_pylist(), held["ts_ms"].to_pylist(), strict=True))
    for turn in turns:
        if (turn.session_id, to_ms(turn.ts)) not in moments:
            yield _under_exclusion(turn, [*settings.index.exclude, *settings.publish.exclude])


def _under_exclusion(turn: Turn, patterns: list[str]) -> Turn:
    """Upstream lost a folder's punctuation, so `my-app` would miss `/srv/my/app`. A likely match takes the pattern."""
    for pattern in patterns:
        folder = os.path.expanduser(pattern)  # noqa: PTH111 - unlike Path's, it leaves an unknown ~name alone.
        flattened = re.sub(r"[^a-z0-9*?]", "/", folder.lower()).strip("/")
        if fnmatchcase(f"{turn.cwd}/".lower(), f"*/{flattened}/*"):
            return replace(turn, cwd=folder) if Path(folder).is_absolute() else replace(turn, project=pattern)
    return turn


READER = Reader(NAME, 1, list, discover, read, recognises=lambda path: False)
