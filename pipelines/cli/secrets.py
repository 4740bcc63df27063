"""`funes secrets`: what was caught, and bringing replies up to newer rules before a command reads."""

from typing import TYPE_CHECKING

import click

from pipelines.bars import bar
from pipelines.cli.output import json_option, remark, show
from recall_service.errors import FunesError, describe
from recall_service.settings import Settings, load_settings
from recall_service.startup import can_index
from recall_service.store.secret_records import is_review_due
from recall_service.text import counted, inert

if TYPE_CHECKING:
    from recall_service.reports.secrets import Secrets, SessionSecrets

SHOWN_SEQS = 8


@click.command()
@json_option
def secrets(as_json: bool) -> None:
    """List the secrets that were caught, by session and kind, to know what to rotate.

    The values are never shown. The agents' own transcripts still hold them.

    \b
    Example:
      funes secrets
    """
    from recall_service.reports.secrets import list_secrets

    settings = load_settings()
    review_if_due(settings)
    show(list_secrets(settings), as_json, _render)


def review_if_due(settings: Settings) -> None:
    """After an upgrade or a new rule, mask what the rules now find. A base install has no rules to apply."""
    try:
        if is_review_due(settings) and can_index():
            from funes_assets.secrets.review import rescan

            with bar("gated_segments") as progress:
                rescan(settings, progress=progress)
    except (FunesError, OSError) as error:  # A mistake in a new rule stops writing, and must not stop reading.
        remark(f"Stored text could not be checked against today's rules. {describe(error)}")


def _render(report: "Secrets") -> str:
    parts = [_entry(session) for session in report.sessions] or ["No secret has been caught on this host."]
    return inert("\n".join([*parts, *([f"\n{report.advice}"] if report.advice else [])]))


def _entry(session: "SessionSecrets") -> str:
    from recall_service.browse.replies import day_of

    seqs = ", ".join(map(str, session.seqs[:SHOWN_SEQS])) + (", …" if len(session.seqs) > SHOWN_SEQS else "")
    lines = [f"{day_of(session.ts)}  {session.agent}  {session.project}  {session.session_id}  seq {seqs}"]
    for state, kinds in (("redacted", session.redacted), ("masked", session.masked)):
        lines += [f"  {kind}: {state} in {counted(blocks, 'block')}" for kind, blocks in kinds.items()]
    return "\n".join(lines)
