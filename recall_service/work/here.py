"""What git knows of the folder that a question is asked from."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from recall_service.store.aliases import project_here
from recall_service.store.checkouts import find_checkout
from recall_service.store.memory import Memory

GIT_TIMEOUT_S = 10
_CHANGED_FILE = re.compile(r"^\+\+\+ b/(.+?)\t?$", re.MULTILINE)


@dataclass(frozen=True)
class Here:
    folder: Path
    project: str
    top: Path | None
    """Of its checkout."""

    def has_file(self, path: str) -> bool:
        return os.path.isfile(self.folder / path)  # noqa: PTH113 - unlike Path's, it never raises.


@dataclass(frozen=True)
class GitCommit:
    sha: str
    ts_ms: int
    added: dict[str, list[str]]
    """Lines by file."""


def locate(memory: Memory, folder: Path) -> Here:
    checkout = find_checkout(str(folder))
    return Here(folder, project_here(memory.folder, str(folder)), Path(checkout.top) if checkout else None)


def current_branch(here: Here) -> str | None:
    return _git(here, "symbolic-ref", "--short", "--quiet", "HEAD").strip() or None


def read_commit(here: Here, sha: str) -> GitCommit | None:
    plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-show-signature", "--dst-prefix=b/")
    shown = _git(
        here, "-c", "core.quotePath=false", "show", *plain, "-U0", "--format=%H %ct", f"{sha}^{{commit}}", "--"
    )
    if not shown:
        return None
    heading, *parts = _CHANGED_FILE.split(shown)
    whole, seconds = heading.split()[:2]
    diffs = zip(parts[::2], parts[1::2], strict=True)
    added = {path: [line[1:] for line in diff.split("\n") if line[:1] == "+"] for path, diff in diffs}
    return GitCommit(whole, int(seconds) * 1000 + 999, added)


def _git(here: Here, *arguments: str) -> str:
    """Empty where git cannot say."""
    if here.top is None:
        return ""
    environ = {name: value for name, value in os.environ.items() if name != "GIT_DIR"}  # A git hook sets its own.
    command = ["git", "-C", str(here.top), *arguments]
    try:
        done = subprocess.run(command, env=environ, capture_output=True, timeout=GIT_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout.decode(errors="replace")
