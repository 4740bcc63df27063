"""Which remote claims a place. Whatever is in doubt is claimed by several, and so goes to none."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from recall_service.store.patterns import is_narrower, is_untestable, matching, surely_matching
from recall_service.sync.binding import Binding

Claims = frozenset[str]
"""Remotes, and any of the marks below. No remote can have such a name."""
NOWHERE = ""
"""It stands for the remote without patterns, where there is none."""
UNSURE = "its repository is not known well enough to tell which remote claims it"
ORPHANED = "it was started by a session that this host has not read"
REROUTED = "routed to another remote before"


@dataclass(frozen=True)
class Place:
    names: frozenset[str]
    """What its project is known to be called."""
    cwd: str | None = None
    repository: str | None = None
    guesses: frozenset[str] = frozenset()
    """What it may be called."""


def default_remote(bindings: Sequence[Binding]) -> str:
    return next((binding.remote for binding in bindings if not binding.projects), NOWHERE)


def remotes_among(claims: Claims) -> Claims:
    return claims - {UNSURE, ORPHANED, REROUTED}


def claims_on(place: Place, bindings: Sequence[Binding]) -> Claims:
    """The narrowest pattern that surely covers it wins, unless another remote's might cover it too."""
    sure = {one.remote: surely_matching(one.projects, place.names, place.cwd) for one in bindings}
    every = [pattern for patterns in sure.values() for pattern in patterns]
    best = [pattern for pattern in every if not any(is_narrower(other, pattern) for other in every)]
    claims = {remote for remote, patterns in sure.items() if set(patterns) & set(best)} or {default_remote(bindings)}
    winners = set(claims)
    for binding in bindings:
        if binding.remote not in winners and _might_cover(binding.projects, place, best):
            claims |= {binding.remote, UNSURE}
        if binding.remote in winners and _might_cover(set(binding.formerly_elsewhere) - set(best), place, best):
            claims.add(REROUTED)
    return frozenset(claims)


def _might_cover(patterns: Collection[str], place: Place, best: Collection[str]) -> bool:
    """By the rules of exclusions, which give every doubt to the pattern."""
    rivals = [pattern for pattern in patterns if not any(is_narrower(winner, pattern) for winner in best)]
    by_name = matching(rivals, place.names | place.guesses, place.cwd)
    return bool(by_name) or is_untestable(rivals, place.repository, place.cwd)
