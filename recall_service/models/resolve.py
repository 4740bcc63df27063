"""From a model's name to its identity. After the first time this needs no network and no Hub client."""

import re

import msgspec

from recall_service.models.files import CONFIGS, cache_path, model_folder, pin, pin_revision, read_note, write_note
from recall_service.models.layout import Layout, read_layout
from recall_service.settings import EmbeddingSettings, Settings
from recall_service.store.state import ModelIdentity

AS_PUBLISHED = "as published"
"""The pooling of an identity that is only a name, as stamped by upstream. The rest is looked up when it is loaded."""
# These were trained with prompts, but only their model cards say so.
E5_FAMILY = re.compile(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2)?")


def resolve_identity(settings: Settings, name: str | None = None) -> ModelIdentity:
    """The model in the settings, or another that the owner names. The settings' overrides are for their own model."""
    chosen = settings.embedding if name in (None, settings.embedding.model) else EmbeddingSettings(model=name or "")
    return _identity(settings, *pin(settings, chosen.model, chosen.revision), chosen)


def hub_identity(settings: Settings, name: str) -> ModelIdentity:
    """A model that someone else names. It is never taken as a path."""
    return _identity(settings, name, pin_revision(settings, name), EmbeddingSettings())


def layout_of(settings: Settings, name: str, revision: str) -> Layout:
    note = cache_path(settings, "layout", name, revision)
    try:
        return msgspec.json.decode(read_note(note), type=Layout)
    except msgspec.DecodeError:
        layout = read_layout(name, model_folder(settings, name, revision, CONFIGS))
        write_note(note, msgspec.json.encode(layout).decode())
        return layout


def _identity(settings: Settings, name: str, revision: str, chosen: EmbeddingSettings) -> ModelIdentity:
    layout = layout_of(settings, name, revision)
    prompts = ("query: ", "passage: ") if E5_FAMILY.fullmatch(name) else (layout.query_prompt, layout.passage_prompt)
    return ModelIdentity(
        name=name,
        revision=revision,
        dimension=layout.dimension,
        pooling=chosen.pooling or layout.pooling,
        query_prompt=prompts[0] if chosen.query_prompt is None else chosen.query_prompt,
        passage_prompt=prompts[1] if chosen.passage_prompt is None else chosen.passage_prompt,
        chunk_chars=settings.index.chunk_chars,
    )
