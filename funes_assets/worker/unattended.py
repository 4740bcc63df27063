"""Steps that run with nobody watching. A failure goes to `status`, and never stops the next step."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from funes_assets.ingest.run import ingest
from recall_service.agent_homes import AGENTS
from recall_service.agents.install.records import read_installation
from recall_service.errors import FunesError, MissingExtra, describe
from recall_service.settings import Settings, load_settings
from recall_service.store.events import record_event
from recall_service.store.ledger import record_outcome

DERIVE_STEP_S = 5
EXCLUSIONS = ("FUNES_INDEX_EXCLUDE", "FUNES_PUBLISH_EXCLUDE")


def attempt(settings: Settings, task: str, step: Callable[[Settings], object]) -> None:
    """The step gets this home's settings as they stand now, and does not run if they cannot be read."""
    try:
        step(_current(settings))
    except Exception as error:  # noqa: BLE001
        with suppress(FunesError, OSError):
            record_outcome(settings, task, _explain(error))


def index_step(settings: Settings, by: str, agents: Sequence[str] | None, deadline: float) -> None:
    """`by` says in the journal who did the work."""

    def index(current: Settings) -> None:
        journal_chunks(current, by, ingest(current, agents=agents, deadline=deadline).by_agent)

    attempt(settings, "index", index)


def embed_step(
    settings: Settings, by: str, deadline: float, max_chunks: int | None = None, *, mid_session: bool = False
) -> None:
    """Bring the derived tables up to date, embed some of the backlog, and merge what small writes have left behind."""

    def derive(current: Settings) -> None:
        from recall_service.store.derived.update import update_derived
        from recall_service.sync.open import open_memory

        update_derived(open_memory(current), deadline=min(deadline, time.monotonic() + DERIVE_STEP_S))

    def embed(current: Settings) -> None:
        from funes_assets.embedding.fill import embed_pending

        for agent, chunks in embed_pending(current, max_chunks=max_chunks, deadline=deadline).by_agent.items():
            record_event(current, "vectors", by, {"chunks": chunks}, agent)

    def compact(current: Settings) -> None:
        from recall_service.store.compaction import compact
        from recall_service.sync.open import open_memory

        compact(open_memory(current), mid_session=mid_session)
        record_outcome(current, "upkeep")

    attempt(settings, "index", derive)
    attempt(settings, "embed", embed)
    attempt(settings, "upkeep", compact)


def journal_chunks(settings: Settings, by: str, by_agent: Mapping[str, Mapping[str, int]]) -> None:
    for agent, counts in by_agent.items():
        if any(counts.values()):
            record_event(settings, "chunks", by, counts, agent)


def _current(settings: Settings) -> Settings:
    """An agent started from a desktop menu lacks the shell's variables, so those that `add` saw fill in.

    Exclusions add up, whichever agent they were given for.
    """
    added = [found.variables for agent in AGENTS if (found := read_installation(settings, agent))]
    for name, value in (item for variables in added for item in variables.items()):
        os.environ.setdefault(name, value)
    environ = os.environ.copy()
    exclusions = {name: ",".join(variables.get(name, "") for variables in (environ, *added)) for name in EXCLUSIONS}
    return load_settings(environ | exclusions | {"FUNES_HOME": str(settings.home)})


def _explain(error: Exception) -> str:
    return describe(MissingExtra("pipeline", "Indexing") if isinstance(error, ModuleNotFoundError) else error)
