"""Which sessions descend from which: subagents, forks, and theirs in turn."""

from collections import defaultdict
from collections.abc import Iterable

from recall_service.store.memory import Memory


def with_descendants(memory: Memory, session_ids: Iterable[str]) -> set[str]:
    links = memory.heads(["parent_session_id", "session_id"], "parent_session_id IS NOT NULL")
    children: defaultdict[str, list[str]] = defaultdict(list)
    for link in links.group_by(links.column_names).aggregate([]).to_pylist():
        children[link["parent_session_id"]].append(link["session_id"])
    family: set[str] = set()
    newest = set(session_ids)
    while newest:
        family |= newest
        newest = {child for parent in newest for child in children[parent]} - family
    return family
