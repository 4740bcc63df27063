"""`funes skill`: carrying agents' skills from machine to machine. Listing and installing need no extra."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipelines.cli.forget import everyone_option, purge_option
from pipelines.cli.note import offline_option, pull_if_bound
from pipelines.cli.options import author_option, mine_option
from pipelines.cli.output import json_option, remark, show, yes_option
from pipelines.cli.share import confirm
from recall_service.agent_homes import AGENTS, config_dir
from recall_service.agents.skills import install_skill
from recall_service.errors import BadInput
from recall_service.remote.address import DATASETS
from recall_service.settings import load_settings
from recall_service.sync.binding import named_bindings
from recall_service.sync.skills.revisions import Revision, find_revision, list_revisions
from recall_service.text import byline, counted, inert

if TYPE_CHECKING:
    from recall_service.agents.skills import Installed

_remote_option = click.option("--remote", help="Only this remote's.")


@click.group()
def skill() -> None:
    """Share agents' skills through the remote.

    \b
    Example:
      funes skill publish ~/.claude/skills/release
      funes skill install release latest --agent codex
    """


@skill.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--name", help="The skill's name, if not the folder's.")
@click.option("--remote", help="The remote to publish to. It must be named where there are several.")
@json_option
def publish(folder: Path, name: str | None, remote: str | None, as_json: bool) -> None:
    """Freeze a folder of text files as a revision, and upload it.

    \b
    Example:
      funes skill publish ~/.claude/skills/release
    """
    from funes_assets.curate.skills import publish_skill

    revision = publish_skill(load_settings(), folder, name, remote)
    show(revision, as_json, lambda _: f"{revision.name} {revision.revision} is on {revision.remote}.")


@skill.command("list")
@_remote_option
@author_option
@mine_option
@offline_option
@json_option
def list_(remote: str | None, author: str | None, mine: bool, offline: bool, as_json: bool) -> None:
    """List the skills on the remote, each one's oldest revision first.

    \b
    Example:
      funes skill list
    """

    settings = load_settings()
    several = len(named_bindings(settings, remote)) > 1
    pull_if_bound(settings, offline=offline)
    revisions = [
        one
        for one in list_revisions(settings, remote=remote)
        if author in (None, one.author) and (not mine or one.author in (None, settings.author))
    ]
    lines = [_line(one, with_remote=several) for one in revisions]
    show(revisions, as_json, lambda _: "\n".join(lines) or "No skills yet. `funes skill publish DIR` shares one.")


@skill.command()
@click.argument("name")
@click.argument("revision")
@click.option("--agent", "agents", multiple=True, type=click.Choice(AGENTS), help="Default: every agent on this host.")
@click.option("--replace", is_flag=True, help="Replace a folder that was changed, and keep a backup in the home.")
@_remote_option
@json_option
def install(
    name: str, revision: str, agents: tuple[str, ...], replace: bool, remote: str | None, as_json: bool
) -> None:
    """Put a revision where agents look for skills. Nothing in it is run.

    REVISION is a hash from `funes skill list`, the start of one, or `latest`.
    A copy that nobody has changed is upgraded.

    \b
    Example:
      funes skill install release latest --agent claude --agent codex
    """

    settings = load_settings()
    named_bindings(settings, remote)
    chosen = agents or [agent for agent in AGENTS if config_dir(agent).is_dir()]
    if not chosen:
        raise BadInput("No agent's folder was found on this host. Name one with --agent.")
    pull_if_bound(settings)
    results = install_skill(settings, find_revision(settings, name, revision, remote), chosen, replace=replace)
    show(results, as_json, lambda _: "\n".join(map(_describe, results)))


@skill.command()
@click.argument("name")
@click.argument("revision", required=False)
@_remote_option
@everyone_option
@purge_option
@yes_option
@json_option
def withdraw(
    name: str, revision: str | None, remote: str | None, everyone: bool, purge_history: bool, yes: bool, as_json: bool
) -> None:
    """Take your revisions of a skill off the remote, or only one. Installed copies stay.

    \b
    Example:
      funes skill withdraw release
    """
    from funes_assets.curate.skills import plan_withdrawal, withdraw_skill

    settings = load_settings()
    pull_if_bound(settings)
    going, others = plan_withdrawal(settings, name, revision, remote, everyone=everyone)
    left = f"Left alone: {counted(len(others), 'revision')} of other authors. --everyone takes those too."
    if not going:
        raise BadInput(f"None of your own revisions match. {left}")
    remark("\n".join(["This withdraws:", *(_line(one, with_remote=True) for one in going), *[left] * bool(others)]))
    confirm(f"Withdraw{', and destroy the whole history of the remote' * purge_history}?", yes)
    results = withdraw_skill(settings, going, purge_history=purge_history)
    gone = [one for one in going if one.remote in results.done]
    show({"withdrawn": gone, "others": len(others)}, as_json, lambda _: f"Withdrew {counted(len(gone), 'revision')}.")
    for caveat in filter(None, results.done.values()):
        remark(caveat)
    if any(name.startswith(DATASETS) for name in results.done) and not purge_history:
        remark("The Hub's earlier commits still hold the files. `funes scrub --purge-history` destroys those.")
    results.require()


def _line(one: Revision, *, with_remote: bool) -> str:
    return inert(f"{one.name:24} {one.revision}  {one.published}{byline(one.author)}" + f"  {one.remote}" * with_remote)


def _describe(result: "Installed") -> str:
    return f"{result.folder}: {result.outcome}" + (f"; the old files are in {result.backup}" if result.backup else "")
