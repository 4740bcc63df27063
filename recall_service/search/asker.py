"""What the caller's session and folder change about a search."""

import functools
import time
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recall_service.errors import BadInput
from recall_service.search.caller import Caller
from recall_service.search.outlines import Outlines
from recall_service.search.request import RecallRequest
from recall_service.store.aliases import project_here
from recall_service.store.context_cuts import AGENTS_WITH_CUTS, last_cut_ms
from recall_service.store.lookups import Rows
from recall_service.times import now_ms

HERE = "."
PROJECT_KEPT_S = 10
LIVE_MS = 30 * 60_000
NOTICED_MATCHES = 3


@dataclass(frozen=True)
class Asker:
    caller: Caller = field(default_factory=Caller)
    project: str | None = None
    in_context: list[int] = field(default_factory=list)
    """The chunks of its own session that the agent is known to have before it still."""

    def perhaps_own(self, rows: pa.Table) -> NDArray[np.bool_]:
        """Rows that may be in its context. Hiding one that is not would lose it, so these are only marked down."""
        caller, sessions = self.caller, rows["session_id"].to_numpy()
        if caller.session_id:
            return np.array((sessions == caller.session_id) & (caller.agent not in AGENTS_WITH_CUTS))
        if caller.started_ms is None:
            return np.zeros(len(rows), bool)
        ts_ms = rows["ts_ms"].to_numpy()
        live = (rows["agent"].to_numpy() == caller.agent) & (rows["project"].to_numpy() == self.project)
        live &= ts_ms >= max(caller.started_ms, now_ms() - LIVE_MS)
        return np.array(live & (sessions == sessions[np.argmax(ts_ms * live)]))

    def remarks(self, *best_first: pa.Array | pa.ChunkedArray) -> list[str]:
        """A subagent shares its parent's id and not its context, so what is left out must stay within reach."""
        leaders = {chunk_id for found in best_first for chunk_id in found[:NOTICED_MATCHES].to_pylist()}
        if leaders.isdisjoint(self.in_context):
            return []
        return [f"Your own session is left out. To search it, recall with session_id {self.caller.session_id}."]


def with_project_named(request: RecallRequest, own_folder: Path) -> RecallRequest:
    if request.filters.project != HERE:
        return request
    filters = msgspec.structs.replace(request.filters, project=callers_project(request.caller, own_folder))
    return msgspec.structs.replace(request, filters=filters)


def callers_project(caller: Caller, own_folder: Path) -> str:
    """The one that `HERE` stands for."""
    if not caller.folder:
        raise BadInput("Your folder is not known, so `.` names no project. Give the project's name.")
    return _project_of(own_folder, caller.folder)


def find_asker(request: RecallRequest, own_folder: Path, chunks: Rows, outlines: Outlines) -> Asker:
    """`own_folder` is this host's memory, also where another is searched."""
    if request.session_id:
        return Asker()
    caller, in_context = request.caller, []
    named = caller.session_id if caller.agent in AGENTS_WITH_CUTS else None
    if named and (outline := outlines.of(chunks, [named]).get(named)):
        in_context = outline.after(last_cut_ms(own_folder, named))
    return Asker(caller, caller.folder and _project_of(own_folder, caller.folder), in_context)


def _project_of(own_folder: Path, folder: str) -> str:
    return _recent_project(own_folder, folder, int(time.monotonic() / PROJECT_KEPT_S))


@functools.lru_cache(maxsize=64)
def _recent_project(own_folder: Path, folder: str, period: int) -> str:
    return project_here(own_folder, folder)
