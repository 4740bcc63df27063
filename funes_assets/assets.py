"""The assets. Each names its data, makes one call and reports numbers. One that has nothing to do records nothing.

Each takes whatever work the memory has for it, so one that fails or is idle holds up no other, except that the upload
waits for the scan.
"""

import warnings
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import dagster as dg

from funes_assets.embedding.change import rematerialise
from funes_assets.embedding.choice import applied_label, wanted_label
from funes_assets.embedding.fill import embed_pending
from funes_assets.health.counts import count_vectors
from funes_assets.ingest.amp.export import export_threads
from funes_assets.ingest.run import ingest
from funes_assets.records import (
    AGENTS,
    CODE_VERSION,
    FRESH_FOR,
    Partitions,
    agents_of,
    by_agent,
    run_partitions,
)
from funes_assets.resources import GROUP, Context, FunesResource, asset, failing, observed_by_remote, reported, results
from funes_assets.sources.registry import readers
from recall_service.browse.preparing import prepare_summaries
from recall_service.errors import ScanFailed
from recall_service.settings import Settings
from recall_service.store.compaction import compact
from recall_service.store.derived.tables import VERSION as DERIVED_VERSION
from recall_service.store.derived.update import update_derived
from recall_service.store.filters import TURNS
from recall_service.sync.binding import Binding, named_bindings, read_bindings
from recall_service.sync.each import each_remote, total
from recall_service.sync.open import open_memory
from recall_service.sync.pull import pull_all

warnings.filterwarnings("ignore", category=dg.BetaWarning)

ROWS = "dagster/row_count"
LOGGED_LOSSES = 20
EVERY_NIGHT = dg.FreshnessPolicy.time_window(fail_window=timedelta(days=3), warn_window=FRESH_FOR)


class ReadConfig(dg.Config):
    readers: list[str] | None = None
    paths: list[str] = []  # noqa: RUF012
    own: bool = False


class EmbedConfig(dg.Config):
    readers: list[str] | None = None
    change_model: bool | None = None
    """Whether to move to the model in the settings. Unset, only an unbound host does, since a fleet would follow."""


class CompactConfig(dg.Config):
    hurried: bool = False


class PullConfig(dg.Config):
    remote: str | None = None
    """Unset, every remote."""


class RemoteConfig(PullConfig):
    retries: int = 2


@asset(1, kinds={"huggingface", "parquet"}, checks={"remote_was_read": "The pull worked."})
def pulled_segments(context: Context, funes: FunesResource, config: PullConfig) -> Iterator[Any]:
    """Other hosts' blocks and vectors, folded into `chunks` and `vectors`, if this host is bound to a remote."""
    with funes.step(context) as progress, failing(context, "remote_was_read"):
        if read_bindings(funes.settings):
            pulled = pull_all(funes.settings, progress, remote=config.remote)
            if pulled.done:
                Partitions(context.instance, funes.settings).catch_up_chunks(by="pull")
            yield from observed_by_remote(context, pulled)
            pulled.require()
            yield from results(context, pulled.done, dg.AssetCheckResult(check_name="remote_was_read", passed=True))


@asset(2, checks={"all_exported": "Every changed thread came."})
def amp_threads(context: Context, funes: FunesResource) -> Iterator[Any]:
    """Amp's cloud threads that changed, stored in `chunks`, if `amp.export` is on."""
    with funes.step(context) as progress, failing(context, "all_exported"):
        if funes.settings.amp.export:
            report = export_threads(funes.settings, progress=progress)
            for agent, counts in report.by_agent.items():
                yield Partitions(context.instance, funes.settings).chunks(agent, counts)
            if report.problem:
                raise dg.Failure(report.problem, reported(report))
            yield from results(context, report, dg.AssetCheckResult(check_name="all_exported", passed=True))


@asset(3, kinds={"lance"}, partitions_def=AGENTS)
def chunks(context: Context, funes: FunesResource, config: ReadConfig) -> Iterator[Any]:
    """One row for each passage of a session, redacted, and searchable by words as soon as it is written."""
    with funes.step(context) as progress:
        asked = run_partitions(context)
        names = [agent for agent in asked if agent in readers()] if asked else config.readers
        paths = [Path(path) for path in config.paths]
        report = ingest(
            funes.settings, agents=names, paths=paths, own=config.own, workers=funes.workers, progress=progress
        )
        for loss in report.skipped[:LOGGED_LOSSES]:
            context.log.warning(f"Skipped in {loss.path}: {loss.reason} ({loss.count:,})")
        now, worked = Partitions(context.instance, funes.settings), sorted({*asked, *report.by_agent})
        now.catch_up_chunks(but=worked)
        yield dg.AssetObservation("chunks", metadata=reported(report) | {ROWS: sum(n for n, _ in now.held.values())})
        yield from by_agent(context, [now.chunks(agent, report.by_agent.get(agent, {})) for agent in worked])


@asset(4, deps=["chunks"], code_version=str(DERIVED_VERSION), kinds={"sqlite"})
def derived_tables(context: Context, funes: FunesResource) -> Iterator[Any]:
    """Each session's edits, commands, commits and failures, for `handoff`, `blame` and `fix`. Never published."""
    with funes.step(context), funes.workers as workers:  # No later step needs them.
        report = update_derived(open_memory(funes.settings), spread=workers.map)
    yield dg.MaterializeResult(metadata=report.counts())


