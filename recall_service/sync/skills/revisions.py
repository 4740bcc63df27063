"""The revisions of skills on the bound remotes. A listing needs no download but the small files that name authors."""

import re
from datetime import UTC, datetime

import msgspec

from recall_service.errors import BadInput, NotFound, RemoteError
from recall_service.remote.layout import SIGNATURE, SKILLS
from recall_service.settings import MAX_AUTHOR_CHARS, Settings
from recall_service.sync.binding import named_bindings
from recall_service.sync.mirror import own_mirror
from recall_service.sync.skills.bundle import NAME, Bundle, check_bundle, digest
from recall_service.sync.skills.documents import read_document

LATEST = "latest"
_PATH = re.compile(
    rf"{SKILLS}({NAME.pattern})/(\d{{4}})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d\.\d{{3}})Z-([0-9a-f]{{16}})\.json"
)


class Revision(msgspec.Struct, frozen=True):
    name: str
    revision: str
    """A hash of the files."""
    published: str
    author: str | None = None
    remote: str | None = None

    @property
    def path(self) -> str:
        return f"{SKILLS}{self.name}/{re.sub('[-:]', '', self.published)}-{self.revision}.json"

    @property
    def signature_path(self) -> str:
        return self.path.removesuffix(".json") + SIGNATURE


def new_revision(name: str, encoded: bytes) -> Revision:
    return Revision(name, digest(encoded), datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"))


def list_revisions(settings: Settings, name: str | None = None, remote: str | None = None) -> list[Revision]:
    """As of the last pull: by name, and each skill's oldest first."""
    revisions = []
    for binding in named_bindings(settings, remote):
        mirror = own_mirror(settings, binding.remote)
        for match in filter(None, map(_PATH.fullmatch, mirror.listing.files)):
            skill, *time, revision = match.groups()
            if name in (None, skill):
                found = Revision(skill, revision, "{}-{}-{}T{}:{}:{}Z".format(*time), remote=binding.remote)
                author = (mirror.documents.get(found.signature_path) or b"").decode(errors="replace")
                revisions.append(msgspec.structs.replace(found, author=author[:MAX_AUTHOR_CHARS] or None))
    return sorted(revisions, key=lambda one: (one.name, one.published))


def find_revision(settings: Settings, name: str, revision: str, remote: str | None = None) -> Revision:
    """`revision` is a hash, the start of one, or `latest`."""
    revisions = list_revisions(settings, name, remote)
    if revision == LATEST:
        matching = list({one.remote: one for one in revisions}.values())
    else:
        matching = [one for one in revisions if one.revision.startswith(revision)]
    if not matching or not revision:
        raise NotFound(f"The remote has no revision {revision[:40]!r} of {name[:80]!r}. `funes skill list` shows them.")
    if len({one.revision for one in matching}) == 1:
        return matching[0]
    if revision == LATEST:  # Or a member of one could stand in for the other's skill.
        raise BadInput(f"Several remotes have a skill called {name}. Name one with --remote.")
    raise BadInput(f"Several revisions of {name} begin with {revision}. Give more of it.")


def fetch_bundle(settings: Settings, revision: Revision) -> Bundle:
    encoded = read_document(settings, revision.path, revision.remote)
    damaged = RemoteError(f"The remote's {revision.path} is damaged. Delete that file there, and publish it again.")
    if digest(encoded) != revision.revision:
        raise damaged
    try:
        bundle = msgspec.json.decode(encoded, type=Bundle)
    except (ValueError, RecursionError):
        raise damaged from None
    check_bundle(bundle)
    return bundle
