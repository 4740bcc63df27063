"""Larger inputs made from the corpus. Each copy has its own ids and, in a third of its words, its own spelling."""

import re
import uuid
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from benchmarks.harness import Bench, Machine
from recall_service.browse.preparing import prepare_summaries
from recall_service.store.compaction import compact
from recall_service.store.derived.update import update_derived
from recall_service.store.memory import Memory
from recall_service.store.schema import block_id
from recall_service.store.vectors import pending_chunks, put_vectors
from recall_service.store.writer import put_blocks

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MILLISECONDS = re.compile(r"\.\d{3}Z\"")
# Between spaces, a word is inside a JSON string and is none of the format's own names.
_WORD = re.compile(r" [a-z]{4,}(?= )")
VECTOR_NOISE = 0.02


def respelt(text: str, copy: int) -> str:
    suffix = "q" + "".join(chr(ord("a") + int(digit)) for digit in str(copy))
    return _WORD.sub(lambda word: word[0] + suffix * ((zlib.crc32(word[0].encode()) + copy) % 3 == 0), text)


def multiplied_transcripts(bench: Bench, times: int) -> Path:
    home = bench.machine(like=bench.transcripts).home
    originals = [path for path in home.rglob("*.jsonl") if _UUID.search(str(path.relative_to(home)))]
    for copy in range(1, times):

        def renamed(text: str, copy: int = copy) -> str:
            return _UUID.sub(lambda old: str(uuid.uuid5(uuid.NAMESPACE_OID, f"{old[0]}{copy}")), text)

        for path in originals:
            target = home / renamed(str(path.relative_to(home)))
            target.parent.mkdir(parents=True, exist_ok=True)
            text = _MILLISECONDS.sub(f'.{copy:03}Z"', renamed(path.read_bytes().decode()))
            target.write_bytes(respelt(text, copy).encode())
    return home


def multiplied_memory(bench: Bench, chunks: int) -> Machine:
    """Written straight to the store. A copy's vectors are real ones with noise added, as embedding would take long."""
    machine = bench.machine(like=bench.indexed.home)
    memory, rng = Memory(machine.settings.memory_dir), np.random.default_rng(0)
    model, originals = memory.state.model, list(memory.blocks())
    real = np.stack(memory.vectors(model).to_table(columns=["vector"])["vector"].to_numpy())
    windows_a_chunk = len(real) / memory.count("block_type IN ('text', 'thinking')")
    for copy in range(1, -(-chunks // memory.count())):
        blocks = [
            msgspec.structs.replace(
                block,
                block_id=block_id(block.block_id, "", copy),
                session_id=f"{copy}-{block.session_id}",
                text=respelt(block.text, copy),
            )
            for block in originals
        ]
        put_blocks(memory, blocks)
        pending = pending_chunks(memory, model, tools=False)
        hashes = np.unique(pending["text_hash"].to_numpy())
        rows = np.arange(int(len(hashes) * windows_a_chunk))
        values = real[rows % len(real)] + rng.normal(0, VECTOR_NOISE, (len(rows), model.dimension))
        values /= np.linalg.norm(values, axis=1, keepdims=True)  # A push takes any other length for damage.
        vectors = {
            "text_hash": hashes[rows % len(hashes)],
            "window": (rows // len(hashes)).astype(np.int16),
            "vector": pa.FixedSizeListArray.from_arrays(values.astype(np.float16).ravel(), model.dimension),
        }
        put_vectors(memory, model, pa.table(vectors), pending)
        compact(memory)
    update_derived(memory)
    prepare_summaries(memory)
    return machine
