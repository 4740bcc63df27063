"""A memory of Hugging Face's `funes`, for a person who switches. It keeps history whose transcripts are gone."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from funes_assets.sources.model import Block, Reader, Reading, Source, Turn
from funes_assets.sources.readers.imported import CopyCleaner
from recall_service.errors import FunesError
from recall_service.remote.address import DATASETS
from recall_service.remote.upstream.location import Upstream, find_upstream, in_folder, local_table
from recall_service.settings import Settings
from recall_service.times import from_ms

NAME = "upstream"


def discover(folder: Path) -> list[Source]:
    found = in_folder(folder.absolute())
    return [Source(NAME, found.address, Path(found.address), found.revision, 0)] if found else []


def on_hub(settings: Settings, repo: str) -> Source | None:
    with suppress(FunesError):  # It is then tried as a dataset of traces, which explains any failure.
        if found := find_upstream(settings, DATASETS + repo):
            return Source(NAME, repo, Path("/hub", repo), found.revision, 0, found.address)
    return None


def read(source: Source, reading: Reading) -> Iterator[Turn]:
    from recall_service.remote.upstream.table import opened, read_blocks

    upstream = Upstream(source.part or str(source.path), source.signature)
    cleaners: dict[str, CopyCleaner] = {}
    with local_table(reading.settings, upstream) as path, opened(path) as table:
        for _, grouped in groupby(read_blocks(table, reading.skipped), key=lambda found: found.block.turn_id):
            parts = list(grouped)
            first = parts[0].block
            reading.records += sum(len(part.pieces) for part in parts)
            placed = {
                part.block.place: Block(part.block.block_type, part.block.text, part.block.tool_name)  # type: ignore[arg-type]
                for part in parts
            }
            blocks = [placed.get(place) or Block("text", "") for place in range(max(placed) + 1)]
            role = next((part.block.role for part in parts if part.block.role != "tool"), "tool")
            blocks = cleaners.setdefault(first.session_id, CopyCleaner(first.agent))(role, blocks)
            heading = (first.agent, first.session_id, first.turn_id, first.seq, from_ms(first.ts_ms), role)
            yield Turn(*heading, blocks, first.cwd, project=first.project, transcript=parts[0].source_path)


READER = Reader(NAME, 3, list, discover, read, recognises=lambda path: False, copies="time")
