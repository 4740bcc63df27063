"""`funes scrub`: redacting what is already stored."""

from typing import TYPE_CHECKING

import click

from pipelines.bars import bar
from pipelines.cli.output import json_option, remark, show
from pipelines.cli.share import tell_of_damage
from recall_service.errors import RemoteError
from recall_service.remote.address import DATASETS
from recall_service.remote.layout import BLOCKS
from recall_service.settings import load_settings
from recall_service.text import counted, inert

if TYPE_CHECKING:
    from funes_assets.curate.scrub import Place, ScrubReport

SHOWN_PLACES = 20


@click.command()
@click.option("--dry-run", is_flag=True, help="Say which turns would change, and change nothing.")
@click.option("--purge-history", is_flag=True, help="Also squash the Hub's history, which still holds the old text.")
@click.option("--remote", help="Rewrite this remote alone now. The others follow at their next push.")
@json_option
def scrub(dry_run: bool, purge_history: bool, remote: str | None, as_json: bool) -> None:
    """Redact stored text by today's rules and both scanners, and erase the old bytes.

    Each remote is rewritten to match, and other hosts follow at their next pull. This cannot be undone.

    \b
    Example:
      funes scrub --dry-run
      funes scrub --purge-history
    """
    from funes_assets.curate.scrub import scrub as scrub_memory

    with bar("gated_segments") as progress:
        report = scrub_memory(
            load_settings(), remote=remote, dry_run=dry_run, purge_history=purge_history, progress=progress
        )
    show(report, as_json, lambda _: _render(report, dry_run))
    if any(name.startswith(DATASETS) for name in report.remotes) and not purge_history:
        remark(
            "The Hub's earlier commits keep what was redacted. To destroy those, run this again with --purge-history."
        )
    if report.purge_caveat:
        remark(report.purge_caveat)
    tell_of_damage(report.damaged)
    if any(path.startswith(BLOCKS) for path in report.damaged):
        raise RemoteError(
            "Those files may still hold the old text. The next push rewrites any that can be read by then."
        )
    if report.remote_error:
        raise RemoteError(f"The remote is not scrubbed yet. {report.remote_error} Then run `funes scrub` again.")


def _render(report: "ScrubReport", dry_run: bool) -> str:
    verb = "Would redact" if dry_run else "Redacted"
    lines = [f"{verb} {len(report.scrubbed):,} of {counted(report.scanned, 'block')}.", *_places(report.scrubbed)]
    if report.still_flagged:
        lines += ["These are still flagged, so no push sends them. `funes forget` erases one that was sent earlier."]
        lines += _places(report.still_flagged)
    if not report.damaged:
        lines += [f"{remote} is up to date. Other hosts follow at their next pull." for remote in report.remotes]
    return inert("\n".join(lines))


def _places(places: "list[Place]") -> list[str]:
    lines = [f"  {place.session_id}:{place.seq}  {', '.join(place.detectors)}".rstrip() for place in places]
    more = len(lines) - SHOWN_PLACES
    return lines[:SHOWN_PLACES] + [f"  and {more:,} more, which --json lists"] * (more > 0)
