"""`funes bind` and `funes unbind`."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from pipelines.cli.output import json_option, remark, show, yes_option
from pipelines.cli.share import confirm, describe_pull, listed, tell_of_history, watched_pull
from recall_service.progress import unwatched
from recall_service.settings import Settings, load_settings
from recall_service.sync.binding import Binding, named_bindings, read_bindings
from recall_service.sync.freshness import refresh_in_background, staleness
from recall_service.sync.mirror import own_mirror
from recall_service.text import counted, inert

if TYPE_CHECKING:
    from recall_service.sync.bind import BindPlan
    from recall_service.sync.unbind import Parting

PROJECTS = "--projects"
READER_WAITS_S = 10


class _TakesPatterns(click.Command):
    """Every word after --projects is a pattern, up to the next option. Click's own options take a fixed number."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelt: list[str] = []
        for word in args:
            follows = spelt[-2:-1] == [PROJECTS] or (spelt and spelt[-1].startswith(f"{PROJECTS}="))
            if spelt[-1:] == [PROJECTS] and word.startswith("-"):
                raise click.UsageError(f"{PROJECTS} needs a pattern.", ctx)
            spelt += [PROJECTS, word] if follows and not word.startswith("-") else [word]
        return super().parse_args(ctx, spelt)


@click.command(cls=_TakesPatterns)
@click.argument("remote")
@click.option(PROJECTS, "patterns", multiple=True, metavar="PATTERN…", help="Route these projects or folders to it.")
@click.option("--review/--no-review", default=None, help="Send it only the sessions that you approve.")
@click.option("--as", "author", metavar="NAME", help="Set the author that this home's sessions and notes carry.")
@click.option("--read-only", is_flag=True, help="Only read: this host never writes to the remote.")
@click.option("--public", is_flag=True, help="Allow pushing to a remote that anyone can read.")
@yes_option
@json_option
def bind(
    remote: str, patterns: tuple[str, ...], review: bool | None, author: str | None, as_json: bool, **flags: bool
) -> None:
    """Share this memory through a remote, and pull what it holds.

    REMOTE is a Hub dataset (org/repo), a folder, s3://bucket/prefix or hf://buckets/org/name.
    A missing one is created, private. Nothing is uploaded until a push. A yes covers the history of
    the projects that were listed; --yes covers all history, also what is indexed later.

    With --projects it is added beside the other remotes. Without, it takes what no other claims, and
    replaces the one that did. A remote that is bound already keeps its patterns and its review.

    \b
    Examples:
      funes bind me/agent-memory
      funes bind acme/team-memory --projects 'acme/*' ~/work --as ann
    """
    binding = bind_with_confirmation(load_settings(), remote, patterns=patterns, review=review, author=author, **flags)
    show(binding, as_json, _describe_binding)


@click.command()
@click.argument("remote", required=False)
@yes_option
@json_option
def unbind(remote: str | None, yes: bool, as_json: bool) -> None:
    """Leave REMOTE, or every remote, and drop what was pulled if the remote still has it.

    The remote itself is not changed.

    \b
    Example:
      funes unbind acme/team-memory
    """
    from recall_service.sync import unbind as unbinding

    settings = load_settings()
    bindings = named_bindings(settings, remote)
    plans = [unbinding.plan_unbinding(settings, binding.remote) for binding in bindings]
    for plan in plans:
        _tell_of_leaving(settings, plan)
    if len(plans) > 1:
        confirm(f"Unbind from all {len(plans)} remotes?", yes)
    elif plans[0].drops:
        confirm("Unbind?", yes)
    # The first goes last, or the memory would follow the next one's model on its way out.
    done = [unbinding.unbind(settings, binding.remote) for binding in reversed(bindings)][::-1]
    remotes, dropped = [one.remote for one in done], sum(one.drops for one in done)
    report = {"remote": remotes[0], "remotes": remotes, "dropped": dropped, "kept": sum(one.keeps for one in done)}
    show(report, as_json, lambda _: f"Unbound from {', '.join(remotes)}. Dropped {counted(dropped, 'block')}.")
    if read_bindings(settings):
        watched_pull(settings, tolerant=True)  # It brings back what the others hold too.
        if given_up := ", ".join(bindings[0].projects):
            remark(f"What {given_up} covers now stays at home. `funes push --rerouted` sends it to another remote.")


