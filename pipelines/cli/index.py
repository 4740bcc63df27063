"""`funes index`."""

import atexit
import gc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from funes_assets.ingest import run as ingest
from funes_assets.ingest.backlog import find_backlog
from funes_assets.sources.registry import places
from pipelines.cli.output import json_option, remark, show
from recall_service.settings import load_settings
from recall_service.text import counted

if TYPE_CHECKING:
    from pipelines.summary import IndexSummary

COLLECT_EVERY_OBJECTS = 1_000_000


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH|ORG/REPO]...")
@click.option("--agent", "--harness", "agents", multiple=True, help="Read only this agent's history. May be repeated.")
@click.option("--no-embed", is_flag=True, help="Make the text searchable by words, and leave the vectors for later.")
@click.option("--own", is_flag=True, help="Adopt what is at PATH as your own history, so that `push` publishes it.")
@click.option("--check", is_flag=True, help="Read and report, but write nothing. Exits 1 if anything would be skipped.")
@json_option
def index(paths: Sequence[Path], agents: Sequence[str], no_embed: bool, own: bool, check: bool, as_json: bool) -> None:
    """Add your agents' new turns to the memory.

    With no PATH it looks wherever the agents keep their history. A PATH is a transcript, a folder, a chat export or
    a trace dataset on the Hub. Ctrl-C keeps what is done, and recall works meanwhile.

    \b
    Examples:
      funes index
      funes index --agent claude --no-embed
      funes index --own ~/old-laptop/.codex
    """
    spare_the_collector()
    from pipelines.summary import render_check, render_index, summarise
    from recall_service.sync.open import open_memory

    if own and not paths:
        raise click.UsageError("--own needs a PATH. What lies in your agents' own folders is yours already.")
    settings = load_settings()
    if check:
        report = ingest.check(settings, agents=agents or None, paths=paths)
        if not report.sources:
            remark(_nothing_found(agents, paths))
        show(report, as_json, render_check)
        raise SystemExit(1 if report.skipped else 0)

    empty = not open_memory(settings).count()
    # Looking first also refuses a wrong argument before any run starts.
    backlog = find_backlog(settings, agents or None, paths) if empty or agents or paths else None
    if empty and backlog and not (backlog.sources or backlog.mended):
        remark(_nothing_found(agents, paths))
        show(summarise(settings), as_json, lambda _: "Nothing was indexed.")
        return
    from pipelines.runs import run_index

    summary = run_index(settings, agents=agents, paths=paths, own=own, embed=not no_embed)
    show(summary, as_json, render_index)
    explain_vectors(summary)
    if (imported := summary.read.imported_sources) and summary.chunks:
        remark(
            f"{counted(imported, 'source')} came from outside your agents' own folders. That counts "
            "as an import: searchable here, but never published. If it is your own history, run this again with --own."
        )


def explain_vectors(summary: "IndexSummary") -> None:
    if summary.vectors_unavailable:
        effect = "Vectors are missing, so recall goes by words for now. " if summary.vectors_pending else ""
        remark(effect + summary.vectors_unavailable)
    elif summary.model_is_stale:
        remark(f"The settings ask for a new model or chunking. {summary.model} stays until you run `funes reembed`.")


def spare_the_collector() -> None:
    """Loading Dagster makes half a million objects that all stay. Walking them, then and at exit, doubles its cost."""
    gc.set_threshold(COLLECT_EVERY_OBJECTS)
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # PyTorch loads it, and it reports its frozen objects as leaks.
        gc.freeze()


def _nothing_found(agents: Sequence[str], paths: Sequence[Path]) -> str:
    if paths:
        return f"No history{' of ' + ' or '.join(agents) if agents else ''} was found in {', '.join(map(str, paths))}."
    looked = [(name, place) for name, found in places().items() if not agents or name in agents for place in found]
    return "\n".join(
        [
            "No agent history was found. These places were searched:",
            *(f"  {name:12} {place}" for name, place in looked),
            "Run `funes index PATH` if it lies elsewhere, or `funes demo` to try the pipeline on sample sessions.",
        ]
    )
