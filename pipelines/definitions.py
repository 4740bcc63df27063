"""Everything that Dagster is told about, for the UI, the daemon, the commands and the tests alike."""

from collections.abc import Iterator
from contextlib import nullcontext

import dagster as dg

from funes_assets.assets import build_assets
from funes_assets.checks import CHECKS
from funes_assets.records import report_outside_work
from funes_assets.resources import Funes, guarded
from funes_assets.workers import Workers
from pipelines import jobs
from pipelines.automation import build_schedules, build_sensor
from pipelines.bars import bar
from pipelines.columns import with_columns
from pipelines.liveness import alive
from pipelines.upkeep import upkeep
from recall_service.progress import unwatched
from recall_service.settings import Settings, load_settings


def build_definitions(settings: Settings) -> dg.Definitions:
    automation = dg.Definitions(schedules=build_schedules(settings), sensors=[build_sensor(settings)])
    return dg.Definitions.merge(build_graph(settings), automation)


def build_graph(settings: Settings) -> dg.Definitions:
    """What a command needs to run a job, so that a wrong schedule does not stop it."""

    @dg.resource(
        config_schema={"progress_bars": dg.Field(bool, default_value=False)},
        description="The settings of the memory that this code location serves.",
    )
    def funes(context: dg.InitResourceContext) -> Iterator[Funes]:
        assert context.instance and context.run and context.log
        with alive(context.instance, context.run.run_id), Workers() as workers:
            try:
                with guarded():
                    report_outside_work(context.instance, settings)
            except dg.Failure as failure:  # The step that needs the memory fails with the same words.
                context.log.warning(f"Work done outside runs was not reported. {failure.description}")
            watch = bar if context.resource_config["progress_bars"] else lambda _: nullcontext(unwatched)
            yield Funes(settings, watch, workers)

    return dg.Definitions(
        assets=dg.map_asset_specs(with_columns, build_assets(settings)),
        asset_checks=CHECKS,
        jobs=[jobs.index, jobs.index_words, jobs.push, jobs.nightly, upkeep],
        resources={"funes": funes},
        # A process for each step would cost seconds, and load the model again.
        executor=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    return build_definitions(load_settings())