def bind_with_confirmation(
    settings: Settings,
    remote: str,
    *,
    patterns: Sequence[str] = (),
    review: bool | None = None,
    author: str | None = None,
    read_only: bool = False,
    public: bool = False,
    yes: bool = False,
) -> Binding:
    """Preview, ask, bind and pull. It prints only to stderr."""
    from recall_service.sync import bind as binds
    from recall_service.sync.author_setting import config_with_author, write_config

    config = None if author is None else config_with_author(settings, author)
    plan = binds.plan_binding(settings, remote, read_only=read_only, public=public, patterns=patterns, review=review)
    _tell_of_binding(settings, plan, public=public)
    if plan.uploads or plan.erases or plan.lost or (plan.leaves and plan.leaves.drops):
        confirm("Bind?", yes)
    if config is not None:  # First, since a hook may push as soon as there is a remote.
        write_config(settings, config)
        if (settings := load_settings()).author != (author or "").strip():
            remark(f"FUNES_AUTHOR is set to {settings.author}, and overrules --as. Unset it.")
    agreed = None if yes else plan.uploads
    binding = binds.bind(
        settings, plan.remote, read_only=read_only, public=public, patterns=patterns, review=review, agreed=agreed
    )
    remark(f"Pulling {binding.remote}…")
    _pull_first(settings, binding)
    return binding


class _LongEnough(Exception):
    """What a pull has stored stays, and the next one carries on from there."""


def _pull_first(settings: Settings, binding: Binding) -> None:
    """A host that only reads can answer from part of a large memory. One that writes needs all of it to push."""
    until = time.monotonic() + READER_WAITS_S

    def watch(done: int, total: int) -> None:
        if binding.read_only and 1 < done < total - 1 and time.monotonic() > until:
            raise _LongEnough

    is_new = own_mirror(settings, binding.remote).last_pull.succeeded_ms is None
    try:
        report = watched_pull(settings, watch if is_new else unwatched, remote=binding.remote).done[binding.remote]
    except _LongEnough:
        refresh_in_background(settings, binding.remote)
        remark(f"{staleness(settings, binding.remote)} Recall already answers from that part.")
        return
    if report.blocks or report.forgotten:
        remark(describe_pull(report))


def _describe_binding(binding: Binding) -> str:
    bound = f"Bound to {binding.remote}" + f" for {', '.join(binding.projects)}" * bool(binding.projects)
    if binding.read_only:
        return inert(f"{bound}, read-only.")
    if binding.review:
        return inert(f"{bound}. `funes push --review` shows each session and asks whether it may go.")
    return inert(f"{bound}. `funes push` publishes this host's sessions.")


def _tell_of_binding(settings: Settings, plan: "BindPlan", *, public: bool) -> None:
    for warning in plan.warnings:
        remark(warning)
    if plan.leaves:
        _tell_of_leaving(settings, plan.leaves)
    for remote, projects in plan.left_behind.items():
        remark(
            f"A changed route moves nothing that was published before. These stay on {remote}:\n{listed(projects)}\n"
            "`funes push --rerouted` copies them to their new remote, and "
            f"`funes forget --project NAME --remote-only --remote {remote}` takes them off the old one."
        )
    if plan.lost:
        remark(f"{plan.remote} no longer holds this memory. If it is only unmounted or still syncing, say no.")
    if plan.restores:
        remark(f"The next push will restore what this host pulled from it:\n{listed(plan.restores)}")
    if plan.uploads:
        tell_of_history(settings, plan.remote, plan.uploads, public=public)
    if plan.erases:
        remark(f"This erases for good {counted(plan.erases, 'block')} of this host, already forgotten there.")


def _tell_of_leaving(settings: Settings, parting: "Parting") -> None:
    from recall_service.sync.remote_tombstones import owed_tombstones

    remote = parting.remote
    if parting.drops:
        remark(f"Leaving {remote} drops the {counted(parting.drops, 'block')} pulled from it. This host's own stay.")
    if parting.keeps:
        why = f"could not be checked. {parting.error}" if parting.error else "has lost them."
        remark(f"Kept here, as the last copy: {counted(parting.keeps, 'block')} pulled from {remote}, which {why}")
        remark("They go to no other remote. `funes forget` erases them.")
    if owed_tombstones(own_mirror(settings, remote)):
        remark(f"{remote} still holds something that was forgotten here. A push to it will erase that.")
