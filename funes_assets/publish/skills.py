"""Publishing and withdrawing skills' files."""

from collections.abc import Collection, Mapping

from funes_assets.gate.scan import Withheld
from funes_assets.publish.commit import Commit
from funes_assets.publish.metadata import manifest_file
from funes_assets.publish.session import PushSession, push_session
from funes_assets.publish.steps import Uploads, settle
from recall_service.errors import BadInput
from recall_service.remote.layout import is_skill
from recall_service.settings import Settings


def put_documents(settings: Settings, files: Mapping[str, bytes], remote: str | None = None) -> None:
    """Send them all, or raise `Withheld` and send none. Each appears on the remote whole or not at all."""
    if not all(map(is_skill, files)):
        raise BadInput("A skill's name may hold only letters, digits, dots, hyphens and underscores.")
    with push_session(settings, remote) as push:
        commit = push.commit()
        if findings := commit.add_files(files):
            raise Withheld(findings)
        commit.send("Add a skill")
        push.pull()


def remove_documents(settings: Settings, paths: Collection[str], remote: str, *, purge_history: bool) -> str | None:
    """Returns what a purge of the history could not make sure of."""

    def remove(push: PushSession, commit: Commit) -> None:
        commit.deletions += [path for path in paths if is_skill(path) and path in push.mirror.listing.files]
        if commit:  # A remote that held only skills has no manifest yet, and with no file left it would seem lost.
            commit.add_files(manifest_file(push, push.mirror.manifest))

    with push_session(settings, remote, erasing=True) as push:
        settle(push, Uploads(), [remove], [])
        caveat = push.remote.purge_history().caveat if purge_history else None
        push.pull()
    return caveat
