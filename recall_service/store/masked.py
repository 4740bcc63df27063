"""A memory as replies see it. Secrets that are still in the stored text are covered, and every offset stays true."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.known_secrets import KnownSecrets, known_secrets
from recall_service.store.memory import Finder, Memory
from recall_service.store.secret_records import Mask, read_masks
from recall_service.store.settling import REDACTED

_PLACING = ("block_id", "start", "digest")


class MaskedMemory(Memory):
    """Text that is read here must never be written back. `own_folder` is the home's memory, which knows the secrets."""

    verifies = False  # Masked text does not match its checksum.

    def __init__(self, folder: Path, own_folder: Path) -> None:
        super().__init__(folder)
        self._own_folder = own_folder

    def __reduce__(self) -> tuple[type, tuple[Path, ...]]:
        return type(self), (self.folder, self._own_folder)

    def _select(self, columns: Sequence[str], find: Finder) -> pa.Table:
        if "text" not in columns:
            return super()._select(columns, find)
        known, masks = known_secrets(self._own_folder), read_masks(self._own_folder)
        if not known and not masks:
            return super()._select(columns, find)
        added = [name for name in _PLACING if name not in columns]
        return _masked(super()._select([*columns, *added], find), known, masks).drop_columns(added)


def _masked(rows: pa.Table, known: KnownSecrets, masks: Mapping[str, list[Mask]]) -> pa.Table:
    places: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    order = pc.sort_indices(rows, [("block_id", "ascending"), ("start", "ascending")]).to_numpy()
    for position, sightings in known.find(rows["text"].take(order), joined=True).items():
        places[int(order[position])] += [(start, stop) for start, stop, _ in sightings]
    for row in np.flatnonzero(pc.is_in(rows["block_id"], pa.array(list(masks), pa.string()))).tolist():
        block_id, shift, digest = (rows[name][row].as_py() for name in _PLACING)
        spans = (span for mask in masks[block_id] if mask.digest == digest for span in mask.spans)
        places[row] += [(start - shift, stop - shift) for start, stop, _ in spans]
    if not places:
        return rows
    changed = np.zeros(len(rows), bool)
    changed[list(places)] = True
    covered = pa.array([_covered(rows["text"][row].as_py(), places[row]) for row in sorted(places)], pa.string())
    texts = pc.replace_with_mask(rows["text"].combine_chunks(), pa.array(changed), covered)
    return rows.set_column(rows.column_names.index("text"), rows.schema.field("text"), texts)


def _covered(text: str, places: Iterable[tuple[int, int]]) -> str:
    parts, resume = [], 0
    for first, last in sorted(places):
        start, stop = max(first, resume), min(last, len(text))
        if start < stop:
            cover = REDACTED if stop - start >= len(REDACTED) else ""
            parts += [text[resume:start], cover.ljust(stop - start, "*")]
            resume = stop
    return "".join([*parts, text[resume:]])
