"""Naming a project so that agents, worktrees and machines agree."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
import xxhash

from recall_service.store.checkouts import (
    find_checkout,
    folder_name,
    is_home,
    is_within,
    repository_name,
    slashed,
    worktree_layout,
)
from recall_service.store.database import Records

NO_PROJECT = "none"


class Project(msgspec.Struct, frozen=True):
    name: str
    """`owner/name` where the repository is known, and that of the upstream for a fork. Otherwise a folder's name."""
    repository: str | None = None
    root: str | None = None


class ProjectFinder:
    """By git, by the transcript, by a remembered folder, and then by the path alone. It serves one pass."""

    def __init__(self, memory_folder: Path | None = None) -> None:
        self._known = _folders(memory_folder).items() if memory_folder else {}
        self._found: dict[tuple[str | None, ...], Project] = {}
        self.learnt: dict[str, bytes] = {}
        """What `remember_folders` has yet to be given."""

    def find(self, cwd: str | None, git_remote: str | None = None, started_in: str | None = None) -> Project:
        """`git_remote` is what the transcript records for the folder that its session started in."""
        if (key := (cwd, git_remote, started_in)) not in self._found:
            # An agent that steps into `src/` is still in its project, also where there is no checkout to say so.
            start = started_in if cwd and started_in and is_within(cwd, started_in) else None
            recorded = repository_name(git_remote) if git_remote and (start or not started_in) else None
            self._found[key] = (
                self._find(cwd, recorded, start or cwd) if cwd else Project(recorded or NO_PROJECT, recorded)
            )
        return self._found[key]

    def of_session(self, cwd: str | None, git_remote: str | None, started_in: str | None) -> str:
        """A detour changes nothing. Only a session that began above its checkouts, as at home, follows `cwd`."""
        first, here = self.find(started_in or cwd, git_remote), self.find(cwd, git_remote, started_in)
        began_above = (
            cwd and started_in and not first.repository and (is_within(cwd, started_in) or is_home(started_in))
        )
        return here.name if began_above and here.repository else first.name

    def _find(self, cwd: str, recorded: str | None, start: str) -> Project:
        checkout, worktree = find_checkout(cwd), worktree_layout(start)
        remotes = checkout.remotes if checkout else {}
        # The folder may hold another repository today than it did then.
        if checkout and remotes and recorded in (None, *remotes.values()):
            origin = remotes.get("origin") or next(iter(remotes.values()))
            project = self._learn(Project(remotes.get("upstream", origin), origin, checkout.top))
            removed_below = worktree and worktree.main and is_within(worktree.main, checkout.top)
            return msgspec.structs.replace(project, root=start) if removed_below else project
        remembered = self._remembered(cwd)
        if recorded and not (remembered and recorded in (remembered.name, remembered.repository)):
            root = next((top for top in _upwards(start) if folder_name(top) == folder_name(recorded)), start)
            return self._learn(Project(recorded, recorded, root))
        if checkout and not recorded and not (worktree and not is_within(checkout.top, start) and not worktree.main):
            return Project(checkout.name, None, checkout.top)
        if worktree and not recorded and not (remembered and is_within(remembered.root or "", start)):
            main = self.find(worktree.main) if worktree.main else self._by_name(worktree.name)
            return Project(main.name, main.repository, start)
        return remembered or Project(folder_name(start) or NO_PROJECT, None, start)

    def _remembered(self, cwd: str) -> Project | None:
        for folder in _upwards(cwd):
            if known := self._known.get(_key("folder", folder)):
                return msgspec.structs.replace(msgspec.json.decode(known, type=Project), root=folder)
        return None

    def _by_name(self, name: str) -> Project:
        """A namesake is only a guess, so the repository stays unknown, and exclusions go on treating it so."""
        known = self._known.get(_key("name", name))
        return Project(msgspec.json.decode(known, type=Project).name if known else name)

    def _learn(self, project: Project) -> Project:
        if project.root and not is_home(project.root):
            record = msgspec.json.encode(Project(project.name, project.repository))
            name = _key("name", folder_name(project.root))
            facts = {_key("folder", project.root): record, name: self._known.get(name, record)}
            if news := {key: fact for key, fact in facts.items() if self._known.get(key) != fact}:
                self._known |= news
                self.learnt |= news
                self._found = {key: found for key, found in self._found.items() if found.repository}
        return project


def remember_folders(memory_folder: Path, learnt: Mapping[str, bytes]) -> None:
    _folders(memory_folder).put(learnt)


def _folders(memory_folder: Path) -> Records:
    return Records(memory_folder, "folders")


def _key(kind: str, text: str) -> str:
    """A path may hold a secret, so only its hash is kept."""
    return xxhash.xxh3_128_hexdigest(f"{kind} {slashed(text)}".encode(errors="replace"))


def _upwards(path: str) -> Iterator[str]:
    path = slashed(path)
    while path:
        yield path
        path = path.rpartition("/")[0]
