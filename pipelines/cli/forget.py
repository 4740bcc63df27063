"""`funes forget`."""

from typing import TYPE_CHECKING

import click

from pipelines.cli.output import json_option, remark, show, yes_option
from pipelines.cli.share import confirm, listed, tell_of_damage, watched_pull
from recall_service.errors import BadInput, FunesError, RemoteError
from recall_service.remote.address import DATASETS
from recall_service.settings import load_settings
from recall_service.sync.binding import read_binding, require_binding
from recall_service.text import counted
from recall_service.times import iso

if TYPE_CHECKING:
    from funes_assets.curate.forget import ForgetReport
    from funes_assets.curate.preview import Preview


@click.command()
@click.argument("session", required=False)
@click.option("--project", help="Only this project.")
@click.option("--since", help="From this local day or time on: 2026-10-19, today, yesterday, 7d.")
@click.option("--until", help="Up to and including this day or time.")
@click.option("--held", is_flag=True, help="What another host's forget holds back on this one.")
@click.option("--purge-history", is_flag=True, help="Also destroy the remote's earlier commits or versions.")
@yes_option
@json_option
def forget(
    session: str | None,
    project: str | None,
    since: str | None,
    until: str | None,
    held: bool,
    purge_history: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Erase a session, a project or a span of time, on every host and for good.

    It erases what its preview shows. Sessions go whole, with their subagents and forks, unless
    --since or --until cuts them. The agents' own transcripts are not touched.

    \b
    Examples:
      funes forget 55d470da
      funes forget --project acme/shop --since 2026-10-01 --purge-history
    """
    from funes_assets.curate import forget as forgetting
    from funes_assets.curate import preview as previewing
    from recall_service.remote.layout import BLOCKS
    from recall_service.store.memory import Memory
    from recall_service.store.set_aside import unsifted_tables
    from recall_service.store.tombstones import Selector

    settings = load_settings()
    binding = require_binding(settings, writing=True) if purge_history else read_binding(settings)
    if binding:
        try:
            watched_pull(settings)
        except RemoteError as error:
            remark(f"{error} The preview covers only what was pulled before.")
    if held and (session, project, since, until) != (None,) * 4:
        raise click.UsageError("--held takes no session and no filter.")
    try:
        previewing.read_latest_turns(settings)
    except FunesError as error:
        remark(f"{error} The preview covers only what was indexed before.")
    selector = Selector() if held else previewing.choose(settings, session, project, since, until)
    preview = previewing.preview_held(settings) if held else previewing.preview(settings, selector)
    if not (preview.blocks or forgetting.was_forgotten(settings, selector)):
        raise BadInput("Nothing matches, so nothing was forgotten. `funes sessions` takes the same filters.")
    remark(_describe_preview(preview))
    if binding:
        remark(
            "This host is read-only, so the remote and the other hosts keep their copies."
            if binding.read_only
            else f"They go from {binding.remote} too{', with its whole history' * purge_history}, and from every host."
        )
    for table in unsifted_tables(Memory(settings.memory_dir)):
        remark(f"They go from {table} too, which a repair set aside, and so does whatever cannot be read there.")
    confirm("Forget for good?", yes)
    report = forgetting.forget(settings, selector, preview, purge_history=purge_history)
    show(report, as_json, _describe)
    tell_of_damage(report.damaged)
    if any(path.startswith(BLOCKS) for path in report.damaged):
        raise RemoteError(
            "Those files could not be checked, and may still hold what was forgotten. The next push rewrites any that "
            "can be read by then. Once nothing is syncing, take the others out of the remote by hand."
        )
    if report.purge_caveat:
        remark(report.purge_caveat)
    if report.remote and report.remote.startswith(DATASETS) and not purge_history:
        remark("The Hub's earlier commits still hold them. To destroy those, run this again with --purge-history.")


def _describe_preview(preview: "Preview") -> str:
    if not preview.blocks:
        return "These blocks are gone from this host already."
    first, last = map(iso, preview.span_ms)
    owners = {
        f"by {author} on {host}" if author else f"on {host or 'another host'}": blocks
        for (author, host), blocks in preview.owners.items()
    }
    summary = f"This erases {counted(preview.blocks, 'block')} of {counted(preview.sessions, 'session')}"
    return f"{summary}, from {first} to {last}:\n{listed(preview.projects)}\nThey were written:\n{listed(owners)}"


def _describe(report: "ForgetReport") -> str:
    lines = [
        f"Forgot {counted(report.blocks, 'block')}.",
        report.remote and f"Replaced {counted(report.removed_segments, 'segment')} of {report.remote}.",
        report.remote and "Other hosts erase their copies at their next pull.",
        report.purged and "The remote's history is purged.",
    ]
    return " ".join(line for line in lines if line)
