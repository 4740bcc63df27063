"""Blocks to chunk rows, and back."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow as pa

from recall_service.store.chunking import spans
from recall_service.store.schema import BLOCK_SCHEMA, CHUNK_SCHEMA, FILTER_COLUMNS, StoredBlock, checksum, text_hash
from recall_service.store.terms import extra_terms_column

WHOLE_COLUMNS = (*BLOCK_SCHEMA.names, "start", "digest", "checksum")
IDENTIFYING = ("block_id", *FILTER_COLUMNS)
_identifying = attrgetter(*IDENTIFYING)


def block_table(blocks: Sequence[StoredBlock]) -> pa.Table:
    columns = zip(*map(msgspec.structs.astuple, blocks), strict=True)
    return pa.table(dict(zip(StoredBlock.__struct_fields__, columns, strict=True)), schema=BLOCK_SCHEMA)


def chunk_table(blocks: Sequence[StoredBlock], chunk_chars: int) -> pa.Table:
    if not blocks:
        return CHUNK_SCHEMA.empty_table()
    rows, wholes = [], []
    for number, block in enumerate(blocks):
        whole, identity = block.text, _identity(_identifying(block))
        digest = text_hash(whole)
        wholes.append((digest, checksum(block, digest), len(whole)))
        for start, end in spans(whole, chunk_chars):
            text = whole[start:end]
            hashed = digest if text is whole else text_hash(text)
            rows.append((number, text, _chunk_id(identity, start, hashed), start, hashed))
    owners, texts, *numbers = zip(*rows, strict=True)
    shared = block_table([msgspec.structs.replace(block, text="") for block in blocks])
    for name, values in zip(("digest", "checksum", "block_chars"), zip(*wholes, strict=True), strict=True):
        shared = shared.append_column(name, pa.array(values, CHUNK_SCHEMA.field(name).type))
    shared = shared.take(pa.array(owners, pa.int32()))
    text_column = pa.array(texts, pa.string())
    columns = dict(zip(shared.column_names, shared.columns, strict=True))
    columns |= dict(zip(("chunk_id", "start", "text_hash"), numbers, strict=True))
    return pa.table(columns | {"text": text_column, "terms": extra_terms_column(text_column)}, schema=CHUNK_SCHEMA)


def whole_blocks(chunks: pa.Table, *, verified: bool) -> dict[str, StoredBlock]:
    """The blocks that these chunk rows make up, by id. The rows have the `WHOLE_COLUMNS`.

    `verified` leaves out those that changed on disk. Written back, one would get a checksum that vouched for it.
    """
    ordered = chunks.sort_by([("block_id", "ascending"), ("start", "ascending")])
    pieces = zip(ordered["block_id"].to_pylist(), ordered["text"].to_pylist(), strict=True)
    texts = {name: "".join(text for _, text in group) for name, group in groupby(pieces, key=lambda piece: piece[0])}
    heads = ordered.filter(ordered["start"].to_numpy() == 0).drop_columns(["text", "start"]).to_pylist()
    blocks, firsts = {}, Counter(head["block_id"] for head in heads)
    for head in heads:
        sums = head.pop("digest"), head.pop("checksum")
        block = StoredBlock(**head, text=texts[head["block_id"]])
        digest = text_hash(block.text) if verified else 0
        if not verified or (firsts[block.block_id] == 1 and sums == (digest, checksum(block, digest))):
            blocks[block.block_id] = block
    return blocks


def is_intact(chunk: Mapping[str, Any]) -> bool:
    """Whether a row's text and labels still give its id. Lance keeps no checksums."""
    labels = (chunk[name] for name in IDENTIFYING)
    return bool(chunk["chunk_id"] == chunk_id_of(labels, chunk["start"], text_hash(chunk["text"])))


def chunk_id_of(labels: Iterable[object], start: int, hashed: int) -> int:
    """From its `IDENTIFYING` labels, its start and its text's hash."""
    return _chunk_id(_identity(labels), start, hashed)


def _identity(values: Iterable[object]) -> str:
    return "\0".join(map(str, values))


def _chunk_id(identity: str, start: int, hashed: int) -> int:
    return text_hash(f"{identity}\0{start}\0{hashed}")
