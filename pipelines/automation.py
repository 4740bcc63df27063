"""What the daemon starts by itself: the nightly run, the weekly upkeep, and indexing when a transcript changes."""

import time

import dagster as dg
import xxhash
from tzlocal import get_localzone_name

from funes_assets.ingest.backlog import find_backlog
from pipelines import jobs
from pipelines.liveness import close_dead_runs
from pipelines.upkeep import upkeep
from recall_service.errors import BadInput
from recall_service.settings import Settings

UPKEEP_CRON = "30 4 * * 0"
SENSE_EVERY_S = 60
RETRY_AFTER_S = 3600
WAITING = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


def build_schedules(settings: Settings) -> list[dg.ScheduleDefinition]:
    def schedule(name: str, cron: str, job: object, tags: dict[str, str], description: str) -> dg.ScheduleDefinition:
        return dg.ScheduleDefinition(
            name=name,
            cron_schedule=cron,
            job=job,  # type: ignore[arg-type]
            execution_fn=lambda _: dg.RunRequest(tags=tags),
            execution_timezone=get_localzone_name() or "UTC",
            default_status=dg.DefaultScheduleStatus.RUNNING,
            description=description,
        )

    try:
        nightly = schedule(
            "every_night", settings.nightly.cron, jobs.nightly, jobs.covering(), "Takes all the work that is pending."
        )
    except dg.DagsterInvalidDefinitionError:
        raise BadInput(f'nightly.cron in {settings.config_file} must be five cron fields, like "0 3 * * *".') from None
    return [nightly, schedule("every_week", UPKEEP_CRON, upkeep, {}, "Keeps the memory and its history small.")]


def build_sensor(settings: Settings) -> dg.SensorDefinition:
    @dg.sensor(job=jobs.index, minimum_interval_seconds=SENSE_EVERY_S, default_status=dg.DefaultSensorStatus.RUNNING)
    def changed_sources(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Indexes the agents whose transcripts have changed, and closes the runs that a power failure cut off."""
        waiting = dg.RunsFilter(statuses=WAITING, job_name=jobs.index.name)
        if close_dead_runs(context.instance) or context.instance.get_runs_count(waiting):
            return dg.SkipReason("A run is under way.")
        backlog = find_backlog(settings)
        if not backlog.due:
            return dg.SkipReason(f"Nothing new in {backlog.sources} sources.")
        # A backlog that fails is tried once an hour, not at every tick.
        state = [time.time() // RETRY_AFTER_S, *((due.key, due.source.signature) for due in backlog.due)]
        return dg.RunRequest(xxhash.xxh3_64_hexdigest(ascii(state).encode()), tags=jobs.covering(backlog.agents))

    return changed_sources
