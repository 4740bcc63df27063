"""What to say when a question about a project finds nothing."""

from recall_service.browse.project_names import project_hint
from recall_service.errors import NotFound
from recall_service.store.memory import Memory


def not_found(memory: Memory, project: str | None, message: str) -> NotFound:
    """A project that the memory does not hold is the likelier cause."""
    return NotFound(project_hint(memory, project) or message)
