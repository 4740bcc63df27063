"""Which remote each session goes to.

An agent may speak of a place after leaving it, so a session is claimed by the remotes of every place that it was in,
and of every session that it has heard from. It goes only if that is one remote.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from recall_service.settings import Settings
from recall_service.store.aliases import read_aliases
from recall_service.store.checkouts import slashed
from recall_service.store.filters import literal
from recall_service.store.memory import Memory
from recall_service.store.projects import ProjectFinder
from recall_service.store.refiling import ALIAS_BLOCKS, apply_aliases
from recall_service.store.schema import ALIAS, LOCAL, NOTE, PULLED, StoredBlock
from recall_service.store.shared_blocks import sharers
from recall_service.store.tombstones import among
from recall_service.sync.binding import Binding, has_routes, read_bindings
from recall_service.sync.claims import (
    ORPHANED,
    REROUTED,
    UNSURE,
    Claims,
    Place,
    claims_on,
    default_remote,
    remotes_among,
)
from recall_service.sync.exclusions import recorded_by_format_1

MIXED = "more than one route covers it, or a session that it is tied to"
DOUBTS = (MIXED, UNSURE, ORPHANED)
UNCLAIMED = "no remote that this host writes to takes its project"
_COLUMNS = ["session_id", "parent_session_id", "subagent", "agent", "project", "repository", "cwd", "origin", "remote"]
Row = dict[str, Any]


class _Filing(NamedTuple):
    """What a row says of where it was written."""

    project: str
    repository: str | None
    cwd: str | None
    label_may_be_repository: bool


class Routes:
    def __init__(self, memory: Memory, bindings: Sequence[Binding]) -> None:
        self._memory, self._bindings, self._default = memory, bindings, default_remote(bindings)
        self.are_set = has_routes(bindings)
        self._by_session: defaultdict[str, set[str]] = defaultdict(set)
        self._by_name: defaultdict[str, set[str]] = defaultdict(set)
        self._own: set[str] = set()
        self.places: set[Place] = set()
        """All that the memory knows of, if any route is set."""
        if self.are_set:
            self._aliases, self._finder = read_aliases(memory.folder).trusted(), ProjectFinder(memory.folder)
            self._route(memory.heads(_COLUMNS).group_by(_COLUMNS).aggregate([]))

    def claims(self, session_id: str) -> Claims:
        return frozenset(self._by_session.get(session_id, ()) if self.are_set else [self._default])

    def remote_of(self, session_id: str) -> str | None:
        """The one that it goes to, if there is no doubt."""
        return _only(self.claims(session_id))

    def remote_of_project(self, name: str) -> str | None:
        return _only(self._of_name(name)) if self.are_set else self._default or None

    def claimed_by(self, remote: str) -> dict[str, str | None]:
        """Its sessions, each with what keeps it at home, if anything does. Only for routes that `are_set`."""
        return {session: doubt(frozenset(claims)) for session, claims in self._by_session.items() if remote in claims}

    def kept_home(self) -> dict[str, str]:
        """Why, for each of this host's sessions that has no one route to a remote which it writes to."""
        if not (writable := {binding.remote for binding in self._bindings if not binding.read_only}):
            return {}
        claimed = {session: self.claims(session) - {REROUTED} for session in self._own}
        reasons = {session: doubt(claims) if claims & writable else UNCLAIMED for session, claims in claimed.items()}
        return {session: reason for session, reason in reasons.items() if reason}

    def trusts(self, alias: StoredBlock) -> bool:
        """Whether one that was pulled may rename this host's own blocks. It must never change their route."""
        writable = [binding.remote for binding in self._bindings if not binding.read_only]
        stays = all(self.remote_of_project(name) == alias.remote for name in (alias.text, alias.project))
        return alias.remote in writable and stays

    def of_note(self, project: str, cwd: str | None) -> Claims:
        """Its project was chosen, so its folder counts only if it is that project's or a pattern claims it."""
        if not self.are_set:
            return frozenset([self._default])
        place, is_its_own = self._place(_Filing(project, None, cwd, False))
        there = claims_on(place, self._bindings)
        if cwd is None or (there == {self._default} and not is_its_own):
            return self._of_name(project)
        return self._of_filing(project, place, there, is_its_own)

    def _route(self, table: pa.Table) -> None:
        rows = table.to_pylist()
        own = [row for row in rows if row["origin"] != PULLED]
        self._own = {row["session_id"] for row in own if row["origin"] == LOCAL}
        worked = [row for row in own if row["agent"] not in (NOTE, ALIAS)]
        self._route_by_places(worked)
        for row in rows:
            if row["origin"] == PULLED:
                self._by_session[row["session_id"]] |= self._of_pulled(row)
            elif row["agent"] == NOTE:
                self._by_session[row["session_id"]] |= self.of_note(row["project"], row["cwd"])
        self.places |= {Place(frozenset([row["project"]])) for row in rows}
        own_aliases = f"{ALIAS_BLOCKS} AND origin != {literal(PULLED)}"
        for alias in self._memory.heads(["session_id", "text", "project"], own_aliases).to_pylist():
            self._by_session[alias["session_id"]] |= self._of_name(alias["text"]) | self._of_name(alias["project"])
        for missing in {row["parent_session_id"] for row in own} - {None, *self._by_session}:
            self._by_session[missing].add(ORPHANED)
        self._pass_on(list(self._ties(rows)))

    def _route_by_places(self, rows: Sequence[Row]) -> None:
        # Where a session's repository was recorded, a row that lacks one is a detour and not of format 1.
        recorded = {(row["session_id"], row["project"]) for row in rows if row["repository"]}
        sessions: defaultdict[_Filing, set[str]] = defaultdict(set)
        for row in rows:
            is_old = (row["session_id"], row["project"]) not in recorded
            sessions[_Filing(row["project"], row["repository"], row["cwd"], is_old)].add(row["session_id"])
        places = {filing: self._place(filing) for filing in sessions}
        claims = {filing: claims_on(place, self._bindings) for filing, (place, _) in places.items()}
        for filing, (place, _) in places.items():
            self.places.add(place)
            for name in place.names:
                self._by_name[name] |= claims[filing]
        for filing, (place, is_its_own) in places.items():
            found = self._of_filing(filing.project, place, claims[filing], is_its_own)
            for session_id in sessions[filing]:
                self._by_session[session_id] |= found

    def _place(self, filing: _Filing) -> tuple[Place, bool]:
        """With whether it is the place of the row's project, and not one that the session strayed into."""
        project, cwd, today = filing.project, filing.cwd, self._finder.find(filing.cwd)
        repository = filing.repository or today.repository
        joined, is_anothers = self._aliases.names_of(project), bool(self._aliases.remotes_naming(project))
        # The owner's own alias tells whose repository a folder held. Another host's does not.
        if not repository and filing.label_may_be_repository and not (is_anothers and today.name in joined):
            repository = recorded_by_format_1(project, today.name)
        if repository:  # A fork goes by its upstream's name too.
            names = {repository, today.name} if today.repository == repository else {repository}
        elif cwd is None or project in slashed(cwd).split("/"):
            names = {project}
        else:  # With an owner, it is a namesake's name.
            names = set() if "/" in today.name else {today.name}
        is_its_own = cwd is None or bool(joined & {*names, today.name})
        if joined & names and not is_anothers:
            names |= joined
        guesses = {today.name, *(joined if is_its_own else ())}
        return Place(frozenset(names), cwd, repository, frozenset(guesses)), is_its_own

    def _of_filing(self, project: str, place: Place, there: Claims, is_its_own: bool) -> Claims:
        """`there` are the claims on the place. The project's name leaves with the text, so it counts too."""
        if not is_its_own:
            return there | self._of_name(project)
        if project not in place.names:  # It came by another host's alias, and so belongs to that host's remote.
            there |= self._aliases.remotes_naming(project)
        if place.repository and self._default in there:  # It may be a second clone of one that a folder routes.
            there |= self._by_name.get(place.repository, set())
        return there

    def _of_name(self, name: str) -> Claims:
        """A name alone matches no folder, so it goes where this host's sessions of that name do."""
        if name not in self._by_name:
            self._by_name[name] |= claims_on(Place(frozenset([name])), self._bindings)
        return frozenset(self._by_name[name])

    def _of_pulled(self, row: Row) -> Claims:
        """It matters to the sessions here that carry it on. This host's patterns decide, or else where it came from."""
        known = self._of_name(row["project"])
        return known if known != {self._default} or not row["remote"] else frozenset([row["remote"]])

    def _ties(self, rows: Sequence[Row]) -> Iterator[tuple[str, str]]:
        """Pairs of a session and one that has heard from it."""
        for row in rows:
            if parent := row["parent_session_id"]:
                yield parent, row["session_id"]
                if row["subagent"]:
                    yield row["session_id"], parent
        if shared := sharers(self._memory.folder):  # Nothing says which of the two is the fork.
            heads = self._memory.heads(["block_id", "session_id"])
            heads = heads.filter(among(heads["block_id"], (block_id for _, block_id in shared)))
            owners = dict(zip(heads["block_id"].to_pylist(), heads["session_id"].to_pylist(), strict=True))
            for pair in {(session_id, owners[block_id]) for session_id, block_id in shared if block_id in owners}:
                yield pair
                yield pair[1], pair[0]

    def _pass_on(self, ties: Sequence[tuple[str, str]]) -> None:
        claims = self._by_session
        while behind := [(teller, hearer) for teller, hearer in ties if not claims[teller] <= claims[hearer]]:
            for teller, hearer in behind:
                claims[hearer] |= claims[teller]


def read_routes(settings: Settings, memory: Memory) -> Routes:
    return Routes(memory, read_bindings(settings))


def take_up_aliases(settings: Settings, memory: Memory) -> int:
    """Returns how many blocks moved."""
    routes = functools.cache(lambda: read_routes(settings, memory))
    is_own_memory = memory.folder == settings.memory_dir
    return apply_aliases(memory, trusted=lambda alias: is_own_memory and routes().trusts(alias))


def doubt(claims: Claims) -> str | None:
    """Why what has these claims goes nowhere unless the owner approves it."""
    if UNSURE in claims:
        return UNSURE
    if len(remotes_among(claims)) > 1:
        return MIXED
    return next((mark for mark in (ORPHANED, REROUTED) if mark in claims), None)


def _only(claims: Claims) -> str | None:
    return next(iter(claims)) or None if len(claims) == 1 else None
