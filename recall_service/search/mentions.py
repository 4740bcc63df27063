"""The chunks that name a file."""

import re

import lance
import pyarrow as pa

from recall_service.errors import BadInput
from recall_service.search.candidates import distinct
from recall_service.search.words import all_words, search_words

MAX_MENTIONS = 1000


def mentions(chunks: lance.LanceDataset, path: str, where: str | None) -> pa.Table:
    """Newest first. Checkouts lie in different places, so only the name and the folder just above it must match."""
    parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")]
    if not parts:
        raise BadInput("Name a file, such as src/cart.py.")
    name = re.escape(parts[-1])
    before = rf"(?:(?<![\w./\\-])(?:\./)?|\b{re.escape(parts[-2])}[/\\]+)" if len(parts) > 1 else r"(?<![\w.-])"
    pattern = re.compile(rf"{name}(?![\w-]|\.\w)")
    whole = re.compile(before + pattern.pattern)
    columns = ["chunk_id", "text_hash", "ts_ms", "block_type", "text"]
    rows = search_words(chunks, all_words(parts[-1]), columns, MAX_MENTIONS, where)

    def names_it(text: str) -> bool:
        # A pattern that starts with the name is searched for many times faster, so it goes first.
        return bool((found := pattern.search(text)) and whole.search(text, max(0, found.start() - len(path) - 2)))

    return distinct(rows.filter(pa.array(map(names_it, rows["text"].to_pylist()), pa.bool_())), "ts_ms", "descending")
