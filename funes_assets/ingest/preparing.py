"""Sources read, redacted and cut into rows, ready for the writer. A large backlog is shared among worker processes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from funes_assets.ingest.backlog import Due
from funes_assets.ingest.batches import BATCH_CHARS, FIRST_BATCH_CHARS, Batch, read_batches
from funes_assets.ingest.corrections import fit_to_stored
from funes_assets.workers import Workers
from recall_service.settings import Settings
from recall_service.store.memory import Memory
from recall_service.store.offers import Offer, make_offer

SHARE_BYTES = 16_000_000
SOURCE_COST_BYTES = 16_000
"""Opening and recording a source takes as long as reading this much."""
MAX_SHARE_BYTES = 64_000_000
"""A worker hands over its share in one piece. A larger source is read here, a batch at a time."""


class Prepared(NamedTuple):
    batch: Batch
    """Less its blocks, which are in the offer."""
    offer: Offer


def prepare(settings: Settings, due: Iterable[Due], first_chars: int = FIRST_BATCH_CHARS) -> Iterator[Prepared]:
    memory = Memory(settings.memory_dir)
    for read in read_batches(settings, due, first_chars):
        batch = read.redacted(settings)
        offer = make_offer(memory, fit_to_stored(memory, batch.blocks, batch.hints), just_read=True)
        yield Prepared(replace(batch, blocks=[], hints=replace(batch.hints, former_turn_ids={})), offer)


def prepare_with(workers: Workers, settings: Settings, due: Sequence[Due]) -> Iterator[Prepared]:
    """In the order of the sources, since the first to hold a turn owns it.

    The caller remembers each batch's places before it asks for the next.
    """
    for can_share, group in groupby(due, _can_be_shared):
        shares = _shares(sources := list(group))
        if not can_share or not workers.would_take(len(shares)):
            yield from prepare(settings, sources)
            continue
        while shares:
            for prepared in workers.map(partial(_prepare_share, settings), tuple(shares)):
                share, is_news = shares.pop(0), False
                for one in prepare(settings, share) if prepared is None else prepared:
                    is_news |= bool(one.batch.hints.excluded and one.batch.hints.folders)
                    yield one
                if is_news:  # The shares that ran ahead did not know that this folder holds an excluded repository.
                    break


def _can_be_shared(due: Due) -> bool:
    """A source of copies is compared with what the sources before it have stored."""
    return due.source.size_bytes <= MAX_SHARE_BYTES and not due.holds_copies


def _shares(due: Iterable[Due]) -> list[list[Due]]:
    shares: list[list[Due]] = []
    room = 0
    for item in due:
        if (cost := item.source.size_bytes + SOURCE_COST_BYTES) > room:
            shares.append([])
            room = SHARE_BYTES
        shares[-1].append(item)
        room -= cost
    return shares


def _prepare_share(settings: Settings, share: Sequence[Due]) -> list[Prepared] | None:
    """None if it is too large after all, as a compressed source can be."""
    prepared, chars = [], 0
    for one in prepare(settings, share, BATCH_CHARS):
        prepared.append(one)
        if (chars := chars + one.batch.chars) > MAX_SHARE_BYTES:
            return None
    return prepared
