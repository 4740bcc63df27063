"""What the commands that reach a remote share: asking, listing projects, and a pull as a person sees it."""

import sys

import click

from pipelines.cli.output import remark
from recall_service.errors import BadInput
from recall_service.progress import Progress, unwatched
from recall_service.settings import Settings
from recall_service.sync.each import Results
from recall_service.sync.pull import pull_all
from recall_service.sync.pull_report import PullReport
from recall_service.text import counted, inert, one_line

SHOWN_LINES = 30


def tell_of_history(settings: Settings, remote: str, projects: dict[str, int], *, public: bool) -> None:
    remark(f"Pushes to {remote} will upload this host's history{', for anyone to read' * public}:\n{listed(projects)}")
    remark(f"To keep a project at home, list it under publish.exclude in {settings.config_file}.")


def listed(counts: dict[str, int]) -> str:
    return "\n".join(
        f"{blocks:>10,} {'block ' if blocks == 1 else 'blocks'}  {one_line(name, 200)}"
        for name, blocks in counts.items()
    )


def agrees(question: str, yes: bool) -> bool:
    """The end of input is a no. Ctrl-C stops the command, which after a no might go on and send the rest."""
    answer = "y" if yes else None
    while answer not in ("y", "yes", "n", "no", ""):
        # `input`, and so `click.confirm`, swallows a Ctrl-C that comes while it writes the question.
        click.echo(f"{question} [y/N]: ", nl=False, err=True)
        answer = sys.stdin.readline().strip().lower() if sys.stdin else ""
    return answer in ("y", "yes")


def confirm(question: str, yes: bool) -> None:
    if not agrees(question, yes):
        raise BadInput("Nothing was changed. To go ahead without being asked, add --yes.")


def watched_pull(
    settings: Settings, progress: Progress = unwatched, *, remote: str | None = None, tolerant: bool = False
) -> Results[PullReport]:
    """Of every remote, or of the one that is named. A failure is raised at the end, unless it is `tolerant`."""
    pulled = pull_all(settings, progress, remote=remote)
    for report in pulled.done.values():
        tell_of_damage(report.damaged)
    if not tolerant:
        pulled.require()
    return pulled


def describe_pull(report: PullReport, *, named: bool = False) -> str:
    news = [
        report.blocks and f"Pulled {counted(report.blocks, 'block')}.",
        report.vectors and f"{counted(report.vectors, 'chunk')} got vectors.",
        report.forgotten and f"Erased {counted(report.forgotten, 'forgotten block')}.",
        report.model and f"The model is now {report.model}.",
    ]
    told = " ".join(line for line in news if line)
    return inert(f"{report.remote}: " * named + told if told else f"Up to date with {report.remote}.")


def tell_of_damage(damaged: dict[str, str]) -> None:
    for path, reason in list(damaged.items())[:SHOWN_LINES]:
        remark(f"Passed over the remote's {path}: {reason}.")
    if damaged:
        remark(
            f"Unreadable files: {len(damaged)}. They may still be syncing, so the next pull tries them again. "
            "If they stay, a push from the hosts that wrote them sends their blocks again."
        )
