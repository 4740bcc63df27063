"""`funes add` and `funes remove`."""

import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from funes_assets.ingest.backlog import find_backlog
from funes_assets.worker.first_pass import run_first_pass
from pipelines.cli.agents_text import render_added, render_removed
from pipelines.cli.bind import bind_with_confirmation
from pipelines.cli.output import json_option, remark, show, yes_option
from pipelines.cli.share import confirm
from recall_service.agent_homes import AGENTS
from recall_service.agents.install.plan import SetupReport, other_home, present_agents, set_up, usual_roles
from recall_service.agents.install.records import read_installation
from recall_service.agents.launch import this_program
from recall_service.errors import BadInput, MissingExtra
from recall_service.settings import Settings, load_settings
from recall_service.store.ledger import read_outcomes
from recall_service.sync.bind import checked_remote
from recall_service.sync.binding import find_binding, read_bindings, writable_bindings

FIRST_PASS_S = 52
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")


@click.command()
@click.argument("words", nargs=-1, metavar="AGENT... [REMOTE]")
@click.option("--all", "every", is_flag=True, help="Set up every agent that is found on this machine.")
@click.option(
    "--reminders/--no-reminders",
    "--brief/--no-brief",
    "reminders",
    default=None,
    help="Let the memory speak up at a session's start, with a prompt and after a failure. On at first.",
)
@click.option(
    "--instructions/--no-instructions",
    default=None,
    help="Keep a marked block in the agent's instruction file. Off at first.",
)
@click.option("--read-only", is_flag=True, help="Bind REMOTE for reading, and index nothing.")
@click.option("--public", is_flag=True, help="Allow a REMOTE that anyone can read.")
@yes_option
@dry_run_option
@json_option
def add(
    words: tuple[str, ...],
    every: bool,
    read_only: bool,
    public: bool,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    **extras: bool | None,
) -> None:
    """Give agents the memory: its tools, a skill, reminders, and hooks that index each turn.

    AGENT is claude, codex, pi, omp, hermes, amp, opencode, gemini, qwen, copilot or cursor. REMOTE is bound as
    `funes bind` would bind it. A first pass indexes for up to a minute, and later turns do the rest. It is safe to
    run again.

    \b
    Examples:
      funes add claude codex
      funes add --all acme/memory
    """
    settings = load_settings()
    agents, remote = _agents_and_remote(settings, words, every)
    if (read_only or public) and not remote:
        raise click.UsageError("--read-only and --public describe a REMOTE. Name one.")
    remote = remote and checked_remote(settings, remote, read_only=read_only)
    bindings = read_bindings(settings)
    if binding := find_binding(settings, remote) if remote else next(iter(bindings), None):
        read_only, public = read_only or binding.read_only, public or binding.public
    # The hooks serve every remote. One without patterns is replaced by the one that is named.
    kept = [one for one in bindings if one is not binding and (binding or one.projects)]
    reads = read_only and all(one.read_only for one in kept)
    # All is planned first, so that a bad config stops us before we bind.
    reports, skipped = _plan(settings, agents, reads, extras, skipping=every)
    _ask_to_replace(settings, [report.agent for report in reports], yes, dry_run)
    result = {"remote": remote or (binding and binding.remote), "read_only": reads, "dry_run": dry_run}
    if not dry_run:
        indexed, left_s = [report.agent for report in reports if "hooks" in report.roles], FIRST_PASS_S
        if remote:
            left_s -= _bind(settings, indexed, remote, read_only=read_only, public=public, yes=yes)
        reports = [set_up(settings, report.agent, this_program(), report.roles) for report in reports]
        result |= _first_pass(settings, indexed, left_s)
    only = asdict(reports[0]) if len(agents) == 1 else {}
    show(only | result | {"agents": [asdict(report) for report in reports]}, as_json, render_added)
    if skipped:
        raise BadInput(f"Not set up: {', '.join(skipped)}. Mend what is named above, and run this again.")


@click.command()
@click.argument("agent", type=click.Choice(AGENTS), metavar="AGENT")
@yes_option
@dry_run_option
@json_option
def remove(agent: str, yes: bool, dry_run: bool, as_json: bool) -> None:
    """Take out of an agent's files what `funes add` put in. The memory and the binding stay.

    \b
    Example:
      funes remove codex
    """
    settings = load_settings()
    if (home := other_home(settings, agent)) and home.exists() and not dry_run:
        confirm(f"{agent} is set up for another home, {home}. Remove that set-up?", yes)
    report = set_up(settings, agent, this_program(), (), dry_run=dry_run)
    show(asdict(report), as_json, render_removed)


