"""Taking newer rules over text that is already stored. What they find is masked, and stays stored until `scrub`."""

import time
from collections.abc import Sequence

import pyarrow.compute as pc

from funes_assets.redaction.redactor import load_redactor
from funes_assets.redaction.version import rules_version
from funes_assets.secrets.replies import Asks
from funes_assets.secrets.stored import add_masks, drop_sources, mask_of
from funes_assets.secrets.sweep import sweep
from funes_assets.secrets.values import values_at
from funes_assets.workers import Workers
from recall_service.progress import Progress, unwatched
from recall_service.settings import Settings
from recall_service.store.known_secrets import remember
from recall_service.store.memory import READING_ORDER, Memory
from recall_service.store.schema import StoredBlock
from recall_service.store.secret_records import RULES, Reviewed, has_text, read_reviewed, rules_stamp, write_reviewed


def rescan(
    settings: Settings, deadline: float | None = None, progress: Progress = unwatched, workers: Workers | None = None
) -> int:
    """Bring stored text up to the rules and the known secrets, and count the blocks that were rewritten.

    It costs little when neither has changed. `deadline` is on the `time.monotonic` clock, and the next call goes on.
    """
    if not has_text(settings.memory_dir):
        return 0
    _review(settings, deadline, progress)
    return sweep(settings, deadline, workers)


def _review(settings: Settings, deadline: float | None, progress: Progress) -> None:
    memory, before = Memory(settings.memory_dir), read_reviewed(settings.memory_dir)
    stamp, version = rules_stamp(settings), rules_version(settings)
    first, source = before.next_session if before.version == version else "", RULES + version
    if first is not None:
        heads = memory.heads([*READING_ORDER, "block_id", "block_chars"])
        heads = heads.filter(pc.greater_equal(heads["session_id"], first))
        asks, done = Asks(), 0
        for blocks in filter(None, memory.block_batches(heads)):
            progress(done, len(heads))
            _mask(settings, memory, blocks, asks, source)
            done += len(blocks)
            # A session is taken up again from its start, where its asks are, so the first one has to be finished.
            if (session := blocks[-1].session_id) > first and done < len(heads):
                write_reviewed(memory.folder, Reviewed(stamp=stamp, version=version, next_session=session))
                if deadline is not None and time.monotonic() >= deadline:
                    return
        drop_sources(memory, lambda other: other.startswith(RULES) and other != source)
    if (after := Reviewed(stamp=stamp, version=version)) != before:
        write_reviewed(memory.folder, after)


def _mask(settings: Settings, memory: Memory, blocks: Sequence[StoredBlock], asks: Asks, source: str) -> None:
    texts = list({block.text: None for block in blocks})
    found = {texts[number]: redacted.spans for number, redacted in load_redactor(settings).find(texts).items()}
    requested, masks, values = asks.requested(blocks), [], dict[str, str]()
    for block in blocks:
        if spans := [*found.get(block.text, ()), *requested.get(block.block_id, ())]:
            masks.append(mask_of(block, source, spans))
            values |= values_at(block.text, spans)
    remember(memory.folder, values, source)
    add_masks(memory, masks)
