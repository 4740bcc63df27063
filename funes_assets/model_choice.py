"""Which model and chunking the settings ask for, and moving the memory's pointer to them.

The settings and the memory may differ for good: after `reembed --model`, a rollback, or another host's change. So
the settings ask for a change only when they were edited since this host last moved the pointer.
"""

import msgspec

from recall_service.files import write_atomically
from recall_service.models.resolve import resolve_identity
from recall_service.settings import EmbeddingSettings, IndexSettings, Settings
from recall_service.store.memory import Memory
from recall_service.store.state import CHUNKER_VERSION, ModelIdentity
from recall_service.store.writer import activate_model, rechunk

FIRST, REEMBED, ROLLBACK = "first", "reembed", "rollback"
CHOICE_FILE = "model-choice.json"


class _Choice(msgspec.Struct, frozen=True):
    model: tuple[str | None, ...]
    chunk_chars: int


def wanted_change(settings: Settings, memory: Memory) -> ModelIdentity | None:
    """What an edit of the settings, or a release with a new chunker, asks to replace the model in force with."""
    if (active := memory.state.model) is None:
        return None
    edited = _choice(settings.embedding, settings.index).model != _applied(memory).model
    wanted = msgspec.structs.replace(
        resolve_identity(settings) if edited else active,
        chunk_chars=wanted_chunk_chars(settings, memory),
        chunker=max(active.chunker, CHUNKER_VERSION),
    )
    return None if wanted == active else wanted


def wanted_chunk_chars(settings: Settings, memory: Memory) -> int:
    active, edited = memory.state.model, settings.index.chunk_chars != _applied(memory).chunk_chars
    return settings.index.chunk_chars if edited or active is None else active.chunk_chars


def recut(memory: Memory, model: ModelIdentity) -> None:
    """Cut the stored text as `model` wants it, unless it is cut so already."""
    state = memory.state
    active = state.model or model
    if not state.chunk_chars == active.chunk_chars == model.chunk_chars or active.chunker != model.chunker:
        rechunk(memory, model.chunk_chars)


def adopt(settings: Settings, memory: Memory, model: ModelIdentity, reason: str) -> None:
    with memory.lock():
        activate_model(memory, model, reason)
        write_atomically(memory.folder / CHOICE_FILE, msgspec.json.encode(_choice(settings.embedding, settings.index)))


def _choice(embedding: EmbeddingSettings, index: IndexSettings) -> _Choice:
    model = (embedding.model, embedding.revision, embedding.pooling, embedding.query_prompt, embedding.passage_prompt)
    return _Choice(model, index.chunk_chars)


def _applied(memory: Memory) -> _Choice:
    try:
        return msgspec.json.decode((memory.folder / CHOICE_FILE).read_bytes(), type=_Choice)
    except (FileNotFoundError, msgspec.DecodeError):
        return _choice(EmbeddingSettings(), IndexSettings())
