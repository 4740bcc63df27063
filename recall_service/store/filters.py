"""Filters as Lance SQL. Every value reaches a predicate through `literal`, so it stays text."""

from collections.abc import Iterable

import msgspec

from recall_service.errors import BadInput
from recall_service.settings import load_settings
from recall_service.times import parse_bound

BLOCK_TYPES = ("text", "thinking", "tool_use", "tool_result")
"""What turns are made of."""
TURNS = f"block_type IN {BLOCK_TYPES}"
"""Leaves out the rows that are no part of a turn: titles, and blocks that were dropped."""
SEARCHED_TYPES = (*BLOCK_TYPES, "title")
SEARCHED = f"block_type IN {SEARCHED_TYPES}"
MAX_VALUE_CHARS = 4096


def literal(value: str | int) -> str:
    if not isinstance(value, str):
        return str(int(value))
    return "'" + encodable(value).replace("'", "''") + "'"


def encodable(value: str) -> str:
    """A command's argument may hold bytes that are no text."""
    if len(value) > MAX_VALUE_CHARS:
        raise BadInput(f"A filter value is limited to {MAX_VALUE_CHARS} characters.")
    return value.encode(errors="replace").decode()


def one_of(column: str, values: Iterable[str | int]) -> str:
    listed = ", ".join(map(literal, values))
    return f"{column} IN ({listed})" if listed else "false"


def all_of(*predicates: str | None) -> str | None:
    return " AND ".join(f"({predicate})" for predicate in predicates if predicate) or None


def own(author: str | None) -> str:
    """The blocks that are this author's. Those without one are everyone's own."""
    return "author IS NULL" if author is None else f"author IS NULL OR author = {literal(author)}"


class Filters(msgspec.Struct, frozen=True, kw_only=True):
    """What a read can be narrowed by. `fits_vectors` says whether the vectors tables can be too."""

    agent: str | None = None
    project: str | None = None
    host: str | None = None
    branch: str | None = None
    author: str | None = None
    mine: bool = False
    """Only the asker's `own` blocks."""
    role: str | None = None
    block_type: str | None = None
    since: str | None = None
    until: str | None = None

    @property
    def fits_vectors(self) -> bool:
        return not (self.branch or self.author or self.mine)

    def where(self) -> str | None:
        if self.block_type and self.block_type not in BLOCK_TYPES:
            raise BadInput(f"The type must be one of {', '.join(BLOCK_TYPES)}.")
        exact = {name: getattr(self, name) for name in ("agent", "host", "branch", "author", "role", "block_type")}
        terms = [f"{column} = {literal(value)}" for column, value in exact.items() if value]
        if self.project:  # `shop` also finds `acme/shop`.
            terms.append(f"project = {literal(self.project)} OR ends_with(project, {literal('/' + self.project)})")
        if self.mine:
            terms.append(own(load_settings().author))
        since_ms = parse_bound(self.since, end=False) if self.since else None
        until_ms = parse_bound(self.until, end=True) if self.until else None
        if since_ms is not None and until_ms is not None and since_ms > until_ms:
            raise BadInput("The `since` date is after the `until` date. Swap them.")
        terms += [f"ts_ms {sign} {bound}" for sign, bound in ((">=", since_ms), ("<=", until_ms)) if bound is not None]
        return all_of(*terms)
