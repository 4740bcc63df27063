"""Running a job in this process, on the home's instance, and reading from its events how it went."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import dagster as dg
import msgspec

from funes_assets.checks import FAULTS
from funes_assets.embedding.fill import EmbedReport
from funes_assets.ingest.run import IngestReport
from funes_assets.resources import REMOTE, REPORT
from pipelines.definitions import build_graph
from pipelines.instance import open_instance, raise_if_history_failed
from pipelines.jobs import configured
from pipelines.liveness import close_dead_runs
from pipelines.summary import IndexSummary, summarise
from recall_service.errors import FunesError
from recall_service.settings import Settings
from recall_service.sync.binding import named_bindings
from recall_service.sync.each import Results, failures_of

if TYPE_CHECKING:
    from funes_assets.publish.push import PublishReport

AT_A_TERMINAL = {
    "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
    "resources": {"funes": {"config": {"progress_bars": True}}},
}
INTERRUPTS = (dg.DagsterExecutionInterruptedError.__name__, KeyboardInterrupt.__name__)
Kind = TypeVar("Kind")


class Outcome:
    def __init__(self, result: dg.ExecuteInProcessResult) -> None:
        self.run_id = result.run_id
        self.errors: dict[str, str] = {}
        """By step."""
        self._metadata: dict[str, Mapping[str, dg.MetadataValue[Any]]] = {}
        self._by_remote: dict[str, dict[str, Any]] = {}
        for event in result.all_events:
            if event.is_step_materialization and not event.partition:
                self._metadata[str(event.step_key)] = event.materialization.metadata
            elif event.is_asset_observation:  # The last is the step's report; those before it are its progress.
                said = self._metadata[str(event.step_key)] = event.asset_observation_data.asset_observation.metadata
                if REMOTE in said:  # The first, since a retry finds nothing left to do where the work was done.
                    self._by_remote.setdefault(str(event.step_key), {}).setdefault(
                        str(said[REMOTE].value), said[REPORT].value
                    )
            elif event.is_step_failure and (failure := event.step_failure_data.user_failure_data):
                self._metadata[str(event.step_key)] = failure.metadata
                self.errors[str(event.step_key)] = str(failure.description)
            elif event.is_step_failure and (error := event.step_failure_data.error) and error.cls_name in INTERRUPTS:
                raise KeyboardInterrupt
        if not result.success and not self.errors:
            raise FunesError(f"The run {result.run_id} failed. `funes ui` shows where.")
        counted = (check for check in result.get_asset_check_evaluations() if FAULTS in check.metadata)
        self.failed_checks: dict[str, Any] = {
            check.check_name: check.metadata[FAULTS].value for check in counted if not check.passed
        }

    def report(self, step: str, kind: type[Kind]) -> Kind | None:
        found = self._metadata.get(step, {}).get(REPORT)
        return msgspec.convert(found.value, kind, dec_hook=lambda made, value: made(value)) if found else None

    def by_remote(self, step: str, kind: type[Kind]) -> dict[str, Kind]:
        """Of the remotes that the step finished with, whatever became of the others."""
        return msgspec.convert(self._by_remote.get(step, {}), dict[str, kind])  # type: ignore[valid-type]

    def summary(self, settings: Settings) -> IndexSummary:
        read, embedded = self.report("chunks", IngestReport), self.report("vectors", EmbedReport)
        return summarise(settings, self.run_id, read, embedded)

    def require(self) -> None:
        """Raise the first error of a step that has no report to give in its place."""
        for step, error in self.errors.items():
            if REPORT not in self._metadata[step]:
                raise FunesError(error)


def run_job(settings: Settings, name: str, config: Mapping[str, object] | None = None) -> Outcome:
    job = build_graph(settings).resolve_job_def(name)
    with open_instance(settings) as instance:
        close_dead_runs(instance)
        try:
            return Outcome(job.execute_in_process({**(config or {}), **AT_A_TERMINAL}, instance, raise_on_error=False))
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except Exception as error:
            raise_if_history_failed(error, settings)
            raise


def run_index(
    settings: Settings, *, agents: Sequence[str] = (), paths: Sequence[Path] = (), own: bool = False, embed: bool = True
) -> IndexSummary:
    """A model that cannot be had fails the run, and is only remarked on here: the words are searchable."""
    readers = {"readers": list(agents)} if agents else {}
    # The UI may repeat the run from another folder. What does not exist may be a dataset's name.
    read = {**readers, "paths": [str(path.absolute() if path.exists() else path) for path in paths], "own": own}
    if embed:
        outcome = run_job(settings, "index", configured(chunks=read, vectors=readers))
    else:
        outcome = run_job(settings, "index_words", configured(chunks=read, search_indexes={"hurried": True}))
    outcome.require()
    return outcome.summary(settings)


def run_push(settings: Settings, remote: str | None = None) -> Results["PublishReport"]:
    """It raises unless some remote was written to."""
    from funes_assets.publish.push import PublishReport

    remotes = [binding.remote for binding in named_bindings(settings, remote, writing=True)]
    config = {"retries": 0, **({"remote": remotes[0]} if remote else {})}  # A person would rather be told than wait.
    outcome = run_job(settings, "push", configured(gated_segments=config, published_memory=config))
    if not (sent := outcome.by_remote("published_memory", PublishReport)):
        outcome.require()
        raise FunesError("Nothing was published: this host was unbound during the push.")
    why = outcome.errors.get("published_memory", "It was unbound during the push.")
    failed = {one: FunesError(failures_of(settings, one).get("push", why)) for one in remotes if one not in sent}
    return Results(sent, failed)
