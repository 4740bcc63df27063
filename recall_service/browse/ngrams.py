"""Which blocks may hold a string: a Bloom filter of 4-grams for each page of a fragment's text.

The word index cannot say, since it stems and knows no parts of words. Lance's n-gram index sees one chunk at a time,
so it misses a string that lies across two. Case and spacing are left out here, so one index serves every scan.
"""

from collections.abc import Iterator

import lance
import numpy as np
import pyarrow as pa

from recall_service.browse.candidates import Candidates, together
from recall_service.browse.whole_texts import whole_texts
from recall_service.store.colours import without_colours
from recall_service.store.filters import SEARCHED
from recall_service.store.memory import Memory
from recall_service.store.summaries import Summaries

SPACES = " \t\r\n\f\v\xa0\u202f\u3000"
GRAM_BYTES = 4
PAGE_BYTES = 4096
OVERLAP_BYTES = 128
"""A page's filter covers this much of the next page too, so a string of this length is whole in one of them."""
HASH_BITS = 13
STEP_PAGES = 16  # Few enough that a step's arrays stay in the processor's cache.
_MULTIPLIER = np.uint32(0x9E3779B1)
_ROW_BITS = 32  # The lower half of a row's address is its place in its fragment.
_SPACE_BYTES = SPACES.encode()
_BIT_VALUES = (128 >> np.arange(8, dtype=np.uint8))[:, None]
_BLOCK = np.dtype(
    [("row", "<u4"), ("rows", "<u4"), ("ts_ms", "<i8"), ("first_page", "<u4"), ("last_page", "<u4"), ("is_cut", "?")]
)


def find_candidates(memory: Memory, chunks: lance.LanceDataset, text: str) -> Candidates:
    """Every block that holds the text, in any case and spacing and with any colour codes, and a few that do not."""
    needle = _plain(text)
    # A long string often opens with what many others do, so its end is tried too.
    probes = [_hashes(part) for part in {needle[:OVERLAP_BYTES], needle[-OVERLAP_BYTES:]}]
    summaries, found, first_position = NGRAMS.read(memory, chunks), [], 0
    for fragment in chunks.get_fragments():
        blocks, lacks = (column.chunk(0).buffers()[-1] for column in summaries[fragment.fragment_id].columns)
        by_hash = np.frombuffer(lacks, np.uint8).reshape(1 << HASH_BITS, -1)
        held = [~np.bitwise_or.reduce(by_hash[hashes]) for hashes in probes]
        if all(pages.any() for pages in held):
            chosen = np.frombuffer(blocks, _BLOCK)
            for pages in held:
                before = np.concatenate([[0], np.cumsum(np.unpackbits(pages), dtype=np.int32)])
                chosen = chosen.compress(before.take(chosen["last_page"] + 1) > before.take(chosen["first_page"]))
            row = chosen["row"].astype(np.int64)
            # A deletion moves the rows after it.
            positions = np.where(chosen["is_cut"] | bool(fragment.num_deletions), -1, first_position + row)
            found.append(
                Candidates((fragment.fragment_id << _ROW_BITS) + row, positions, chosen["rows"], chosen["ts_ms"])
            )
        first_position += fragment.physical_rows - fragment.num_deletions
    return together(found)


def _summarise(chunks: lance.LanceDataset, fragment: lance.LanceFragment) -> pa.Table:
    """`lacks` has a row for each hash and a bit for each page. Zeroed by a damaged disk, it still hides nothing."""
    blocks, filters, pages = [np.zeros(0, _BLOCK)], [np.zeros((0, 1 << HASH_BITS), np.uint8)], 0
    for batch in whole_texts(chunks, ["ts_ms"], SEARCHED, fragments=[fragment], with_row_address=True):
        written = batch["text"].to_pylist()
        texts = [_plain(f"{text}{without_colours(text)}" if "\x1b" in text else text) for text in written]
        sizes = np.array([len(text) for text in texts], np.int64)
        ends, own = np.cumsum(sizes), np.zeros(len(batch), _BLOCK)
        own["row"] = batch["_rowaddr"].to_numpy() % (1 << _ROW_BITS)
        for name in ("rows", "ts_ms", "is_cut"):
            own[name] = batch[name].to_numpy()
        own["first_page"], own["last_page"] = pages + (ends - sizes) // PAGE_BYTES, pages + ends // PAGE_BYTES
        blocks.append(own)
        filters += _filters(b"".join(texts))
        pages = 8 * sum(map(len, filters))
    return pa.table({"blocks": [np.concatenate(blocks).tobytes()], "lacks": [np.concatenate(filters).T.tobytes()]})


NGRAMS = Summaries("ngrams-2", _summarise, follows_deletions=False)


def _filters(content: bytes) -> Iterator[np.ndarray]:
    """Each row has the bits of eight pages, which are set for the hashes that a page lacks."""
    step, view = STEP_PAGES * PAGE_BYTES, memoryview(content)
    for start in range(0, len(content) + 1, step):
        hashes = _hashes(view[start : start + step + OVERLAP_BYTES]).astype(np.intp)
        lacks = np.ones((STEP_PAGES, 1 << HASH_BITS), np.uint8)
        for page, own in enumerate(lacks):
            own[hashes[page * PAGE_BYTES : (page + 1) * PAGE_BYTES + OVERLAP_BYTES]] = 0
        # Many times faster than `packbits` across rows.
        yield np.bitwise_or.reduce(lacks.reshape(-1, 8, 1 << HASH_BITS) * _BIT_VALUES, axis=1)


def _plain(text: str) -> bytes:
    """The bytes of wide spaces go from other characters too, which costs nothing while both sides lose them."""
    return text.casefold().encode(errors="replace").translate(None, _SPACE_BYTES)


def _hashes(content: bytes | memoryview) -> np.ndarray:
    grams = np.ndarray(max(len(content) - GRAM_BYTES + 1, 0), "<u4", content, strides=(1,)).copy()
    grams *= _MULTIPLIER
    grams >>= 32 - HASH_BITS
    return grams