@asset(5, deps=["chunks"], kinds={"lance", "onnx"}, partitions_def=AGENTS)
def vectors(context: Context, funes: FunesResource, config: EmbedConfig) -> Iterator[Any]:
    """One row for each window of a chunk, under one model."""
    settings, asked = funes.settings, run_partitions(context)
    with funes.step(context) as progress:
        changing = not read_bindings(settings) if config.change_model is None else config.change_model
        if not changing and applied_label(settings) != wanted_label(settings):
            context.log.warning("The settings ask for another model. Run `funes reembed`, or set change_model: true.")
        agents = asked or agents_of(context, config.readers)
        report = (rematerialise if changing else embed_pending)(settings, agents=agents, progress=progress)
        now, worked = Partitions(context.instance, settings), sorted({*asked, *report.by_agent})
        if report.unavailable:
            yield from (now.vectors(agent, {"chunks": count}) for agent, count in report.by_agent.items())
            raise dg.Failure(report.unavailable, reported(report))
        now.catch_up_vectors(but=worked)
        yield dg.AssetObservation("vectors", metadata=reported(report) | {ROWS: count_vectors(settings)})
        new = report.model if changing else None
        yield from by_agent(context, [now.vectors(agent, {"chunks": report.by_agent[agent]}, new) for agent in worked])


@asset(6, deps=["chunks", "vectors"], freshness_policy=EVERY_NIGHT, kinds={"lance"})
def search_indexes(context: Context, funes: FunesResource, config: CompactConfig) -> Iterator[Any]:
    """The vector index, and the small pieces of tables and indexes merged so that recall stays quick."""
    with funes.step(context):
        compact(memory := open_memory(funes.settings), hurried=config.hurried)
        if not config.hurried:
            prepare_summaries(memory)
        totals = {"chunks": memory.count(TURNS), "vectors": count_vectors(funes.settings)}
        yield dg.MaterializeResult(metadata=totals, tags={CODE_VERSION: applied_label(funes.settings)})


@asset(
    7,
    deps=["chunks", "vectors"],
    checks={
        "scanners_ran": "Each read every new block.",
        "nothing_withheld": "No block has a finding.",
        "nothing_damaged": "Every new block matches its checksum.",
    },
)
def gated_segments(context: Context, funes: FunesResource, config: RemoteConfig) -> Iterator[Any]:
    """The blocks that a writable remote lacks, scanned for secrets. One with a finding stays; the rest may go."""
    from funes_assets.publish.push import preview_gate  # It loads polars, which indexing does without.

    with funes.step(context, config.retries) as progress, failing(context, "scanners_ran", ScanFailed):
        if bindings := _written_to(funes.settings, config):
            gated = each_remote(
                bindings, lambda one: preview_gate(funes.settings, progress, remote=one, gate=funes.gate)
            )
            yield from observed_by_remote(context, gated)
            # A failed step would hold up the upload to every remote. That step meets the fault itself, and fails.
            if not gated.done or any(isinstance(error, ScanFailed) for error in gated.errors.values()):
                gated.require()
            for remote, error in gated.messages.items():
                context.log.error(f"Not scanned for {remote}: {error}")
            report = total(gated.done)
            ran = [dg.AssetCheckResult(check_name="scanners_ran", passed=True)] if report.scanned else []
            damaged = f"Not sent, as damaged on this disk: {report.damaged_blocks:,}. Run `funes doctor --repair`."
            sound = dg.AssetCheckResult(
                check_name="nothing_damaged",
                passed=not report.damaged_blocks,
                description=damaged if report.damaged_blocks else None,
            )
            yield from results(context, gated.done, *ran, sound, _nothing_withheld(funes.settings, report.withheld))


@dg.asset(
    deps=["gated_segments"],
    output_required=False,
    freshness_policy=EVERY_NIGHT,
    group_name=GROUP,
    kinds={"huggingface", "parquet"},
)
def published_memory(context: Context, funes: FunesResource, config: RemoteConfig) -> Iterator[Any]:
    """This host's clean blocks and their vectors, each on its own remote. It scans what it uploads, even run alone."""
    from funes_assets.publish.push import publish

    with funes.step(context, config.retries) as progress:
        if bindings := _written_to(funes.settings, config):
            sent = each_remote(bindings, lambda one: publish(funes.settings, progress, remote=one, gate=funes.gate))
            yield from observed_by_remote(context, sent)
            sent.require()
            yield from results(context, sent.done)


def build_assets(settings: Settings) -> list[dg.AssetsDefinition]:
    """A partitioned asset is never stale as a whole, so `search_indexes` carries the settings' version too."""
    versioned = [
        one.map_asset_specs(lambda spec: spec.replace_attributes(code_version=wanted_label(settings)))
        for one in (vectors, search_indexes)
    ]
    return [pulled_segments, amp_threads, chunks, derived_tables, *versioned, gated_segments, published_memory]


def _written_to(settings: Settings, config: RemoteConfig) -> list[Binding]:
    bindings = read_bindings(settings) if config.remote is None else named_bindings(settings, config.remote)
    return [binding for binding in bindings if not binding.read_only]


def _nothing_withheld(settings: Settings, withheld: int) -> dg.AssetCheckResult:
    if not withheld:
        return dg.AssetCheckResult(check_name="nothing_withheld", passed=True)
    from funes_assets.health.checks import withheld_blocks

    return dg.AssetCheckResult(
        check_name="nothing_withheld",
        passed=False,
        severity=dg.AssetCheckSeverity.WARN,
        description=f"Blocks withheld: {withheld:,}. `funes scrub` redacts them.",
        metadata={"details": dg.MetadataValue.md(withheld_blocks(settings).markdown())},
    )
