"""Freezing a folder as a revision of a skill, publishing it and withdrawing it."""

import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from funes_assets.gate.scanners import scan
from funes_assets.publish.skills import put_documents, remove_documents
from funes_assets.redaction.private import drop_private
from recall_service.errors import BadInput, NotFound
from recall_service.settings import Settings
from recall_service.sync.binding import named_bindings, require_binding
from recall_service.sync.each import Results, each_remote
from recall_service.sync.pull import pull
from recall_service.sync.skills.bundle import (
    LEFT_OUT,
    Bundle,
    SkillFile,
    check_bundle,
    check_name,
    check_path,
    check_size,
    check_totals,
    digest,
)
from recall_service.sync.skills.revisions import Revision, find_revision, list_revisions, new_revision


def publish_skill(settings: Settings, folder: Path, name: str | None = None, remote: str | None = None) -> Revision:
    """The same files always give the same revision. A skill with a secret is refused, as redacting could break it."""
    remote = require_binding(settings, remote, writing=True).remote
    name = name or folder.resolve().name
    check_name(name)
    bundle = freeze(folder)
    encoded = bundle.encode()
    pull(settings, remote=remote)
    if known := [found for found in list_revisions(settings, name, remote) if found.revision == digest(encoded)]:
        return known[0]
    # The upload scans the bundle too, but there the files are JSON strings, and it could not say which one is at fault.
    if flagged := scan(settings, ((file.path, file.text) for file in bundle.files)):
        found = "; ".join(f"{path} ({', '.join(detectors)})" for path, detectors in sorted(flagged.items()))
        raise BadInput(f"Nothing was published, because of a secret in {found}. Take it out and publish again.")
    revision = msgspec.structs.replace(new_revision(name, encoded), author=settings.author, remote=remote)
    signature = {revision.signature_path: settings.author.encode()} if settings.author else {}
    put_documents(settings, signature | {revision.path: encoded}, remote)
    return revision


def plan_withdrawal(
    settings: Settings, name: str, revision: str | None = None, remote: str | None = None, *, everyone: bool = False
) -> tuple[list[Revision], list[Revision]]:
    """The revisions that would go, and those that stay because they are other authors'."""
    writable = {binding.remote for binding in named_bindings(settings, remote, writing=True)}
    chosen = revision is not None and find_revision(settings, name, revision, remote).revision
    listed = list_revisions(settings, name, remote)
    if not (matching := [one for one in listed if one.remote in writable and chosen in (False, one.revision)]):
        raise NotFound(f"No remote that this host writes to has {name[:80]!r}. `funes skill list` shows the skills.")
    own = [one for one in matching if everyone or one.author in (None, settings.author)]
    return own, [one for one in matching if one not in own]


def withdraw_skill(
    settings: Settings, revisions: Sequence[Revision], *, purge_history: bool = False
) -> Results[str | None]:
    """Copies that are installed stay where they are. Each remote's result is the caveat of its purge."""

    def withdraw(remote: str) -> str | None:
        paths = [path for one in revisions if one.remote == remote for path in (one.path, one.signature_path)]
        return remove_documents(settings, paths, remote, purge_history=purge_history)

    remotes = {one.remote for one in revisions}
    return each_remote([binding for binding in named_bindings(settings) if binding.remote in remotes], withdraw)


def freeze(folder: Path) -> Bundle:
    files: list[SkillFile] = []
    size_bytes = 0
    for path in _files_under(folder, folder):
        name, status = path.relative_to(folder).as_posix(), path.stat()
        size_bytes += status.st_size
        check_size(name, status.st_size)
        check_totals(len(files) + 1, size_bytes)
        content = path.read_bytes()
        if b"\0" in content or content.decode(errors="ignore").encode() != content:
            raise BadInput(f"{name!r} is not UTF-8 text, which is all that a skill may hold. Leave it out.")
        if drop_private(text := content.decode()) != text:
            raise BadInput(f"{name!r} has a <private> section, which never leaves this host. Take it out.")
        files.append(SkillFile(name, text, executable=bool(status.st_mode & stat.S_IXUSR)))
    bundle = Bundle(tuple(files))
    check_bundle(bundle)
    return bundle


def _files_under(folder: Path, top: Path) -> Iterator[Path]:
    for path in sorted(path for path in folder.iterdir() if path.name not in LEFT_OUT):
        name, mode = path.relative_to(top).as_posix(), path.lstat().st_mode
        check_path(name)
        if stat.S_ISDIR(mode):
            yield from _files_under(path, top)
        elif stat.S_ISREG(mode):
            yield path
        else:
            raise BadInput(f"{name!r} is a symlink or a special file. Replace it with a plain file, or leave it out.")
