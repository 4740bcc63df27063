"""`memory.json`: the format version, and the one pointer that says which model and chunking are in force."""

from pathlib import Path

import msgspec
import xxhash

from recall_service.errors import MemoryUnusable
from recall_service.files import write_atomically

FORMAT_VERSION = 1
CHUNKER_VERSION = 1
"""Raised when `chunking.spans` or `chunking.windows` would cut the same text differently."""


class ModelIdentity(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that decides a text's vectors. Vectors of two identities never meet."""

    name: str
    revision: str
    dimension: int
    pooling: str
    query_prompt: str = ""
    passage_prompt: str = ""
    chunk_chars: int = 1500
    chunker: int = CHUNKER_VERSION

    @property
    def fingerprint(self) -> str:
        return xxhash.xxh3_64_hexdigest(msgspec.json.encode(self))


class Activation(msgspec.Struct, frozen=True, kw_only=True):
    """One move of the pointer."""

    model: ModelIdentity
    at_ms: int
    reason: str


class MemoryState(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    chunk_chars: int = 1500
    """The size that new blocks are cut to."""
    history: tuple[Activation, ...] = ()

    @property
    def model(self) -> ModelIdentity | None:
        return self.history[-1].model if self.history else None


class _Versioned(msgspec.Struct):
    format: int


def read_state(path: Path) -> MemoryState:
    try:
        raw = path.read_bytes()
        if (found := msgspec.json.decode(raw, type=_Versioned).format) > FORMAT_VERSION:
            raise MemoryUnusable(f"{path.parent} has format {found}, newer than this release. Upgrade funes-pipeline.")
        return msgspec.json.decode(raw, type=MemoryState)
    except FileNotFoundError:
        return MemoryState()
    except msgspec.DecodeError:
        raise MemoryUnusable(f"{path} is damaged. Delete that file and run `funes index`: no text is lost.") from None


def write_state(path: Path, state: MemoryState) -> None:
    write_atomically(path, msgspec.json.encode(state))
