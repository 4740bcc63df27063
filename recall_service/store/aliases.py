"""Projects that were joined under one name.

An alias travels as a block, whose text is the old name. Each host files what it stores under the new one.
"""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from recall_service.store.database import Records
from recall_service.store.projects import ProjectFinder
from recall_service.store.schema import ALIAS, PULLED, StoredBlock


class Alias(msgspec.Struct, frozen=True):
    new: str
    trusted: bool
    """Whether it renames this host's own blocks. A remote that this host only reads may be anyone's."""
    remote: str | None = None
    """Where it was pulled from. It renames nothing that was pulled from another."""

    def renames(self, pulled_from: str | None) -> bool:
        return self.trusted if pulled_from is None else self.remote in (None, pulled_from)


class Aliases(msgspec.Struct):
    by_old_name: dict[str, Alias] = {}
    lapsed: dict[str, str] = {}
    """New names by old, of aliases that were erased. Their blocks have moved, and the old name still excludes them."""

    def resolve(self, project: str, *, pulled: bool = False, remote: str | None = None) -> str:
        """For this host's own blocks, or for `pulled` ones: those of one remote, or of any."""
        met = [project]
        while (alias := self.by_old_name.get(met[-1])) and ((pulled and not remote) or alias.renames(remote)):
            if alias.new in met:  # Two hosts joined them at once, each its own way round.
                return min(met[met.index(alias.new) :])
            met.append(alias.new)
        return met[-1]

    def names_of(self, project: str) -> set[str]:
        """All that were joined with it."""
        name = self.resolve(project, pulled=True)
        moved = {*self.lapsed.items(), *((old, old) for old in self.by_old_name)}
        return {project, name, *(old for old, new in moved if self.resolve(new, pulled=True) == name)}

    def trusted(self) -> "Aliases":
        return Aliases({old: alias for old, alias in self.by_old_name.items() if alias.trusted})

    def remotes_naming(self, project: str) -> set[str]:
        """Those from which an alias was pulled that joins it to another name."""
        aliases = (self.by_old_name.get(name) for name in self.names_of(project))
        return {alias.remote for alias in aliases if alias and alias.remote}

    def all_names(self, projects: Iterable[str]) -> set[str]:
        return {name for project in projects for name in self.names_of(project)}

    def filed(self, block: StoredBlock) -> StoredBlock:
        if block.project not in self.by_old_name or block.block_type == ALIAS:
            return block
        project = self.resolve(block.project, pulled=block.origin == PULLED, remote=block.remote)
        return msgspec.structs.replace(block, project=project)


def read_aliases(memory_folder: Path) -> Aliases:
    return Records(memory_folder, "projects").read("aliases", Aliases)


def write_aliases(memory_folder: Path, aliases: Aliases) -> None:
    Records(memory_folder, "projects").write("aliases", aliases)


def project_here(memory_folder: Path, cwd: str) -> str:
    """The name under which this memory files a folder's sessions."""
    return read_aliases(memory_folder).resolve(ProjectFinder(memory_folder).find(cwd).name)
