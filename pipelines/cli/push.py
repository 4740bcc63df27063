"""`funes push` and `funes pull`."""

from typing import TYPE_CHECKING, Any, TypeVar

import click

from pipelines.bars import bar
from pipelines.cli.output import json_option, remark, show, yes_option
from pipelines.cli.share import describe_pull, tell_of_damage, watched_pull
from recall_service.errors import FunesError
from recall_service.progress import Report
from recall_service.settings import Settings, load_settings
from recall_service.sync.binding import named_bindings, require_binding, writable_bindings
from recall_service.sync.each import Results, total
from recall_service.sync.mirror import own_mirror
from recall_service.text import counted

if TYPE_CHECKING:
    from funes_assets.publish.push import PublishReport

Done = TypeVar("Done", bound=Report)


@click.command()
@click.argument("remote", required=False)
@click.option("--dry-run", is_flag=True, help="List what would go and what stays, and why. Send nothing.")
@click.option("--review", is_flag=True, help="Show each session that waits for review, and ask whether it may go.")
@click.option("--approve", multiple=True, metavar="SESSION", help="Send this session, as far as it has come.")
@click.option("--rerouted", is_flag=True, help="Also send what was routed or published to another remote before.")
@click.option("--release", is_flag=True, help="Also publish what another host's forget holds back here.")
@click.option("--restore", is_flag=True, help="Also send back what was pulled from the remote and is lost there.")
@yes_option
@json_option
def push(
    remote: str | None, dry_run: bool, review: bool, approve: tuple[str, ...], yes: bool, as_json: bool, **also: bool
) -> None:
    """Scan this host's new blocks for secrets, and publish the clean ones.

    With no REMOTE, every remote gets what is routed to it. History from before `bind` goes only after a yes to a list
    of its projects. --yes approves no session for a reviewed remote, unless --review is given too.

    \b
    Examples:
      funes push --dry-run
      funes push
      funes push acme/team-memory --review
    """
    from pipelines.cli import push_plan
    from recall_service.sync.claims import REROUTED
    from recall_service.sync.consent import describe_waiting, plan_push
    from recall_service.sync.outgoing import HELD, LOST

    settings = load_settings()
    bindings = named_bindings(settings, remote, writing=True)
    reasons = [HELD] * also["release"] + [LOST] * also["restore"] + [REROUTED] * also["rerouted"]
    if dry_run and (reasons or review or approve):
        raise click.UsageError("--dry-run lists what the other options would send. Give it alone.")
    if dry_run:
        push_plan.show_dry_run(settings, bindings, as_json=as_json)
        return
    if reasons or review:
        watched_pull(settings, remote=remote, tolerant=len(bindings) > 1)
    if approve:
        push_plan.approve_sessions(settings, require_binding(settings, remote, writing=True).remote, approve)
    for binding in bindings:
        push_plan.ask_about_kinds(settings, binding.remote, reasons, yes=yes)
        if review:
            push_plan.review_sessions(settings, binding.remote, yes=yes)
    from pipelines.runs import run_push

    sent = run_push(settings, remote)
    show(_as_json(sent), as_json, lambda _: "\n".join(map(_describe_push, sent.done.values())))
    for name, report in sent.done.items():
        tell_of_remainder(report)
        for line in describe_waiting(plan_push(settings, name).stays):
            remark(f"{name}: {line}" if len(bindings) > 1 else line)
    if doubtful := push_plan.sessions_in_doubt(settings):
        remark(f"Not published: {counted(doubtful, 'session')} with no one route. `funes push --dry-run` says why.")
    sent.require()


@click.command()
@click.argument("remote", required=False)
@json_option
def pull(remote: str | None, as_json: bool) -> None:
    """Take in what other hosts have published, and erase what they have forgotten.

    With no REMOTE, every remote is pulled.

    \b
    Example:
      funes pull
    """
    from funes_assets.embedding.pulled import embed_pulled

    settings = load_settings()
    with bar("pulled_segments") as progress:
        pulled = watched_pull(settings, progress, remote=remote, tolerant=True)
    if pulled.done:
        named = len(pulled.done) + len(pulled.errors) > 1
        lines = [describe_pull(report, named=named) for report in pulled.done.values()]
        show(_as_json(pulled), as_json, lambda _: "\n".join(lines))
        with bar("vectors") as progress:
            if (embedded := embed_pulled(settings, progress)) and embedded.unavailable:
                remark(f"Text from a remote with another model is found by words only. {embedded.unavailable}")
    for binding in writable_bindings(settings):
        if binding.remote in pulled.done and own_mirror(settings, binding.remote).tombstones.exists():
            _finish_erasures(settings, binding.remote)
    pulled.require()


def tell_of_remainder(report: "PublishReport") -> None:
    if report.withheld:
        found = ", ".join(f"{detector} ({count})" for detector, count in sorted(report.detectors.items()))
        withheld = counted(report.withheld, "block")
        remark(f"Withheld {withheld}: {found}. `funes status` lists them; `funes scrub` redacts them.")
    if report.damaged_blocks:
        remark(
            f"Not sent: {counted(report.damaged_blocks, 'block')} damaged on this disk. Run `funes doctor --repair`."
        )
    tell_of_damage(report.damaged)


def _as_json(results: Results[Done]) -> dict[str, Any]:
    return vars(total(results.done)) | {"remotes": list(results.done.values()), "errors": results.messages}


def _finish_erasures(settings: Settings, remote: str) -> None:
    """The pull itself has worked, whatever happens here."""
    try:
        from funes_assets.publish.push import finish_erasures

        if rewritten := finish_erasures(settings, remote).removed_segments:
            remark(f"Rewrote {counted(rewritten, 'segment')} of {remote} that still held something forgotten.")
    except (FunesError, ModuleNotFoundError) as error:
        remark(f"{remote} was not checked for what is forgotten. {error}")


def _describe_push(report: "PublishReport") -> str:
    if not (report.blocks or report.vectors or report.tombstones or report.removed_segments):
        return f"Nothing new for {report.remote}."
    vectors = f" and the vectors of {counted(report.vectors, 'text')}" if report.vectors else ""
    sent = f"Published {counted(report.blocks, 'block')}{vectors} to {report.remote}"
    replaced = f" Replaced {counted(report.removed_segments, 'segment')}." if report.removed_segments else ""
    return f"{sent} ({report.uploaded_bytes / 1e6:,.1f} MB).{replaced}"
