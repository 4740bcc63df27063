"""The upkeep job: the slower housekeeping that no ordinary run waits for."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import dagster as dg

from funes_assets.resources import FunesResource, guarded
from pipelines.instance import delete_run, is_own_instance
from recall_service.store.compaction import compact
from recall_service.sync.binding import writable_bindings
from recall_service.sync.each import each_remote, total
from recall_service.sync.open import open_memory

RUNS_KEPT_FOR = timedelta(days=30)
FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


@dg.op(out=dg.Out(dg.Nothing))
def compact_tables(context: dg.OpExecutionContext, funes: FunesResource) -> None:
    """Merge fragments and index segments, and drop old versions and the vectors of chunks that are gone."""
    with guarded():
        shapes = compact(open_memory(funes.settings), thorough=True)
    context.add_output_metadata({name: asdict(shape) for name, shape in shapes.items()})


@dg.op(out=dg.Out(dg.Nothing))
def merge_remote_segments(context: dg.OpExecutionContext, funes: FunesResource) -> None:
    """Merge the small segments of each remote that this host may write to."""
    from funes_assets.publish.push import merge_remote

    with guarded():
        merged = each_remote(writable_bindings(funes.settings), lambda remote: merge_remote(funes.settings, remote))
        merged.require()
    context.add_output_metadata(total(merged.done).counts() if merged.done else {})


@dg.op(out=dg.Out(dg.Nothing))
def prune_run_history(context: dg.OpExecutionContext, funes: FunesResource) -> None:
    """Delete the runs that finished over a month ago. Dagster's own retention covers only ticks."""
    old = dg.RunsFilter(statuses=FINISHED, updated_before=datetime.now(UTC) - RUNS_KEPT_FOR)
    # A deployment that loads these definitions beside its own has other runs, which are not ours to delete.
    runs = context.instance.get_run_ids(old) if is_own_instance(context.instance, funes.settings) else []
    for run_id in runs:
        delete_run(context.instance, run_id)
    context.add_output_metadata({"deleted": len(runs)})


@dg.job(description="Compact the tables, merge the remote's segments and prune the run history.")
def upkeep() -> None:
    compact_tables()
    merge_remote_segments()
    prune_run_history()
