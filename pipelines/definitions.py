"""Everything that Dagster is told about, for the UI, the daemon, the commands and the tests alike."""

import dagster as dg

from funes_assets import assets
from funes_assets.resources import Caller, Funes
from pipelines import jobs
from recall_service.settings import Settings, load_settings


def build_definitions(settings: Settings, caller: Caller | None = None) -> dg.Definitions:
    return dg.Definitions(
        assets=[assets.chunks, assets.vectors, assets.search_indexes],
        jobs=[jobs.index, jobs.index_words],
        resources={"funes": Funes(settings, caller or Caller())},
        # A process for each step would cost seconds, and load the model again.
        executor=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    return build_definitions(load_settings())