def _agents_and_remote(settings: Settings, words: Sequence[str], every: bool) -> tuple[list[str], str | None]:
    """An agent's name is never a remote, and a misspelt one must not become a folder."""
    others = [word for word in words if word not in AGENTS]
    for word in others:
        if word != words[-1] or ("/" not in word and not Path(word).is_dir()):
            raise click.UsageError(
                f"{word[:80]!r} is not an agent: choose from {', '.join(AGENTS)}. "
                "A REMOTE comes last, as org/repo, ./folder or an address."
            )
    agents = list(dict.fromkeys([*(word for word in words if word in AGENTS), *present_agents(settings) * every]))
    if not agents:
        raise click.UsageError("No agent was found on this machine." if every else "Name an agent, or give --all.")
    return agents, others[0] if others else None


def _plan(
    settings: Settings, agents: Sequence[str], read_only: bool, extras: dict[str, bool | None], *, skipping: bool
) -> tuple[list[SetupReport], list[str]]:
    """An extra that is not mentioned stays as it was. With `skipping`, a bad config costs only its own agent."""
    usual = usual_roles(read_only=read_only)
    reports: list[SetupReport] = []
    skipped: list[str] = []
    if not read_only and "hooks" not in usual:
        remark(f"Installing recall alone. {MissingExtra('pipeline', 'Indexing')}")
    for agent in agents:
        earlier = read_installation(settings, agent)
        kept = [*earlier.roles, *["reminders"] * (not earlier.declined_reminders)] if earlier else ["reminders"]
        roles = [*usual, *(role for role, wanted in extras.items() if wanted or (wanted is None and role in kept))]
        try:
            reports.append(set_up(settings, agent, this_program(), roles, dry_run=True))
        except BadInput as error:
            if not skipping or len(skipped) + 1 == len(agents):
                raise
            remark(f"Skipping {agent}. {error}")
            skipped.append(agent)
            continue
        for role in (role for role in roles if role not in reports[-1].roles):
            remark(f"--{role} does nothing for {agent}: it has no file for that.")
    return reports, skipped


def _ask_to_replace(settings: Settings, agents: Sequence[str], yes: bool, dry_run: bool) -> None:
    homes = {agent: home for agent in agents if (home := other_home(settings, agent))}
    for agent, home in homes.items():
        remark(f"{agent} is set up for another home, {home}. Its tools and hooks would use {settings.home} instead.")
    if homes and not dry_run:
        confirm("Replace that set-up?", yes)


def _bind(settings: Settings, indexed: Sequence[str], remote: str, **options: Any) -> int:
    """Returns the seconds of the first pass that it used."""
    started = time.monotonic()
    if indexed and sys.stdin.isatty() and not options["yes"]:
        remark(f"Reading the history of {', '.join(indexed)}, to show what would be shared.")
        run_first_pass(indexed, ["index"], FIRST_PASS_S / 2)
    used_s = round(time.monotonic() - started)
    bind_with_confirmation(settings, remote, **options)
    return used_s


def _first_pass(settings: Settings, indexed: Sequence[str], limit_s: float) -> dict[str, Any]:
    from recall_service.reports.status import memory_status
    from recall_service.sync.consent import plan_push
    from recall_service.sync.outgoing import UNASKED

    if steps := ["index", "embed"] * bool(indexed) + ["pull"] * bool(read_bindings(settings)):
        remark("Making a first pass of at most a minute.")
        run_first_pass(indexed, steps, limit_s)
    for task, outcome in read_outcomes(settings).items():
        if outcome.error and task in steps:
            remark(f"The first pass could not {task}: {outcome.error}")
    if "amp" in indexed and not settings.amp.export:
        remark(f"Amp keeps new threads on its server. To index them, set amp.export in {settings.config_file}.")
    status = memory_status(settings)
    plans = [plan_push(settings, binding.remote) for binding in writable_bindings(settings)]
    return {
        "sessions": status.sessions,
        "sources_left": len(find_backlog(settings, indexed).due) if indexed else 0,
        "vectors_pending": status.vectors_pending,
        "shared_projects": [project for plan in plans for project in plan.sends],
        "unasked_projects": [project for plan in plans for project in plan.stays.get(UNASKED, {})],
    }
