"""Embedding on a Dask cluster. Workers get text and return vectors; they never see the memory."""

from collections import deque
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError

from funes_assets.embedding.engines import GPU_WORTHWHILE_TEXTS, bulk_embedder
from recall_service.errors import ModelUnavailable
from recall_service.models.converted import Floats
from recall_service.settings import load_settings
from recall_service.store.state import ModelIdentity

CONNECT_TIMEOUT_S = 10
WORKER_WAIT_S = 60
POLL_S = 2
BATCHES_PER_WORKER = 4


@dataclass(frozen=True, repr=False)
class _Batch:
    """It has no repr of its own because Dask logs the arguments of a task that fails."""

    model: ModelIdentity
    texts: list[str]


def embed_on_cluster(address: str, model: ModelIdentity, batches: Iterable[list[str]]) -> Generator[Floats]:
    """The scheduler hands a dead worker's batches to another."""
    try:
        with Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False) as client:
            running: deque[Future] = deque()
            for texts in batches:
                running.append(client.submit(_embed, _Batch(model, texts), pure=False))
                while len(running) > BATCHES_PER_WORKER * max(1, len(client.nthreads())):
                    yield _result(client, running.popleft())
            while running:
                yield _result(client, running.popleft())
    except (OSError, ValueError, ImportError, KilledWorker, FutureCancelledError, RuntimeError) as error:
        raise ModelUnavailable(
            f"The Dask cluster at {address} did not do the work ({type(error).__name__}). Check that it is up and "
            "that its workers have this release of funes-pipeline, or unset embedding.dask_scheduler."
        ) from None


def _result(client: Client, future: Future) -> Floats:
    while True:
        try:
            vectors: Floats = future.result(timeout=POLL_S)
            return vectors
        except TimeoutError:
            client.wait_for_workers(1, timeout=WORKER_WAIT_S)  # With none left, the batch would wait for ever.


def _embed(batch: _Batch) -> Floats:
    # The worker's own settings say where its cache is and which engine suits it.
    return bulk_embedder(load_settings(), batch.model, GPU_WORTHWHILE_TEXTS).embed_passages(batch.texts)
