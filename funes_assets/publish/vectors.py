"""A remote's vectors: sending those of its blocks, erasing those of blocks that are gone, and merging."""

from collections.abc import Sequence
from functools import partial

import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from funes_assets.publish.commit import Commit
from funes_assets.publish.merging import merge_group
from funes_assets.publish.session import PushSession
from recall_service.remote.layout import BLOCKS, VECTORS, Manifest, folder_of
from recall_service.remote.segments import TARGET_BYTES, TARGET_ROWS, decode_vectors, vector_segment
from recall_service.store.chunking import spans
from recall_service.store.integrity import of_unit_length
from recall_service.store.schema import text_hash
from recall_service.store.state import ModelIdentity
from recall_service.store.vectors import vectors_by_text
from recall_service.sync.keys import read_keys
from recall_service.sync.remote_tombstones import kept_tombstones

REWRITES_A_COMMIT = 8
_COPY = ["block_id", "digest"]


class VectorsChecked(msgspec.Struct, frozen=True):
    """A vector does not say whose it is, so this host checks them all after each erasure that it learns of."""

    tombstones: tuple[str, ...] = ()
    due: bool = False


def add_vectors(push: PushSession, commit: Commit, manifest: Manifest, passed: pa.Table) -> int:
    """Those that this host has of the blocks on the remote and of those that have just passed. Counts the texts."""
    model, folder = manifest.model, manifest.vectors
    if model is None or folder is None or (table := push.memory.vectors(model)) is None:
        return 0
    here = push.memory.reading(lambda: (push.memory.vectors(model) or table).to_table(columns=["text_hash"]))
    unsent = pl.DataFrame(here).join(pl.DataFrame(read_keys(push.mirror, folder)), "text_hash", "anti").unique()
    if unsent.is_empty():
        return 0
    hashes = unsent.join(_published_texts(push, model, passed), "text_hash", "semi")["text_hash"].sort().to_arrow()
    # A text has at most four windows or so, of two bytes a number.
    texts_a_segment, sent = min(TARGET_ROWS, TARGET_BYTES // (8 * model.dimension)), 0
    for start in range(0, len(hashes), texts_a_segment):
        vectors = vectors_by_text(push.memory, model, hashes[start : start + texts_a_segment])
        # For one that changed on disk, readers would refuse the whole segment.
        damaged = vectors["text_hash"].filter(pc.invert(of_unit_length(vectors)))
        vectors = vectors.filter(pc.invert(pc.is_in(vectors["text_hash"], damaged)))
        commit.add_vectors(folder, vectors)
        sent += len(vectors["text_hash"].unique())
    return sent


def check_vectors_next(push: PushSession) -> None:
    push.mirror.records.write("vectors-checked", VectorsChecked(due=True))


def erase_vectors(push: PushSession, commit: Commit) -> None:
    """Call this once `erase_blocks` has nothing left to do."""
    checked = VectorsChecked(tuple(kept_tombstones(push.mirror)))
    if push.mirror.records.read("vectors-checked", VectorsChecked) == checked:
        return
    manifest, listing = push.mirror.manifest, push.mirror.listing
    listed = [path for path in listing.files if path.startswith(VECTORS)]
    current = [path for path in listed if folder_of(path) == manifest.vectors and path not in listing.damaged]
    commit.deletions += sorted(set(listed) - set(current))  # Their owners can send them again.
    if manifest.model and manifest.vectors:
        alive = _published_texts(push, manifest.model)
        orphans = pl.DataFrame(read_keys(push.mirror, manifest.vectors)).join(alive, "text_hash", "anti")
        for path in [*sorted(orphans["segment"].unique()), *sorted(set(current) - push.mirror.keys.names())]:
            vectors = _read_vectors(push, [path], manifest.model.dimension)
            kept = vectors.filter(pc.is_in(vectors["text_hash"], alive["text_hash"].to_arrow()))
            if len(kept) < len(vectors) and len(commit.additions) < REWRITES_A_COMMIT:
                commit.add_vectors(manifest.vectors, kept)
                commit.deletions.append(path)
    if not commit:
        push.mirror.records.write("vectors-checked", checked)


def merge_vectors(push: PushSession, commit: Commit, max_small: int) -> None:
    manifest = push.mirror.manifest
    if manifest.model and manifest.vectors:
        rows_a_segment = min(TARGET_ROWS, TARGET_BYTES // (2 * manifest.model.dimension))
        loads = (
            pl.DataFrame(read_keys(push.mirror, manifest.vectors)).group_by("segment").agg(pl.len() / rows_a_segment)
        )
        if group := merge_group(dict(loads.iter_rows()), max_small):
            commit.add_vectors(manifest.vectors, _read_vectors(push, group, manifest.model.dimension))
            commit.deletions += group


def _published_texts(push: PushSession, model: ModelIdentity, *adding: pa.Table) -> pl.DataFrame:
    """The `text_hash` of each chunk of the very copies that the remote has. An edit that is still at home has none."""
    copies = pl.concat(pl.DataFrame(keys.select(_COPY)) for keys in (read_keys(push.mirror, BLOCKS), *adding))
    if model.chunk_chars == push.memory.state.chunk_chars:
        return pl.DataFrame(push.memory.select([*_COPY, "text_hash"])).join(copies, _COPY, "semi").select("text_hash")
    heads = pl.DataFrame(push.memory.heads([*_COPY, "block_chars"])).join(copies, _COPY, "semi")
    texts = (block.text for batch in push.memory.block_batches(heads.to_arrow()) for block in batch)
    hashes = [text_hash(text[start:end]) for text in texts for start, end in spans(text, model.chunk_chars)]
    return pl.DataFrame({"text_hash": hashes}, {"text_hash": pl.Int64})


def _read_vectors(push: PushSession, paths: Sequence[str], dimension: int) -> pa.Table:
    """Each text once, though two hosts may have sent it."""
    rows = vector_segment(dimension).empty_table()
    for path in paths:
        found = push.read(path, partial(decode_vectors, dimension=dimension))
        rows = pa.concat_tables([rows, found.filter(pc.invert(pc.is_in(found["text_hash"], rows["text_hash"])))])
    return rows
