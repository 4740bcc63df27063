"""What the daemon starts by itself: the nightly run, the weekly upkeep, and indexing when a transcript changes."""

import os
import time
from functools import partial
from itertools import takewhile

import dagster as dg
import xxhash
from tzlocal import get_localzone_name

from funes_assets.ingest.backlog import find_backlog
from funes_assets.records import latest, report_outside_work
from funes_assets.resources import guarded
from pipelines import jobs
from pipelines.liveness import close_dead_runs
from pipelines.upkeep import upkeep
from recall_service.errors import BadInput
from recall_service.settings import Settings, load_settings
from recall_service.text import counted

UPKEEP_CRON = "30 4 * * 0"
SENSE_EVERY_S = 60
MAX_PAUSE_MINUTES = 5
WAITING = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


def build_schedules(settings: Settings) -> list[dg.ScheduleDefinition]:
    schedule = partial(
        dg.ScheduleDefinition,
        execution_timezone=get_localzone_name() or "UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    try:
        nightly = schedule("every_night", cron_schedule=settings.nightly.cron, job=jobs.nightly)
    except dg.DagsterInvalidDefinitionError:
        raise BadInput(f'nightly.cron in {settings.config_file} must be five cron fields, like "0 3 * * *".') from None
    return [nightly, schedule("every_week", cron_schedule=UPKEEP_CRON, job=upkeep)]


def build_sensor(settings: Settings) -> dg.SensorDefinition:
    @dg.sensor(job=jobs.index, minimum_interval_seconds=SENSE_EVERY_S, default_status=dg.DefaultSensorStatus.RUNNING)
    def changed_sources(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Indexes changed transcripts, reports what hooks and commands did, and closes the runs that have died."""
        with guarded():  # The code server lives long, and exclusions change.
            return _tick(context.instance, load_settings(os.environ | {"FUNES_HOME": str(settings.home)}))

    return changed_sources


def _tick(instance: dg.DagsterInstance, settings: Settings) -> dg.RunRequest | dg.SkipReason:
    if close_dead_runs(instance) or instance.get_runs_count(dg.RunsFilter(statuses=WAITING, job_name=jobs.index.name)):
        return dg.SkipReason("A run is under way.")
    report_outside_work(instance, settings)
    recent = instance.get_run_records(dg.RunsFilter(job_name=jobs.index.name), limit=MAX_PAUSE_MINUTES + 1)
    failed = list(takewhile(lambda record: record.dagster_run.is_failure, recent))
    if failed and time.time() < (failed[0].end_time or 0) + 60 * (len(failed) - 1):
        return dg.SkipReason(f"The last runs failed, so the next waits for {len(failed) - 1} min.")
    backlog = find_backlog(settings)
    if backlog.due or failed:
        # A backlog that a successful run leaves as it was is tried once an hour, not at every tick.
        state = [time.time() // 3600, *(record.storage_id for record in failed)]
        key = ascii([*state, *((due.key, due.source.signature) for due in backlog.due)])
        readers = {} if failed else {"readers": backlog.agents}
        config = jobs.configured(chunks=readers, vectors={**readers, "change_model": False})
        return dg.RunRequest(xxhash.xxh3_64_hexdigest(key.encode()), run_config=config)
    if behind := [asset.key for asset in jobs.FOLLOWERS if _is_behind(instance, asset.get_asset_spec())]:
        return dg.RunRequest(asset_selection=behind)
    return dg.SkipReason(f"Nothing new in {counted(backlog.sources, 'source')}.")


def _is_behind(instance: dg.DagsterInstance, spec: dg.AssetSpec) -> bool:
    records = (latest(instance, key.to_user_string()) for key in (spec.key, *(dep.asset_key for dep in spec.deps)))
    own, *upstream = (record.storage_id if record else 0 for record in records)
    return own < max(upstream)
