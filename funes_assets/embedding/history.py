"""The states that the memory has been in, and what its tables hold now."""

from dataclasses import dataclass

import lancedb

from recall_service.settings import Settings
from recall_service.store.memory import Memory, vectors_table
from recall_service.store.state import ModelIdentity
from recall_service.store.vectors import pending_chunks
from recall_service.times import iso


@dataclass(frozen=True)
class State:
    number: int
    at: str
    reason: str
    model: ModelIdentity
    table: str
    active: bool
    vectors_pending: int
    """What a rollback to it would have to embed, as the text is cut now."""


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    size_bytes: int
    fragments: int
    indexes: int
    version: int
    versions_kept: int
    written_at: str


@dataclass(frozen=True)
class History:
    states: list[State]
    tables: list[Table]


def read_history(settings: Settings) -> History:
    memory = Memory(settings.memory_dir)
    steps = memory.state.history
    pending = {
        model: len(pending_chunks(memory, model, tools=settings.embedding.tools))
        for model in {step.model for step in steps}
    }
    states = [
        State(
            n, iso(step.at_ms), step.reason, step.model, vectors_table(step.model), n == len(steps), pending[step.model]
        )
        for n, step in enumerate(steps, start=1)
    ]
    return History(states, memory.reading(lambda: [_table(memory, name) for name in memory.table_names()]))


def _table(memory: Memory, name: str) -> Table:
    table = lancedb.connect(memory.folder).open_table(name)
    statistics, versions = table.stats(), table.list_versions()
    return Table(
        name=name,
        rows=statistics["num_rows"],
        size_bytes=statistics["total_bytes"],
        fragments=statistics["fragment_stats"]["num_fragments"],
        indexes=statistics["num_indices"],
        version=table.version,
        versions_kept=len(versions),
        written_at=iso(int(max(version["timestamp"] for version in versions).timestamp() * 1000)),
    )
