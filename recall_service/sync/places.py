"""From what a stored row says of where it was written, to the place that patterns are tested against."""

from pathlib import Path
from typing import NamedTuple

from recall_service.store.aliases import read_aliases
from recall_service.store.checkouts import slashed
from recall_service.store.projects import ProjectFinder
from recall_service.sync.claims import Place
from recall_service.sync.exclusions import recorded_by_format_1


class Filing(NamedTuple):
    project: str
    repository: str | None
    cwd: str | None
    label_may_be_repository: bool


class Located(NamedTuple):
    place: Place
    is_its_own: bool
    """It is the place of the row's project, and not one that the session strayed into."""
    renamed_by: set[str]
    """The remotes whose aliases gave the row its project's name."""


class Locator:
    def __init__(self, memory_folder: Path) -> None:
        self._aliases, self._finder = read_aliases(memory_folder).trusted(), ProjectFinder(memory_folder)

    def locate(self, filing: Filing) -> Located:
        project, cwd, today = filing.project, filing.cwd, self._finder.find(filing.cwd)
        repository = filing.repository or today.repository
        joined, remotes = self._aliases.names_of(project), self._aliases.remotes_naming(project)
        # The owner's own alias tells whose repository a folder held. Another host's does not.
        if not repository and filing.label_may_be_repository and not (remotes and today.name in joined):
            repository = recorded_by_format_1(project, today.name)
        if repository:  # A fork goes by its upstream's name too.
            names = {repository, today.name} if today.repository == repository else {repository}
        elif cwd is None or project in slashed(cwd).split("/"):
            names = {project}
        else:  # With an owner, it is a namesake's name.
            names = set() if "/" in today.name else {today.name}
        is_its_own = cwd is None or bool(joined & {*names, today.name})
        if joined & names and not remotes:
            names |= joined
        guesses = {today.name, *(joined if is_its_own else ())}
        place = Place(frozenset(names), cwd, repository, frozenset(guesses))
        return Located(place, is_its_own, set() if project in names else remotes)
