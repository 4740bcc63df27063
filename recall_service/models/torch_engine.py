"""The sentence-transformers engine: any model, on a GPU when there is one. It needs the torch extra."""

import functools
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling
from transformers.utils import logging as transformers_logging

from recall_service.errors import ModelUnavailable
from recall_service.models.converted import Floats
from recall_service.models.files import model_folder
from recall_service.models.layout import read_layout
from recall_service.settings import Settings
from recall_service.store.state import ModelIdentity

CPU_BATCH_TEXTS, GPU_BATCH_TEXTS = 32, 256


class TorchEmbedder:
    def __init__(self, model: SentenceTransformer, identity: ModelIdentity) -> None:
        self._model, self._identity = model, identity
        self._turn = threading.Lock()  # Its tokenizer is reconfigured by each call.

    def embed_query(self, text: str) -> Floats:
        vector: Floats = self._encode([text], self._identity.query_prompt)[0]
        return vector

    def embed_passages(self, texts: Sequence[str]) -> Floats:
        return self._encode(texts, self._identity.passage_prompt)

    def _encode(self, texts: Sequence[str], prompt: str) -> Floats:
        with self._turn:
            vectors = self._model.encode(
                [text.encode(errors="replace").decode() for text in texts],
                prompt=prompt,
                batch_size=GPU_BATCH_TEXTS if has_gpu() else CPU_BATCH_TEXTS,
                normalize_embeddings=True,
                show_progress_bar=False,
            )
        return np.asarray(vectors, np.float32).reshape(len(texts), self._identity.dimension)


def has_gpu() -> bool:
    return bool(torch.cuda.is_available() or torch.backends.mps.is_available())


def load(settings: Settings, identity: ModelIdentity) -> TorchEmbedder:
    return _load(model_folder(settings, identity.name, identity.revision), identity)


@functools.lru_cache(maxsize=2)
def _load(folder: Path, identity: ModelIdentity) -> TorchEmbedder:
    own_pooling = read_layout(identity.name, folder).pooling
    transformers_logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    # Most processors are slow at 16-bit floats, and the library prints a warning about it.
    options = {"use_safetensors": True, "dtype": "auto" if has_gpu() else torch.float32}
    try:
        model = SentenceTransformer(str(folder), trust_remote_code=False, local_files_only=True, model_kwargs=options)
        if identity.pooling != own_pooling:
            model[1] = Pooling(model[0].get_embedding_dimension(), identity.pooling)
    except Exception as error:  # noqa: BLE001  Each library beneath it raises its own kind.
        reason = str(error).partition("\n")[0][:200]
        raise ModelUnavailable(
            f"Cannot load {identity.name}: {reason}. It must have model.safetensors and need no code of its own."
        ) from None
    return TorchEmbedder(model, identity)
