"""The nightly job as a command runs it, and its summary."""

import msgspec

from funes_assets.ingest.amp.export import AmpReport
from funes_assets.publish.push import PublishReport
from pipelines.jobs import configured
from pipelines.runs import run_job
from pipelines.summary import IndexSummary, render_index
from recall_service.settings import Settings
from recall_service.sync.binding import require_binding
from recall_service.sync.each import total
from recall_service.sync.pull_report import PullReport
from recall_service.text import counted, inert

DONE = {"pull": "pulled", "push": "published"}


class NightlySummary(msgspec.Struct, frozen=True, kw_only=True):
    pull: dict[str, int] | None
    amp: dict[str, int] | None
    index: IndexSummary
    push: dict[str, int] | None
    failed_checks: dict[str, int]
    errors: dict[str, str]
    """By step."""
    remotes: dict[str, dict[str, dict[str, int]]] = {}
    """`pull` and `push` for each remote, as far as they worked."""


def run_nightly(settings: Settings, *, upkeep: bool = False, remote: str | None = None) -> NightlySummary:
    """A step that fails is reported, not raised, since the others may have done their work."""
    named = {"remote": require_binding(settings, remote).remote} if remote is not None else {}
    night = run_job(
        settings, "nightly", configured(pulled_segments=named, gated_segments=named, published_memory=named)
    )
    pulled, pushed = night.by_remote("pulled_segments", PullReport), night.by_remote("published_memory", PublishReport)
    remotes: dict[str, dict[str, dict[str, int]]] = {}
    for task, reports in (("pull", pulled), ("push", pushed)):
        for name, report in reports.items():
            remotes.setdefault(name, {})[task] = report.counts()
    errors = night.errors | (run_job(settings, "upkeep").errors if upkeep else {})
    return NightlySummary(
        pull=total(pulled).counts() if pulled else None,
        amp=amp.counts() if (amp := night.report("amp_threads", AmpReport)) else None,
        index=night.summary(settings),
        push=total(pushed).counts() if pushed else None,
        failed_checks=night.failed_checks,
        errors=errors,
        remotes=remotes,
    )


def render_nightly(summary: NightlySummary) -> str:
    lines = []
    if summary.pull:
        lines.append(f"Pulled {counted(summary.pull['blocks'], 'block')}.")
    if summary.amp:
        lines.append(f"Exported {summary.amp['exported']:,} of {counted(summary.amp['listed'], 'Amp thread')}.")
    if "chunks" not in summary.errors:
        lines.append(render_index(summary.index))
    if summary.push:
        lines.append(
            f"Published {counted(summary.push['blocks'], 'block')}, and withheld {summary.push['withheld']:,}."
        )
    for remote, tasks in summary.remotes.items() if len(summary.remotes) > 1 else ():
        done = (f"{DONE[task]} {counted(counts['blocks'], 'block')}" for task, counts in tasks.items())
        lines.append(f"  {remote}: {', '.join(done)}")
    lines += [
        f"The check {name} counted {faults:,}. `funes ui` shows them." for name, faults in summary.failed_checks.items()
    ]
    return inert("\n".join(lines))
