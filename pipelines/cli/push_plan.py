"""What `funes push` shows and asks before it sends anything."""

from collections.abc import Sequence
from itertools import groupby

import click
import msgspec
import pyarrow as pa

from pipelines.cli.output import remark, show
from pipelines.cli.share import agrees, confirm, listed, tell_of_history
from recall_service.errors import FunesError, ScanFailed, describe
from recall_service.reports.leaving import Leaving, RemotePlan, Unsent, at_home, named_session, of_sessions
from recall_service.settings import Settings
from recall_service.sync.approvals import approve
from recall_service.sync.binding import Binding, require_binding
from recall_service.sync.claims import ORPHANED, UNSURE
from recall_service.sync.consent import REMEDIES, WITHHELD, agree, plan_push
from recall_service.sync.each import each_remote
from recall_service.sync.outgoing import APPROVABLE, UNASKED, UNREVIEWED
from recall_service.sync.pull import pull
from recall_service.sync.routes import DOUBTS, MIXED
from recall_service.text import counted, inert, one_line

SHOWN_SESSIONS = 20
_APPROVING = "`funes push REMOTE --approve SESSION` sends one."
_REMEDIES = REMEDIES | {
    MIXED: _APPROVING,
    ORPHANED: _APPROVING,
    UNSURE: f"`funes projects alias NAME OWNER/NAME` settles it for a project, and {_APPROVING}",
    WITHHELD: "`funes scrub` redacts them.",
}


class DryRun(msgspec.Struct, frozen=True, kw_only=True):
    remotes: list[RemotePlan]
    at_home: list[Leaving]
    """What no remote claims, or several might."""
    unscanned: dict[str, str]
    """Why the gate did not look, by remote. That remote's list is as of the last pull, and before the gate."""


def show_dry_run(settings: Settings, bindings: Sequence[Binding], *, as_json: bool) -> None:
    def scan(remote: str) -> None:
        try:
            from funes_assets.publish.push import scan_unpublished

            scan_unpublished(settings, remote=remote)
        except ModuleNotFoundError as error:
            pull(settings, remote=remote)
            raise ScanFailed(describe(error)) from None

    scanned = each_remote(bindings, scan)
    plans = [Unsent(settings, binding.remote).plan() for binding in bindings]
    show(DryRun(remotes=plans, at_home=at_home(settings), unscanned=scanned.messages), as_json, _describe)
    scanned.errors = {remote: error for remote, error in scanned.errors.items() if not isinstance(error, ScanFailed)}
    scanned.require()


def sessions_in_doubt(settings: Settings) -> int:
    return len({one.session_id for one in at_home(settings) if one.reason in DOUBTS})


def ask_about_kinds(settings: Settings, remote: str, reasons: Sequence[str], *, yes: bool) -> None:
    """Offer what stays for these reasons, and then the history. A no to that leaves it at home, and new work goes."""
    for reason in reasons:
        if projects := plan_push(settings, remote).stays.get(reason):
            remark(f"This publishes to {remote} what was {reason}:\n{listed(projects)}")
            confirm("Publish them?", yes)
            agree(settings, reason, projects, remote)
    binding = require_binding(settings, remote)
    if binding.history_until_ms is not None and (history := plan_push(settings, remote).stays.get(UNASKED)):
        tell_of_history(settings, remote, history, public=binding.public)
        if agrees("Publish this history?", yes):
            agree(settings, UNASKED, None if yes else history, remote)


def review_sessions(settings: Settings, remote: str, *, yes: bool) -> None:
    """Each answer is kept as it is given, so a review can be left half way."""
    unsent = Unsent(settings, remote)
    rows = unsent.waiting([UNREVIEWED])
    if not (sessions := unsent.listed(rows)):
        return
    remark(f"These wait for {remote}. `funes get SESSION` shows one. Turns that come after an approval wait again.")
    for session_id in dict.fromkeys(session.session_id for session in sessions):
        for part in (session for session in sessions if session.session_id == session_id):
            remark(f"{one_line(part.project)}  {_line(part)}")
        try:
            if yes or click.confirm("Publish this session?", err=True):
                _approve(unsent, of_sessions(rows, [session_id]))
        except click.Abort:
            raise FunesError("The review was stopped. What you approved goes with the next push.") from None


def approve_sessions(settings: Settings, remote: str, prefixes: Sequence[str]) -> None:
    unsent = Unsent(settings, remote)
    rows = unsent.waiting(APPROVABLE)
    _approve(unsent, of_sessions(rows, [named_session(rows, prefix) for prefix in prefixes]))


def _approve(unsent: Unsent, rows: pa.Table) -> None:
    with unsent.mirror.lock():
        approve(unsent.mirror, rows)


def _describe(found: DryRun) -> str:
    lines = []
    for plan in found.remotes:
        lines.append(f"To {plan.remote}:" if plan.sends else f"Nothing new for {plan.remote}.")
        if why := found.unscanned.get(plan.remote):
            lines.append(f"  Not scanned for secrets, so more may be withheld. {why}")
        lines += _by_reason(plan.sessions)
    lines += ["To no remote:", *_by_reason(found.at_home)] if found.at_home else []
    return inert("\n".join(lines))


def _by_reason(sessions: Sequence[Leaving]) -> list[str]:
    lines = []
    for reason, alike in groupby(sorted(sessions, key=lambda one: one.reason or ""), lambda one: one.reason):
        lines.append(f"  Staying here ({reason}). {_REMEDIES.get(reason, '')}".rstrip() if reason else "  Would go:")
        for project, group in groupby(alike, lambda one: one.project):
            own = list(group)
            lines.append(f"    {one_line(project, 200)}: {counted(sum(one.blocks for one in own), 'block')}")
            lines += [f"      {_line(session)}" for session in own[:SHOWN_SESSIONS]]
            if (more := len(own) - SHOWN_SESSIONS) > 0:
                lines.append(f"      and {more:,} more, which --json lists")
    return lines


def _line(session: Leaving) -> str:
    about = ", ".join(session.detectors) or session.title
    cells = one_line(session.session_id, 200), one_line(session.agent), counted(session.blocks, "block"), about
    return "  ".join(filter(None, cells))
