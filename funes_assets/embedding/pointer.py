"""The two writes of a model change that are not vectors: cutting the text again, and moving the pointer."""

from funes_assets.embedding.choice import record_choice
from recall_service.settings import Settings
from recall_service.store.memory import Memory
from recall_service.store.state import ModelIdentity
from recall_service.store.writer import activate_model, rechunk

FIRST, REEMBED, ROLLBACK = "first", "reembed", "rollback"


def recut(memory: Memory, model: ModelIdentity) -> None:
    """Cut the stored text as `model` wants it, unless it is cut so already."""
    state = memory.state
    active = state.model or model
    if not state.chunk_chars == active.chunk_chars == model.chunk_chars or active.chunker != model.chunker:
        rechunk(memory, model.chunk_chars)


def adopt(settings: Settings, memory: Memory, model: ModelIdentity, reason: str) -> None:
    with memory.lock():
        activate_model(memory, model, reason)
        record_choice(settings)
