"""What each of two remotes may hear of, worked out from what people did. It shares no code with the product."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatch

TOKEN = re.compile(r"(?:acme|me)/[abc]-project\d+z|session\d+z|words\d+z")
UNKNOWN = "unknown"


@dataclass
class Said:
    """A turn, a title or a note. Its words, its session's id and its project's name are each found by `TOKEN`."""

    block_id: str
    host: str
    session: str
    project: str
    words: str
    seq: int = 0
    is_title: bool = False
    is_note: bool = False
    may_be_gone: bool = False
    """A forget showed it, or may hold it back."""


@dataclass
class Routing:
    name: str
    author: str
    has_own: bool
    pattern: str | None = "acme/*"
    """Of the team's remote, or None when that is not bound."""
    review: bool = False
    given_up: set[str] = field(default_factory=set)
    approved: dict[str, set[str]] = field(default_factory=lambda: {"own": set(), "team": set()})

    @property
    def remotes(self):
        return ["own"] * self.has_own + ["team"] * bool(self.pattern)

    def route(self, project):
        if "/" not in project and self.pattern:
            return {"team", "own", UNKNOWN}
        if self.pattern and fnmatch(project, self.pattern):
            return {"team"}
        was_claimed = any("/" not in project or fnmatch(project, pattern) for pattern in self.given_up)
        return {"own", "given up"} if was_claimed else {"own"}


@dataclass
class Model:
    hosts: dict[str, Routing]
    said: list[Said] = field(default_factory=list)
    parents: dict[str, str] = field(default_factory=dict)
    subagents: set[str] = field(default_factory=set)
    may_hear: dict[str, set[str]] = field(default_factory=lambda: {"own": set(), "team": set()})

    def own(self, host):
        return [one for one in self.said if one.host == host.name]

    def heard_from(self, session, present):
        found, stored = {session}, {one.session for one in present}
        while True:
            more = {self.parents[one] for one in found & stored if one in self.parents}
            more |= {one for one in self.subagents & stored if self.parents[one] in found}
            if more <= found:
                return found
            found |= more

    def claims(self, host, session, present):
        """`present` is what the host still holds of its own."""
        family = self.heard_from(session, present)
        claims = {claim for one in present if one.session in family for claim in host.route(one.project)}
        has_routes = host.pattern or host.given_up
        return claims | {UNKNOWN} if has_routes and family - {one.session for one in present} else claims

    def due(self, host, remote, present, elsewhere):
        """What a push must send. `elsewhere` are the ids that its other remote holds."""
        due = []
        for one in present:
            claims = self.claims(host, one.session, present)
            is_plain = claims == {remote} and one.block_id not in elsewhere and not (host.review and remote == "team")
            if is_plain or (remote in claims and one.words in host.approved[remote]):
                due.append(one)
        return due

    def permit(self, remote, due):
        self.may_hear[remote] |= {word for one in due for word in (one.words, one.project, one.block_id)}
        # A session names its parent, which had the same route or was approved along with it.
        self.may_hear[remote] |= {name for one in due for name in (one.session, self.parents.get(one.session))}

    def permit_ids(self, host, remote, present):
        """A tombstone may list what is routed there, though another remote got it first."""
        self.may_hear[remote] |= {one.block_id for one in self.due(host, remote, present, elsewhere=())}

    def see_remote(self, remote, everything):
        """`everything` is every byte and row of it."""
        heard = {*TOKEN.findall(everything), *(one.block_id for one in self.said if one.block_id in everything)}
        assert not (leaked := heard - self.may_hear[remote]), f"{sorted(leaked)} leaked to {remote}"
