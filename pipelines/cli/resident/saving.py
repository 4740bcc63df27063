"""The write behind the `remember` tool."""

from typing import TYPE_CHECKING, Any

from recall_service.settings import Settings
from recall_service.startup import can_index
from recall_service.sync.binding import only_reads

if TYPE_CHECKING:
    from recall_service.server.backend import Remember


def note_saver(settings: Settings, memory: str | None) -> "Remember | None":
    """None if this host only reads: by its binding, its install or `--memory`."""
    return None if memory or only_reads(settings) or not can_index() else _save


def _save(settings: Settings, project: str | None = None, **options: Any) -> str:
    from funes_assets.curate.notes import save_note
    from pipelines.cli.options import named_project

    return save_note(settings, project=named_project(project), **options).summary()
