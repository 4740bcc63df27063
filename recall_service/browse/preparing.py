"""Making the summaries that reads need ahead of the first one."""

from recall_service.browse.catalog import ACTIVITY
from recall_service.browse.ngrams import NGRAMS
from recall_service.store.memory import Memory
from recall_service.store.summaries import sweep_summaries


def prepare_summaries(memory: Memory) -> None:
    def prepare() -> None:
        for kind in (ACTIVITY, NGRAMS) if (chunks := memory.chunks()) is not None else ():
            kind.read(memory, chunks)

    memory.reading(prepare)
    sweep_summaries(memory)
