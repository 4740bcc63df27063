"""Vectors for text that was pulled from a remote with another model. A host that only reads never runs `index`."""

from contextlib import suppress
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from recall_service.progress import Progress, unwatched
from recall_service.settings import Settings
from recall_service.store.state import read_state
from recall_service.sync.mirror import bound_mirrors

if TYPE_CHECKING:
    from funes_assets.embedding.fill import EmbedReport


def embed_pulled(settings: Settings, progress: Progress = unwatched) -> "EmbedReport | None":
    """None if there is no such remote, or another process is at it."""
    model = read_state(settings.memory_dir).model
    if not (remotes := [mirror.remote for mirror in bound_mirrors(settings)[1:] if mirror.manifest.model != model]):
        return None
    from funes_assets.embedding.fill import embed_pending  # It imports Lance, which an idle pull does without.
    from recall_service.store.compaction import compact
    from recall_service.store.memory import Memory

    with suppress(Timeout), FileLock(settings.memory_dir / "embed-pulled.lock", blocking=False):
        if (report := embed_pending(settings, remotes=remotes, progress=progress)).chunks:
            compact(Memory(settings.memory_dir))
        return report
    return None
