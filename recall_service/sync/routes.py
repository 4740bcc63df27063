"""Which remote each session goes to.

An agent may speak of a place after leaving it, so a session is claimed by the remotes of every place that it was in,
and of every session that it has heard from. It goes only if that is one remote.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from recall_service.settings import Settings
from recall_service.store.filters import literal
from recall_service.store.memory import Memory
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
from recall_service.sync.places import Filing, Located, Locator

MIXED = "more than one route covers it, or a session that it is tied to"
DOUBTS = (MIXED, UNSURE, ORPHANED)
UNCLAIMED = "no remote that this host writes to takes its project"
_COLUMNS = ["session_id", "parent_session_id", "subagent", "agent", "project", "repository", "cwd", "origin", "remote"]
Row = dict[str, Any]


class Routes:
    def __init__(self, memory: Memory, bindings: Sequence[Binding]) -> None:
        self._memory, self._bindings, self._default = memory, bindings, default_remote(bindings)
        self.are_set = has_routes(bindings)
        self._by_session: defaultdict[str, set[str]] = defaultdict(set)
        self._by_name: defaultdict[str, set[str]] = defaultdict(set)
        self._by_short_name: defaultdict[str, set[str]] = defaultdict(set)
        self._own: set[str] = set()
        self.places: set[Place] = set()
        """All that the memory knows of, if any route is set."""
        if self.are_set:
            self._locator = Locator(memory.folder)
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
        found = self._locator.locate(Filing(project, None, cwd, label_may_be_repository=False))
        there = claims_on(found.place, self._bindings)
        if cwd is not None and found.is_its_own:
            return self._of_filing(project, found, there)
        # People say `shop` for `acme/shop`, but it may as well be another project.
        named = self._of_name(project) | self._by_short_name.get(project.casefold(), set())
        return named if cwd is None or there == {self._default} else named | there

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
        sessions: defaultdict[Filing, set[str]] = defaultdict(set)
        for row in rows:
            is_old = (row["session_id"], row["project"]) not in recorded
            sessions[Filing(row["project"], row["repository"], row["cwd"], is_old)].add(row["session_id"])
        located = {filing: self._locator.locate(filing) for filing in sessions}
        there = {filing: claims_on(found.place, self._bindings) for filing, found in located.items()}
        for filing, found in located.items():
            self.places.add(found.place)
            for name in found.place.names:
                self._by_name[name] |= there[filing]
                self._by_short_name[name.rpartition("/")[2].casefold()] |= there[filing]
        for filing, found in located.items():
            claims = self._of_filing(filing.project, found, there[filing])
            for session_id in sessions[filing]:
                self._by_session[session_id] |= claims

    def _of_filing(self, project: str, found: Located, there: Claims) -> Claims:
        """`there` are the claims on the place. The project's name leaves with the text, so it counts too."""
        if not found.is_its_own:
            return there | self._of_name(project)
        if found.place.repository and self._default in there:  # It may be a second clone of one that a folder routes.
            there |= self._by_name.get(found.place.repository, set())
        return there | found.renamed_by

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
