"""What every asset is handed, how it reports, and the edge that keeps transcript text out of Dagster."""

import os
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeVar

import dagster as dg
import msgspec

from funes_assets.gate.scan import Gate
from funes_assets.workers import Workers
from recall_service.errors import FunesError, Offline, RemoteError, describe
from recall_service.progress import Progress, Report
from recall_service.settings import Settings
from recall_service.sync.each import Results, total

OBSERVE_EVERY_S = 5.0
FIRST_RETRY_AFTER_S = 5
GROUP, REPORT, REMOTE = "funes", "report", "remote"
Done = TypeVar("Done", bound=Report)
Context = dg.AssetExecutionContext


@dataclass(frozen=True)
class Funes:
    """One for each run. It is not a configurable resource, since Dagster would store the settings' token."""

    settings: Settings
    watch: Callable[[str], AbstractContextManager[Progress]]
    """Opens a progress bar for the asset of that name."""
    workers: Workers

    @cached_property
    def gate(self) -> Gate:
        """It keeps its verdicts, by content, so the upload does not scan again what the step before it has."""
        return Gate(self.settings)

    @contextmanager
    def step(self, context: Context, retries: int = 0) -> Iterator[Progress]:
        """An asset's work. Its progress goes to the terminal and, every few seconds, to the UI."""
        name = context.op_def.name
        with guarded(), self.watch(name) as shown:
            try:
                yield _observed(context, name, shown)
            except RemoteError as error:
                if type(error) not in (Offline, RemoteError) or context.retry_number >= retries:
                    raise
                context.log.warning(describe(error))
                raise dg.RetryRequested(retries, FIRST_RETRY_AFTER_S * 2**context.retry_number) from None


FunesResource = dg.ResourceParam[Funes]


def asset(
    order: int, *, checks: Mapping[str, str] | None = None, **attributes: Any
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """Like `dg.asset`, but the step runs in its `order` and does not wait for its `deps`, which are only lineage.

    Dagster would skip the step whenever one of those had failed or had nothing to record. The asset itself and its
    checks may go without a result.
    """

    def define(work: Callable[..., Any]) -> dg.AssetsDefinition:
        spec = dg.AssetSpec(work.__name__, group_name=GROUP, **attributes)
        own = {name: dg.AssetCheckSpec(name, asset=spec.key, description=text) for name, text in (checks or {}).items()}
        outs = {name: dg.Out(dg.Nothing, is_required=False) for name in ("result", *own)}
        return dg.AssetsDefinition(
            node_def=dg.op(out=outs, tags={"dagster/priority": -order})(work),
            specs=[spec],
            keys_by_output_name={"result": spec.key},
            check_specs_by_output_name=own,
            can_subset=bool(own),
            backfill_policy=dg.BackfillPolicy.single_run() if spec.partitions_def else None,
        )

    return define


@contextmanager
def guarded() -> Iterator[None]:
    """Dagster stores an exception's message with those of its causes, so it gets only what `describe` makes of one."""
    try:
        yield
    except (dg.Failure, dg.RetryRequested, GeneratorExit):
        raise
    except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
        raise dg.DagsterExecutionInterruptedError("Stopped. What was finished is kept.") from None
    except BaseException as error:  # noqa: BLE001 - A Rust panic is no Exception, and may quote its input.
        if os.environ.get("FUNES_DEBUG") and not isinstance(error, FunesError):
            traceback.print_exc()
        raise dg.Failure(describe(error)) from None


def reported(report: Report) -> dict[str, Any]:
    """The numbers for people, and the whole report for the command that started the run."""
    return {**report.counts(), REPORT: dg.MetadataValue.json(msgspec.to_builtins(report))}


def observed_by_remote(context: Context, worked: Results[Done]) -> Iterator[dg.AssetObservation]:
    """Each remote's own numbers. They stand even if another remote then fails the step."""
    for remote, report in worked.done.items() if context.selected_asset_keys else ():
        yield dg.AssetObservation(context.op_def.name, remote, reported(report) | {REMOTE: remote})


def results(context: Context, report: Report | Mapping[str, Report], *checks: dg.AssetCheckResult) -> Iterator[Any]:
    """Of reports by remote it gives the total, and each of several under names of its own, which the UI plots."""
    if context.selected_asset_keys:
        whole, parts = (report, {}) if isinstance(report, Report) else (total(report), report)
        own = {f"{remote}: {name}": count for remote, part in parts.items() for name, count in part.counts().items()}
        yield dg.MaterializeResult(metadata=reported(whole) | (own if len(parts) > 1 else {}))
    selected = {key.name for key in context.selected_asset_check_keys}
    yield from (check for check in checks if check.check_name in selected)


@contextmanager
def failing(context: Context, check: str, kind: type[Exception] = Exception) -> Iterator[None]:
    """Such an error fails the check as well as the step."""
    try:
        yield
    except kind as error:
        why = error.description if isinstance(error, dg.Failure) else describe(error)
        context.log_event(dg.AssetCheckEvaluation(dg.AssetKey(context.op_def.name), check, False, description=why))
        raise


def _observed(context: Context, asset: str, shown: Progress) -> Progress:
    started = observed = time.monotonic()

    def progress(done: int, total: int) -> None:
        nonlocal observed
        shown(done, total)
        if done and (now := time.monotonic()) >= observed + OBSERVE_EVERY_S:
            observed, left_s = now, round((now - started) * max(total - done, 0) / done)
            percent = round(100 * done / max(total, done), 1)
            metadata = {"done": done, "total": total, "percent": percent, "seconds_left": left_s}
            description = f"{percent:.0f}% done, about {timedelta(seconds=left_s)} left"
            context.log_event(dg.AssetObservation(asset, description, metadata=metadata))
            context.log.info(description)

    return progress
