"""Which sessions the owner keeps at home."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import msgspec
import xxhash

from recall_service.settings import Settings, current_exclusions
from recall_service.store.aliases import read_aliases
from recall_service.store.checkouts import folder_name
from recall_service.store.database import Records
from recall_service.store.filters import one_of
from recall_service.store.lineage import Lineage, with_descendants
from recall_service.store.memory import Memory
from recall_service.store.patterns import folders_at, is_folder_pattern, is_untestable, matching
from recall_service.store.projects import ProjectFinder
from recall_service.store.refiling import ALIAS_BLOCKS
from recall_service.store.schema import NOTE, PULLED
from recall_service.store.shared_blocks import sharers

EXCLUDED = "excluded"
UNTESTABLE = "its folder is gone and its repository unknown, so it cannot be tested against an owner/name pattern"


def sessions_kept_home(settings: Settings, memory: Memory) -> dict[str, str]:
    """Why, by session. One that was ever in an excluded place may speak of it anywhere, so all of it stays."""
    found = list(_covered(settings, memory, current_exclusions(settings)))
    excluded = _with_those_told(memory, {session for session, by in found if by})
    reasons = {UNTESTABLE: {session for session, _ in found}, EXCLUDED: excluded}
    return {
        session: reason
        for reason, sessions in reasons.items()
        if sessions
        for session in with_descendants(memory, sessions | _unnamed_forks(memory, sessions))
    }


def stays_home(settings: Settings, project: str, folders: Collection[str | None]) -> bool:
    """Whether a project, known to have been in these folders, is excluded. Its name may then not leave either."""
    patterns, names = current_exclusions(settings), read_aliases(settings.memory_dir).names_of(project)
    repository = project if "/" in project else None
    if any(matching(patterns, names, cwd) or is_untestable(patterns, repository, cwd) for cwd in {None, *folders}):
        return True
    private = _PrivateProjects(Memory(settings.memory_dir), patterns)
    return bool(patterns) and any(private.noted(names, cwd) for cwd in folders or [None])


def unused_patterns(settings: Settings, memory: Memory) -> list[str]:
    """Those that cover no session which this host has met. Such a one is often misspelt."""
    patterns = current_exclusions(settings)
    used = {pattern for _, by in _covered(settings, memory, patterns) for pattern in by}
    used |= {pattern for by in _left_out(settings).values() for pattern in by}
    return [pattern for pattern in patterns if pattern not in used]


def remember_excluded(settings: Settings, patterns_by_session: Mapping[str, set[str]]) -> None:
    """The turns that `index.exclude` left out are not there to say that the rest of their session stays at home."""
    if patterns_by_session:
        before = _left_out(settings)
        hashed = {_hashed(session): patterns for session, patterns in patterns_by_session.items()}
        _records(settings).put({key: msgspec.json.encode(by | before.get(key, set())) for key, by in hashed.items()})


def remember_before_erasing(settings: Settings, memory: Memory, session_ids: Collection[str]) -> None:
    """The turns that go may be all that ties the rest of their sessions, and their parents, to an excluded place."""
    by_pattern, kept = defaultdict(set), defaultdict(set)
    for session, by in _covered(settings, memory, current_exclusions(settings)):
        for pattern in by if session in session_ids else ():
            by_pattern[pattern].add(session)
    for pattern, sessions in by_pattern.items():
        for session in _with_those_told(memory, sessions):
            kept[session].add(pattern)
    remember_excluded(settings, kept)


class _PrivateProjects:
    """A row's folder does not always tell of its project, which is then excluded if its other folders are."""

    def __init__(self, memory: Memory, patterns: tuple[str, ...]) -> None:
        self._memory, self._patterns, self._finder = memory, patterns, ProjectFinder(memory.folder)

    def noted(self, names: set[str], cwd: str | None) -> list[str]:
        """The patterns that cover a note's project. It may be saved from anywhere, and under a short name."""
        if cwd and self._finder.find(cwd).name in names:  # Then its own folder tells.
            return []
        return sorted({pattern for name in names for pattern in self._by_any_name.get(name.casefold(), ())})

    def moved(self, repository: str | None, cwd: str | None) -> list[str]:
        """The patterns that cover the folder where the project lies today, if it is gone from this one."""
        was = self._finder.find(cwd)
        if not was.root or os.path.isdir(was.root):  # noqa: PTH112 - never raises.
            return []
        return sorted(self._by_name_today.get(repository or was.repository or was.name, ()))

    @cached_property
    def _places(self) -> set[tuple[str | None, str | None]]:
        """Repositories and folders."""
        rows = self._memory.heads(["repository", "cwd"], f"origin != '{PULLED}'")
        met = {(row["repository"], row["cwd"]) for row in rows.group_by(rows.column_names).aggregate([]).to_pylist()}
        return met | {(None, folder) for pattern in self._patterns for folder in folders_at(pattern)}

    @cached_property
    def _by_any_name(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for repository, cwd in self._places:
            today = self._finder.find(cwd)
            names = set(filter(None, (repository, today.repository, cwd and today.name)))
            by = matching(self._patterns, names, cwd)
            for name in {*names, *map(folder_name, [*names, today.root or ""])} if by else ():
                found[name.casefold()].update(by)
        return found

    @cached_property
    def _by_name_today(self) -> dict[str, set[str]]:
        found, patterns = defaultdict(set), list(filter(is_folder_pattern, self._patterns))
        for cwd in {cwd for _, cwd in self._places if cwd and os.path.isdir(cwd)} if patterns else ():  # noqa: PTH112
            today = self._finder.find(cwd)
            for name in filter(None, (today.name, today.repository)):
                found[name].update(matching(patterns, (), cwd))
        return found


def _covered(settings: Settings, memory: Memory, patterns: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    """Sessions with the patterns that cover them. With none, it is that they cannot be tested."""
    if not patterns:
        return
    aliases, finder, left_out = read_aliases(memory.folder), ProjectFinder(memory.folder), _left_out(settings)
    private = _PrivateProjects(memory, patterns)
    columns = ["session_id", "parent_session_id", "agent", "project", "repository", "cwd"]
    rows = memory.heads(columns, f"origin != '{PULLED}'")
    verdicts: dict[tuple[str | None, ...], tuple[list[str], bool]] = {}
    private_names: dict[str | None, list[str]] = {}
    for row in rows.group_by(rows.column_names).aggregate([]).to_pylist():
        if (place := (row["project"], row["repository"], row["cwd"])) not in verdicts:
            today = finder.find(row["cwd"])
            repository = row["repository"] or today.repository or recorded_by_format_1(row["project"], today.name)
            names = {*aliases.names_of(row["project"]), repository, today.repository and today.name, today.repository}
            by = matching(patterns, names, row["cwd"]) or private.moved(repository, row["cwd"])
            verdicts[place] = by, is_untestable(patterns, repository, row["cwd"])
            if by:
                private_names |= dict.fromkeys((repository, today.name), by)
        by, untestable = verdicts[place]
        if not by and row["agent"] == NOTE:
            by = private.noted(aliases.names_of(row["project"]), row["cwd"])
        family = [session for session in (row["session_id"], row["parent_session_id"]) if session and left_out]
        by = by + [
            pattern for session in family for pattern in left_out.get(_hashed(session), ()) if pattern in patterns
        ]
        if by or untestable:
            yield row["session_id"], by
    # An alias has no folder, and holds nothing but two names.
    for alias in memory.heads(["session_id", "text", "project"], ALIAS_BLOCKS).to_pylist() if private_names else ():
        if by := private_names.get(alias["text"]) or private_names.get(alias["project"], []):
            yield alias["session_id"], by


def _with_those_told(memory: Memory, session_ids: set[str]) -> set[str]:
    """A subagent tells its parent what it found, and the parent may be a subagent too."""
    if not session_ids:
        return session_ids
    subagents = memory.heads(["session_id", "parent_session_id"], f"subagent = true AND origin != '{PULLED}'")
    return Lineage(subagents).with_ancestors(session_ids)


def _unnamed_forks(memory: Memory, session_ids: set[str]) -> set[str]:
    """Their openings are stored under these sessions, so no row of their own says where they began."""
    if not (shared := sharers(memory.folder)):
        return set()
    owned = set(memory.heads(["block_id"], one_of("session_id", session_ids))["block_id"].to_pylist())
    return {session_id for session_id, block_id in shared if block_id in owned}


def recorded_by_format_1(project: str, by_folder: str) -> str | None:
    """It had no column for the repository, and named the project after it. A guessed namesake does not count."""
    return project if "/" in project and project != by_folder else None


def _left_out(settings: Settings) -> dict[str, set[str]]:
    return {key: msgspec.json.decode(by, type=set[str]) for key, by in _records(settings).items().items()}


def _records(settings: Settings) -> Records:
    return Records(settings.memory_dir, "excluded-sessions")


def _hashed(session_id: str) -> str:
    return xxhash.xxh3_128_hexdigest(session_id.encode())
