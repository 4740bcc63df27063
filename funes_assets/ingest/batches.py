"""Sources read into batches of blocks. A batch also carries the records of the sources that end in it."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from funes_assets.ingest.backlog import Due
from funes_assets.ingest.blocks import BlockMaker, Sessions, encodable
from funes_assets.ingest.hints import Hints, PlacesKept
from funes_assets.ingest.places import Places
from funes_assets.ingest.turns import new_turns
from funes_assets.redaction.private import private_sections
from funes_assets.redaction.redactor import load_redactor
from funes_assets.secrets.incoming import redact_blocks
from funes_assets.secrets.replies import Asks
from funes_assets.sources.model import Reading, Turn
from recall_service.errors import FunesError
from recall_service.settings import Settings
from recall_service.store.ledger import SourceRecord, read_sources
from recall_service.store.schema import IMPORTED, LOCAL, StoredBlock
from recall_service.store.tombstones import Cover, read_tombstones
from recall_service.times import now_ms, to_ms

# Writing is the slowest stage. A small first batch starts it early, and large ones then cost it least.
FIRST_BATCH_CHARS, BATCH_CHARS = 1_000_000, 8_000_000
BATCH_BLOCKS = 12_000
MAX_UNKNOWN_TYPES = 20


@dataclass
class Batch:
    blocks: list[StoredBlock] = field(default_factory=list)
    finished: list[SourceRecord] = field(default_factory=list)
    hints: Hints = field(default_factory=Hints)
    replies: set[str] = field(default_factory=set)
    """The blocks that answer an ask for a secret, which may have come in an earlier batch or run."""
    private: list[str] = field(default_factory=list)
    chars: int = 0
    turns: int = 0
    excluded_turns: int = 0

    def redacted(self, settings: Settings) -> "Batch":
        """With secrets replaced in every string that will be stored, in the tables or in the ledger."""
        blocks = redact_blocks(settings, self.blocks, replies=self.replies, private=self.private)
        strings = [value for record in self.finished for value in (record.path, record.cursor, *record.unknown)]
        changed = {strings[number]: found.text for number, found in load_redactor(settings).find(strings).items()}

        def clean_record(record: SourceRecord) -> SourceRecord:
            unknown = {changed.get(kind, kind): count for kind, count in record.unknown.items()}
            cursor = "{}" if record.cursor in changed else record.cursor  # The next pass then reads it from the start.
            return msgspec.structs.replace(
                record, path=changed.get(record.path, record.path), cursor=cursor, unknown=unknown
            )

        return replace(self, blocks=blocks, private=[], finished=[*map(clean_record, self.finished)])


def read_batches(settings: Settings, due: Iterable[Due], first_chars: int = FIRST_BATCH_CHARS) -> Iterator[Batch]:
    places, forgotten_ids = Places(settings), Cover(read_tombstones(settings.memory_dir)).block_ids
    batch, enough_chars = Batch(), first_chars
    for item in due:
        before = (
            next(iter(read_sources(settings, [(item.source.reader, item.key)])), None) if item.read_before else None
        )
        saved: dict[str, Any] = json.loads(before.cursor) if before else {}
        reading = Reading(cursor=saved.get("reader", {}), settings=settings)
        if read_anew := before and before.read_with != item.read_with:
            reading.cursor.pop("offset", None)  # The rest of the cursor keeps the ids as they were.
            saved.pop("sessions", None)
        sessions = msgspec.convert(saved.get("sessions", {}), Sessions)
        origin = IMPORTED if item.imported else LOCAL
        maker = BlockMaker(settings, origin, sessions, places, _modified_ms(item), forgotten_ids)
        # An export holds other transcripts' turns, and what it lacks of one says nothing about that.
        corrects = item.read_before and not item.holds_copies
        asks = msgspec.convert(saved.get("asks", {}), Asks)
        turns, failure = 0, None
        met: set[tuple[str, str | None]] = set()
        try:
            for turn in new_turns(settings, item.source, reading):
                turns += any(block.text for block in turn.blocks)
                if corrects:
                    met |= {(turn.agent, turn.turn_id), (turn.agent, turn.former_turn_id)}
                for block in maker.blocks(turn, batch.hints, again=corrects and not reading.resumed):
                    batch.blocks.append(block)
                    batch.chars += len(block.text)
                    if reading.resumed:
                        batch.hints.appended.add(block.block_id)
                    if asks.is_answered_by(block):
                        batch.replies.add(block.block_id)
                batch.private += _private(turn)
                if batch.chars >= enough_chars or len(batch.blocks) >= BATCH_BLOCKS:
                    yield batch
                    batch, enough_chars = Batch(), min(2 * enough_chars, BATCH_CHARS)
        except Exception as error:  # noqa: BLE001 - one source costs only itself, and its failure is recorded.
            failure = error
        batch.blocks += maker.titles(reading.titles, batch.hints)
        compacted = reading.compacted.keys() - sessions.excluded
        batch.hints.compacted_ms |= {encodable(name): to_ms(reading.compacted[name]) for name in compacted}
        if corrects:
            # Sessions are indexed and turns are not. But a better reader may leave out the whole of a session.
            within = () if read_anew else tuple({*maker.session_ids, *map(encodable, sessions.first_cwd)})
            for key in {(agent, encodable(turn_id)) for agent, turn_id in reading.dropped} - met:
                batch.hints.places_kept.setdefault(key, []).append(PlacesKept(origin, within))
        batch.turns += turns
        batch.excluded_turns += maker.excluded_turns
        carried = msgspec.to_builtins({"sessions": sessions, "asks": asks})
        batch.finished.append(_record(item, before if reading.resumed else None, reading, carried, turns, failure))
    if batch.blocks or batch.finished:
        yield batch


def _private(turn: Turn) -> Iterator[str]:
    for block in turn.blocks:
        yield from map(encodable, private_sections(block.text, closed_only=block.block_type == "tool_result"))


def _modified_ms(item: Due) -> int:
    try:
        return int(item.source.path.stat().st_mtime) * 1000
    except OSError:
        return now_ms()


def _record(
    item: Due,
    before: SourceRecord | None,
    reading: Reading,
    carried: dict[str, Any],
    turns: int,
    failure: Exception | None,
) -> SourceRecord:
    unknown = reading.unknown + Counter(before.unknown if before else {})
    cursor = {"reader": reading.cursor, **carried}
    # Permissions, locks and networks mend without the file changing, so such a source is tried again.
    passing = isinstance(failure, OSError | sqlite3.OperationalError | FunesError | MemoryError | ImportError)
    return SourceRecord(
        reader=item.source.reader,
        key=item.key,
        path=encodable(str(item.source.path)),
        signature="" if passing else item.source.signature,
        read_with=item.read_with,
        size_bytes=item.source.size_bytes,
        read_ms=now_ms(),
        cursor=json.dumps(cursor) if reading.cursor and not failure else "{}",
        records=reading.records + (before.records if before else 0),
        turns=turns + (before.turns if before else 0),
        skipped=dict(reading.skipped + Counter(before.skipped if before else {})),
        unknown={encodable(kind): count for kind, count in unknown.most_common(MAX_UNKNOWN_TYPES)},
        error=_reason(failure) if failure else None,
    )


def _reason(failure: Exception) -> str:
    """A library's message may quote the transcript, so only our own and the system's are passed on."""
    if isinstance(failure, FunesError):
        return str(failure)
    if isinstance(failure, sqlite3.Error):
        return f"unreadable database ({getattr(failure, 'sqlite_errorname', type(failure).__name__)})"
    return f"unreadable file ({getattr(failure, 'strerror', None) or type(failure).__name__})"
