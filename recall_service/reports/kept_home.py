"""What the owner's exclusions and routes hold back, and what exclusions came too late for."""

from collections import Counter

import msgspec

from recall_service.remote.layout import BLOCKS
from recall_service.reports.leaving import without_route
from recall_service.settings import Settings
from recall_service.store.filters import one_of
from recall_service.store.memory import Memory
from recall_service.sync.exclusions import EXCLUDED, sessions_kept_home
from recall_service.sync.keys import read_keys
from recall_service.sync.mirror import bound_mirrors


class KeptHome(msgspec.Struct, frozen=True, kw_only=True):
    project: str
    reason: str
    sessions: int
    on_remote: int
    """Blocks that were published before the exclusion. Only `forget` takes them back."""


def kept_home(settings: Settings, memory: Memory) -> list[KeptHome]:
    if not (mirrors := bound_mirrors(settings)):
        return []
    unrouted = without_route(settings, memory).group_by(["session_id", "stays"]).aggregate([]).to_pydict()
    reasons = dict(zip(unrouted["session_id"], unrouted["stays"], strict=True)) | sessions_kept_home(settings, memory)
    if not reasons:
        return []
    heads = memory.heads(["session_id", "project"], one_of("session_id", reasons))
    projects = dict(zip(heads["session_id"].to_pylist(), heads["project"].to_pylist(), strict=True))
    published: Counter[str] = Counter()
    for mirror in mirrors:
        counts = read_keys(mirror, BLOCKS)["session_id"].value_counts().to_pylist()
        published.update({row["values"]: row["counts"] for row in counts})
    sessions: Counter[tuple[str, str]] = Counter()
    on_remote: Counter[tuple[str, str]] = Counter()
    for session_id, project in projects.items():
        sessions[key := (project, reasons[session_id])] += 1
        on_remote[key] += published[session_id] * (reasons[session_id] == EXCLUDED)
    return [
        KeptHome(project=project, reason=reason, sessions=count, on_remote=on_remote[project, reason])
        for (project, reason), count in sorted(sessions.items())
    ]
