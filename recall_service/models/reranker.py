"""The cross-encoder, which reads a query and a passage together."""

from collections.abc import Sequence

import numpy as np

from recall_service.models.converted import ConvertedModel, Floats, load_converted, on_all_cores
from recall_service.models.files import pin
from recall_service.settings import Settings

SPECIAL_TOKENS = 3


class Reranker:
    def __init__(self, model: ConvertedModel) -> None:
        self._model = model

    def score(self, query: str, passages: Sequence[str], max_tokens: int) -> Floats:
        """A logit for each passage. A pair is cut to `max_tokens`, of which the query takes at most half."""
        room = min(max_tokens, self._model.max_tokens) - SPECIAL_TOKENS
        asked = self._model.tokens(query, room // 2)

        def logit(passage: str) -> Floats:
            return self._model.run(asked, self._model.tokens(passage, room - len(asked)))

        return np.array(on_all_cores(logit, passages), np.float32).reshape(len(passages))


def load_reranker(settings: Settings) -> Reranker:
    """Raises `ModelUnavailable`. The weights are loaded once a process."""
    return Reranker(load_converted(settings, *pin(settings, settings.recall.reranker), "score"))
