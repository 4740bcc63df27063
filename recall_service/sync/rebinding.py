"""This host's bindings as they would be after a `bind`, and what that changes about where sessions go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.errors import BadInput
from recall_service.remote.layout import BLOCKS
from recall_service.settings import Settings
from recall_service.store.filters import literal
from recall_service.store.memory import Memory
from recall_service.store.patterns import includes, is_narrower, settled, surely_matching
from recall_service.store.schema import LOCAL
from recall_service.store.tombstones import among
from recall_service.sync.binding import Binding, read_bindings
from recall_service.sync.exclusions import sessions_kept_home
from recall_service.sync.keys import read_keys
from recall_service.sync.mirror import own_mirror
from recall_service.sync.outgoing import count_by_project
from recall_service.sync.routes import Routes
from recall_service.sync.unbind import warned_of

MAX_PATTERNS, MAX_PATTERN_CHARS = 200, 1024


@dataclass(frozen=True)
class Rebinding:
    new: Binding
    old: Binding | None
    """The same remote's."""
    replaced: Binding | None
    """The other remote without patterns, whose place it takes."""
    bindings: list[Binding]

    @property
    def carries_on(self) -> bool:
        """Whether what was agreed to for the old binding holds for the new one."""
        old, new = self.old, self.new
        if old is None or old.read_only or old.review:
            return False
        return old.public >= new.public and old.projects == new.projects


def rebinding(settings: Settings, wanted: Binding, patterns: Sequence[str], review: bool | None) -> Rebinding:
    """A remote keeps its patterns and its review unless others are given. Losing either would let more out."""
    before = read_bindings(settings)
    old = next((binding for binding in before if binding.remote == wanted.remote), None)
    kept = old or wanted
    new = msgspec.structs.replace(
        wanted,
        projects=_checked(patterns) or kept.projects,
        review=kept.review if review is None else review,
        activations=kept.activations,
    )
    new = warned_of(new, kept.formerly_elsewhere)
    replaced = None if old or new.projects else next((binding for binding in before if not binding.projects), None)
    given_up = [pattern for pattern in kept.projects if pattern not in new.projects]
    after = [new if binding in (old, replaced) else warned_of(binding, given_up) for binding in before]
    return Rebinding(new, old, replaced, after if old or replaced else [*after, new])


@dataclass(frozen=True)
class Effects:
    history: dict[str, int]
    """This host's own blocks that nothing but a lack of consent would keep from the remote, by project."""
    left_behind: dict[str, dict[str, int]]
    """Published blocks that their route would no longer lead to, by remote and project."""
    warnings: list[str]


def effects_of(settings: Settings, change: Rebinding) -> Effects:
    memory, remote = Memory(settings.memory_dir), change.new.remote
    before, after = Routes(memory, read_bindings(settings)), Routes(memory, change.bindings)
    own = memory.heads(["block_id", "session_id", "project"], f"origin = {literal(LOCAL)}")
    sessions = own["session_id"].unique().to_pylist()
    home = sessions_kept_home(settings, memory)
    history = _of(own, [session for session in sessions if after.remote_of(session) == remote and session not in home])
    left_behind = {}
    for binding in change.bindings:
        there = read_keys(own_mirror(settings, binding.remote), BLOCKS)["block_id"]
        moved = _of(own, [one for one in sessions if before.remote_of(one) == binding.remote != after.remote_of(one)])
        if projects := count_by_project(moved.filter(pc.is_in(moved["block_id"], there))):
            left_behind[binding.remote] = projects
        if binding.remote != remote:
            history = history.filter(pc.invert(pc.is_in(history["block_id"], there)))
    return Effects(count_by_project(history), left_behind, list(_warnings(change, after)))


def _warnings(change: Rebinding, routes: Routes) -> Iterator[str]:
    def covered(pattern: str) -> set[int]:
        return {at for at, place in enumerate(routes.places) if surely_matching([pattern], place.names, place.cwd)}

    remote = change.new.remote
    others = [(one.remote, other, covered(other)) for one in change.bindings for other in one.projects]
    for pattern in change.new.projects:
        if not (places := covered(pattern)):
            yield f"{pattern!r} matches no project that this host knows. Compare it with `funes projects`."
        for theirs, other, their_places in others:
            if theirs != remote and (includes(pattern, other) or includes(other, pattern) or places & their_places):
                winner = remote if is_narrower(pattern, other) else theirs if is_narrower(other, pattern) else None
                outcome = f"goes to {winner}, whose pattern is narrower" if winner else "stays at home"
                yield f"{pattern!r} overlaps {other!r} of {theirs}. What both match {outcome}."


def _checked(patterns: Sequence[str]) -> tuple[str, ...]:
    """People also write a list with commas, as in a variable."""
    given = [part.strip() for pattern in patterns for part in pattern.split(",")]
    usable = all(pattern.isprintable() and 0 < len(pattern) <= MAX_PATTERN_CHARS for pattern in given)
    found = tuple(dict.fromkeys(map(settled, given))) if usable else ("",)
    if not all(found) or len(found) > MAX_PATTERNS or any(pattern[0] in "~$" for pattern in found):
        raise BadInput(
            f"Give up to {MAX_PATTERNS} patterns, each a project (acme/shop, 'acme/*') or a folder (~/work, ./here)."
        )
    return found


def _of(rows: pa.Table, sessions: Sequence[str]) -> pa.Table:
    return rows.filter(among(rows["session_id"], sessions))
