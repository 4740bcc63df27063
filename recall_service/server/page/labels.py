"""The choices of the page's filters."""

from recall_service.browse.catalog import read_catalog
from recall_service.store.memory import Memory
from recall_service.store.schema import NOTE

MAX_LABELS = 500


def filter_labels(memory: Memory) -> dict[str, list[str]]:
    """The values that each filter can take, the most recently used first."""
    latest_first = read_catalog(memory).activity[::-1]
    names = ("agent", "project", "host", "author")
    labels = {name: latest_first[name].unique().drop_null()[:MAX_LABELS].to_pylist() for name in names}
    return labels | {"agent": [agent for agent in labels["agent"] if agent != NOTE]}
