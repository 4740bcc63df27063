"""What git says about a folder, and what the folder's path says once the checkout is gone."""

import functools
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

# The path of an https, ssh or scp-style address. Credentials come before it, so none survive.
_REMOTE_PATH = re.compile(r"(?:\w[\w+.-]*://(?:.*@)?[^/]+/|[^/]{2,}:)([^?#]+)")
_HOME = r"(?:(?:[A-Za-z]:)?/(?:Users|home)/[^/]+|/root)"
_CONTAINER = r"(?:code|dev|git|src|projects|repos|work|workspaces?|Documents|tmp)"
# Tried in order. `main` is the repository's own folder, and `name` its name where the path holds no more.
_WORKTREE_LAYOUTS = [
    re.compile(layout, re.IGNORECASE)
    for layout in (
        r".*/(?:\.codex|vibe-kanban)/worktrees/[^/]+/(?P<name>[^/]+)",
        rf"{_HOME}/\.[^/]+/worktrees/(?P<name>[^/]+)/[^/]+",
        r".*/(?:\.(?:cursor|windsurf|superset)/worktrees|\.claude-worktrees|conductor/workspaces)/(?P<name>[^/]+)/[^/]+",
        r"(?P<main>.+?)/\.[^/]+/worktrees/[^/]+",
        rf"(?:{_HOME}|.*/{_CONTAINER})/\.?worktrees/(?P<name>[^/]+)/[^/]+",
        rf"(?!(?:{_HOME}|.*/{_CONTAINER})/\.?worktrees/)(?P<main>.+?)/(?:\.?worktrees|\.conductor|\.trees)/[^/]+",
        r"(?P<main>.*?[^/])(?:[.-]|__?)worktrees/[^/]+",
    )
]


class Checkout(NamedTuple):
    top: str
    main: str
    """The repository's own folder, which a linked worktree lies apart from."""
    remote_paths: dict[str, str]
    """By each remote's name, the whole path of its address."""

    @property
    def remotes(self) -> dict[str, str]:
        """`owner/name` by the remote's name."""
        return {remote: owner_and_name(path) for remote, path in self.remote_paths.items()}

    @property
    def name(self) -> str:
        return folder_name(self.main)


class Worktree(NamedTuple):
    name: str
    main: str | None


def find_checkout(cwd: str) -> Checkout | None:
    here = Path(cwd)
    if not here.is_absolute():
        return None
    # A deleted subfolder still belongs to its checkout, but not every folder belongs to a dotfiles repository.
    tops = (folder for folder in (here, *here.parents) if os.path.exists(folder / ".git"))  # noqa: PTH110 - never raises.
    top = next(tops, None)
    return None if top is None or (top == Path.home() and here != top) else _checkout(top)


def worktree_layout(cwd: str) -> Worktree | None:
    """For a path that lies where agents and people keep worktrees."""
    path = slashed(cwd)[:2000].replace(slashed(str(Path.home())) + "/", "/home/me/", 1)
    for layout in _WORKTREE_LAYOUTS if "tree" in path or "conductor" in path else ():
        if found := layout.match(path):
            main = found.groupdict().get("main")
            main = main and slashed(cwd)[: len(slashed(cwd)[:2000]) - len(path) + len(main)]
            return Worktree(folder_name(main) if main else found["name"], main)
    return None


def repository_name(address: str) -> str | None:
    path = _remote_path(address)
    return path and owner_and_name(path)


def owner_and_name(path: str) -> str:
    """Some forges nest groups, as in `acme/team/shop`. A project is named by the last two parts."""
    return "/".join(path.split("/")[-2:])


def folder_name(path: str) -> str:
    return slashed(path).rpartition("/")[2]


def is_within(cwd: str, folder: str) -> bool:
    return f"{slashed(cwd)}/".startswith(f"{slashed(folder)}/")


def is_home(path: str) -> bool:
    return slashed(path) in ("", slashed(str(Path.home()))) or bool(re.fullmatch(_HOME, slashed(path)))


def at_this_home(path: str) -> str:
    """A path below anyone's home folder, as it would be below this one."""
    found = re.match(f"{_HOME}(?=/)", slashed(path))
    return slashed(str(Path.home())) + slashed(path)[found.end() :] if found else path


def slashed(path: str) -> str:
    return path.replace("\\", "/").rstrip("/")


def _checkout(top: Path) -> Checkout:
    """Git is not asked to find the repository: in a hook `GIT_DIR` names another, and it skips another user's."""
    config, main = top / ".git/config", top
    if own := _linked(top / ".git"):  # A worktree or a submodule.
        common = _linked(own / "commondir") or own
        config, main = common / "config", common.parent if common.name == ".git" else top
    try:
        return Checkout(str(top), str(main), _remote_paths(config, config.stat().st_mtime_ns))
    except (OSError, subprocess.TimeoutExpired):
        return Checkout(str(top), str(main), {})


def _linked(file: Path) -> Path | None:
    """The folder that one of git's pointer files names."""
    try:
        target = os.fsdecode(file.read_bytes()).removeprefix("gitdir:").strip() if file.is_file() else ""
        return Path(os.path.realpath(file.parent / target)) if target else None
    except (OSError, ValueError):
        return None


@functools.lru_cache(maxsize=1024)
def _remote_paths(config: Path, changed_ns: int) -> dict[str, str]:
    command = ["git", "config", "--file", str(config), "--get-regexp", r"^remote\..*\.url$"]
    listed = subprocess.run(command, cwd="/", capture_output=True, encoding="utf-8", errors="replace", timeout=10)
    return {
        key.removeprefix("remote.").removesuffix(".url"): path
        for key, _, address in (line.partition(" ") for line in listed.stdout.splitlines())
        if (path := _remote_path(address))
    }


def _remote_path(address: str) -> str | None:
    found = _REMOTE_PATH.match(address.strip()[:2000])
    return found and found[1].strip("/").removesuffix(".git")
