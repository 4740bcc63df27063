"""The assets. Each names its data, makes one call and reports numbers.

Each imports its work only when it runs: most runs have nothing new, and never need Lance or a model.
"""

import warnings
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import dagster as dg

from funes_assets.census import take_census, tidy_if_changed
from funes_assets.ingest import ingest
from funes_assets.resources import Funes
from funes_assets.sources.registry import READER_NAMES

warnings.filterwarnings("ignore", category=dg.BetaWarning)

AGENTS = dg.StaticPartitionsDefinition(READER_NAMES)
ONE_RUN = dg.BackfillPolicy.single_run()
NIGHTLY_AT_LEAST = dg.FreshnessPolicy.time_window(fail_window=timedelta(days=3), warn_window=timedelta(hours=26))
ROWS, PARTITION_ROWS = "dagster/row_count", "dagster/partition_row_count"
FunesResource = dg.ResourceParam[Funes]


@dg.asset(partitions_def=AGENTS, backfill_policy=ONE_RUN, group_name="local", kinds={"lance"})
def chunks(context: dg.AssetExecutionContext, funes: FunesResource) -> dg.MaterializeResult[None]:
    """One row for each passage of a session, redacted, and searchable by words as soon as it is written."""
    with funes.step(context) as progress:
        begun = funes.caller.ingested
        report = begun() if begun else ingest(funes.settings, agents=_agents(context, funes), progress=progress)
        funes.caller.reports["chunks"] = report
        census = take_census(funes.settings)
    _count_by_partition(context, PARTITION_ROWS, census.chunks)
    return _result(report.counts() | {ROWS: sum(census.chunks.values()), "sessions": census.sessions})


@dg.asset(deps=[chunks], partitions_def=AGENTS, backfill_policy=ONE_RUN, group_name="local", kinds={"lance", "onnx"})
def vectors(context: dg.AssetExecutionContext, funes: FunesResource) -> dg.MaterializeResult[None]:
    """One row for each window of a chunk of prose, under one model."""
    counts = {"embedded": 0}
    with funes.step(context) as progress:
        if take_census(funes.settings).pending:
            from funes_assets.embedding import embed_pending

            report = embed_pending(funes.settings, agents=_agents(context, funes), progress=progress)
            funes.caller.reports["vectors"] = report
            counts["embedded"] = report.embedded
        census = take_census(funes.settings)
    return _result(counts | {ROWS: census.vectors, "pending": sum(census.pending.values())})


@dg.asset(deps=[chunks, vectors], freshness_policy=NIGHTLY_AT_LEAST, group_name="local", kinds={"lance"})
def search_indexes(context: dg.AssetExecutionContext, funes: FunesResource) -> dg.MaterializeResult[None]:
    """The vector index, and the small pieces of tables and indexes merged so that recall stays quick."""
    with funes.step(context):
        census = funes.caller.reports["search_indexes"] = tidy_if_changed(funes.settings)
    return _result({"chunks": sum(census.chunks.values()), "vectors": census.vectors})


def _agents(context: dg.AssetExecutionContext, funes: Funes) -> list[str] | None:
    """The run's agents, or None for all: those too that have no partition, as a plugin's or another host's."""
    if funes.caller.agents is not None:
        return list(funes.caller.agents) or None
    return None if len(context.partition_keys) == len(READER_NAMES) else list(context.partition_keys)


def _count_by_partition(context: dg.AssetExecutionContext, name: str, counts: Mapping[str, int]) -> None:
    for agent in context.partition_keys:
        context.add_asset_metadata({name: counts.get(agent, 0)}, partition_key=agent)


def _result(metadata: Mapping[str, Any]) -> dg.MaterializeResult[None]:
    return dg.MaterializeResult(metadata=metadata)
