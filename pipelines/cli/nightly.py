"""`funes nightly`."""

import click

from pipelines.cli.index import explain_vectors, spare_the_collector
from pipelines.cli.output import json_option, remark, show
from recall_service.settings import load_settings


@click.command()
@click.option("--upkeep", is_flag=True, help="Then compact the memory and prune old runs, as `funes ui` does weekly.")
@click.option("--remote", help="Pull and push this remote alone.")
@json_option
def nightly(upkeep: bool, remote: str | None, as_json: bool) -> None:
    """Run the whole pipeline once: pull, export Amp's threads, index, scan and publish.

    It is the job that `funes ui` schedules, for cron, a service timer or a throwaway machine. A failed pull or export
    does not stop the rest, but makes the exit status 1.

    \b
    Example:
      FUNES_AMP_EXPORT=true funes nightly --json
    """
    spare_the_collector()
    from pipelines.nightly import render_nightly, run_nightly

    summary = run_nightly(load_settings(), upkeep=upkeep, remote=remote)
    show(summary, as_json, render_nightly)
    if "vectors" not in summary.errors:
        explain_vectors(summary.index)
    for error in dict.fromkeys(summary.errors.values()):  # One cause, such as a full disk, may stop every step.
        first, *others = (step for step, its_error in summary.errors.items() if its_error == error)
        remark(f"Error in {first}: {error}" + (f" It also stopped {', '.join(others)}." if others else ""))
    if summary.errors:
        raise SystemExit(1)
