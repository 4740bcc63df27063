"""Looking for known secrets in text that was stored before they were known, or that came from another host."""

import time
from collections.abc import Iterator
from functools import partial

import lance
import pyarrow as pa
import pyarrow.compute as pc

from funes_assets.redaction.redactor import load_redactor
from funes_assets.secrets.incoming import cleared, spans_to_redact
from funes_assets.secrets.stored import add_masks, mask_of, rewrite
from funes_assets.workers import Workers
from recall_service.settings import Settings
from recall_service.store.known_secrets import KnownSecrets, known_secrets
from recall_service.store.memory import BATCH_BLOCKS, Memory
from recall_service.store.secret_records import INGEST, Swept, known_records, read_swept, record_catches, write_swept

READ_ROWS = 8192
REWRITTEN_BLOCKS = BATCH_BLOCKS // 4


def sweep(settings: Settings, deadline: float | None = None, workers: Workers | None = None) -> int:
    """Count the blocks that were rewritten. A data file is read once, and again only when another value is known.

    Until its turn comes, replies and the gate find the values in it by their hashes.
    """
    folder = settings.memory_dir
    version = known_records(folder).version
    if not (known := known_secrets(folder)):
        return 0
    memory, before, rewritten = Memory(folder), read_swept(folder), 0
    files = memory.reading(lambda: _fragments(memory))
    done = {name: before.files[name] for name in before.files if name in files}
    # New files go first, and then those that have waited longest, so that short sweeps get round to every one.
    due = [name for name in reversed(files) if name not in done] + [name for name in done if done[name] != version]
    found = (workers.map if workers and workers.are_running else map)(partial(_suspects_in, memory), list(due))
    for ids in found:
        name = due.pop(0)
        for start in range(0, len(ids), REWRITTEN_BLOCKS):
            rewritten += _clear(settings, memory, known, ids[start : start + REWRITTEN_BLOCKS])
        done.pop(name, None)
        done[name] = version
        if deadline is not None and time.monotonic() >= deadline:
            break
    if (after := Swept(version=0 if due else version, files=done)) != before:
        write_swept(folder, after)
    return rewritten


def suspects(memory: Memory, known: KnownSecrets, file: str | None = None) -> list[str]:
    """The ids of the blocks that may hold a known value, in one data file or in all."""

    def read() -> list[str]:
        fragments = (fragment for name, fragment in _fragments(memory).items() if file in (None, name))
        return sorted({block_id for fragment in fragments for block_id in _suspects(known, fragment)})

    return memory.reading(read) if known else []


def _suspects_in(memory: Memory, file: str) -> list[str]:
    return suspects(memory, known_secrets(memory.folder), file)


def _suspects(known: KnownSecrets, rows: lance.LanceFragment) -> Iterator[str]:
    for batch in rows.to_batches(columns=["block_id", "start", "text", "branch"], batch_size=READ_ROWS):
        ids = batch["block_id"]
        yield from (ids[row].as_py() for row in known.find(pa.chunked_array([batch["text"]]), joined=True))
        branches = batch["branch"].drop_null().unique()
        if found := list(known.find(branches.to_pylist())):
            yield from ids.filter(pc.is_in(batch["branch"], branches.take(found))).to_pylist()
        if len(batch) and batch["start"][0].as_py():  # It began in another batch, and a value may lie across the cut.
            yield ids[0].as_py()


def _fragments(memory: Memory) -> dict[str, lance.LanceFragment]:
    chunks = memory.chunks()
    fragments = [] if chunks is None else chunks.get_fragments()
    return {fragment.metadata.files[0].path: fragment for fragment in fragments}


def _clear(settings: Settings, memory: Memory, known: KnownSecrets, ids: list[str]) -> int:
    with memory.lock():
        blocks = memory.blocks_by_id(ids)
        sightings = known.find([block.text for block in blocks])
        masks = [
            mask_of(blocks[number], source, [(*at[:2], at.secret.kind) for at in found if at.secret.source == source])
            for number, found in sightings.items()
            for source in {at.secret.source for at in found} - {INGEST}
        ]
        add_masks(memory, masks)
        spans = spans_to_redact(sightings)
        record_catches(memory.folder, {(blocks[at].block_id, span.kind) for at in spans for span in spans[at]})
        copies = cleared(load_redactor(settings), known, blocks, spans)
        rewrite(memory, [(blocks[at], copy) for at, copy in copies.items()])
    return len(copies)
