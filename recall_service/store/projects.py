"""Naming a project so that two machines agree, and matching it against the owner's exclusions."""

import functools
import os
import re
import subprocess
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

NO_PROJECT = "none"
# The path of an https, ssh or scp-style address. Credentials come before it, so none survive.
_REMOTE_PATH = re.compile(r"(?:\w[\w+.-]*://(?:.*@)?[^/]+/|[^/]{2,}:)([^?#]+)")
_AGENT_WORKTREES = "/.claude/worktrees/"
_FOLDER_PATTERN = re.compile(r"[~/\\]|[A-Za-z]:[/\\]")


def project_of(cwd: str | None, git_remote: str | None = None, started_in: str | None = None) -> str:
    """`owner/name` from the git remote, as recorded or as found in that folder today; else the folder's name."""
    if git_remote and (name := _remote_name(git_remote)):
        return name
    if not cwd:
        return NO_PROJECT
    # An agent that steps into `src/` is still in its project, also where there is no checkout to say so.
    return _checkout_name(cwd) or _folder_name(started_in if started_in and _is_within(cwd, started_in) else cwd)


def is_excluded(patterns: Sequence[str], project: str, cwd: str | None) -> bool:
    """A pattern is a project (`acme/shop`, `shop`, `acme/*`) or a folder with all below it (`~/clients`)."""
    return any(_matches(pattern, project, cwd) for pattern in patterns)


@functools.lru_cache(maxsize=4096)
def _matches(pattern: str, project: str, cwd: str | None) -> bool:
    if not _FOLDER_PATTERN.match(pattern):
        owner, _, name = project.rpartition("/")
        wanted, checkout = pattern.rstrip("/"), _checkout(cwd) if cwd else None
        names = (project, name, _folder_name(cwd), checkout.name if checkout else name)
        # Where the checkout was gone by the time of indexing, `acme/shop` is known only as `shop`.
        lost_its_owner = not owner and wanted.casefold().endswith(f"/{name.casefold()}")
        return lost_its_owner or any(_like(known, wanted) for known in names)
    folder = os.path.expanduser(pattern)  # noqa: PTH111 - unlike Path's, it leaves an unknown ~name alone.
    return cwd is not None and any(
        _is_within(place.casefold(), spelling.casefold()) or _like(f"{_slashed(place)}/", f"{_slashed(spelling)}/*")
        for place in (cwd, os.path.realpath(cwd))
        for spelling in (folder, os.path.realpath(folder))
    )


def _like(name: str, pattern: str) -> bool:
    return name.casefold() == pattern.casefold() or fnmatchcase(name.casefold(), pattern.casefold())


def _folder_name(cwd: str | None) -> str:
    return _slashed(cwd or "").partition(_AGENT_WORKTREES)[0].rpartition("/")[2] or NO_PROJECT


def _is_within(cwd: str, folder: str) -> bool:
    return f"{_slashed(cwd)}/".startswith(f"{_slashed(folder)}/")


def _slashed(path: str) -> str:
    return path.replace("\\", "/").rstrip("/")


def _remote_name(address: str) -> str | None:
    found = _REMOTE_PATH.match(address.strip()[:2000])
    return found and "/".join(found[1].strip("/").removesuffix(".git").split("/")[-2:])


def _checkout_name(cwd: str) -> str | None:
    return (_first_remote(top) or top.name) if (top := _checkout(cwd)) else None


def _checkout(cwd: str) -> Path | None:
    here = Path(cwd)
    if not here.is_absolute():
        return None
    # A deleted subfolder still belongs to its checkout, but not every folder belongs to a dotfiles repository.
    tops = (folder for folder in (here, *here.parents) if os.path.exists(folder / ".git"))  # noqa: PTH110 - never raises.
    top = next(tops, None)
    return None if top == Path.home() and here != top else top


@functools.lru_cache(maxsize=1024)
def _first_remote(checkout: Path) -> str | None:
    command = ["git", "-C", str(checkout), "config", "--local", "--get-regexp", r"^remote\..*\.url$"]
    try:
        listed = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    addresses = dict(line.partition(" ")[::2] for line in listed.splitlines())
    return _remote_name(addresses.get("remote.origin.url") or next(iter(addresses.values()), ""))
