"""Which model and chunking the settings ask for. It opens no table, since every `funes index` asks.

The settings and the memory may differ for good: after `reembed --model`, a rollback, or another host's change. So
the settings ask for a change only when they were edited since this host last acted on them.
"""

import msgspec

from recall_service.files import write_atomically
from recall_service.models.resolve import resolve_identity
from recall_service.settings import EmbeddingSettings, IndexSettings, Settings
from recall_service.store.state import CHUNKER_VERSION, ModelIdentity, read_state

CHOICE_FILE = "model-choice.json"
MODEL_KEYS = ("model", "revision", "pooling", "query_prompt", "passage_prompt")


class _Choice(msgspec.Struct, frozen=True):
    embedding: dict[str, str]
    chunk_chars: int

    def label(self, chunker: int) -> str:
        stated = self.embedding | {"chunk_chars": self.chunk_chars, "chunker": chunker}
        return " ".join(f"{key}={value}" for key, value in stated.items())


def wanted_label(settings: Settings) -> str:
    return _choice(settings.embedding, settings.index).label(CHUNKER_VERSION)


def applied_label(settings: Settings) -> str:
    """It equals `wanted_label` unless there is a change to make."""
    active = _active(settings)
    return _applied(settings).label(min(active.chunker, CHUNKER_VERSION)) if active else wanted_label(settings)


def wanted_change(settings: Settings) -> ModelIdentity | None:
    """What an edit of the settings, or a release with a new chunker, asks to replace the model in force with."""
    if (active := _active(settings)) is None or applied_label(settings) == wanted_label(settings):
        return None
    edited = _choice(settings.embedding, settings.index).embedding != _applied(settings).embedding
    model = resolve_identity(settings) if edited else active
    return msgspec.structs.replace(model, chunk_chars=wanted_chunk_chars(settings), chunker=CHUNKER_VERSION)


def wanted_chunk_chars(settings: Settings) -> int:
    active, edited = _active(settings), settings.index.chunk_chars != _applied(settings).chunk_chars
    return settings.index.chunk_chars if edited or active is None else active.chunk_chars


def record_choice(settings: Settings) -> None:
    """Note that the settings as they stand have been acted on, or overruled."""
    choice = _choice(settings.embedding, settings.index)
    write_atomically(settings.memory_dir / CHOICE_FILE, msgspec.json.encode(choice))


def _choice(embedding: EmbeddingSettings, index: IndexSettings) -> _Choice:
    stated = {key: value for key in MODEL_KEYS if (value := getattr(embedding, key)) is not None}
    return _Choice(stated, index.chunk_chars)


def _applied(settings: Settings) -> _Choice:
    try:
        return msgspec.json.decode((settings.memory_dir / CHOICE_FILE).read_bytes(), type=_Choice)
    except (FileNotFoundError, msgspec.DecodeError):
        return _choice(EmbeddingSettings(), IndexSettings())


def _active(settings: Settings) -> ModelIdentity | None:
    return read_state(settings.memory_dir / "memory.json").model
