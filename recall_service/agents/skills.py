"""Putting a skill where agents look for it. Nothing in it is run."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from recall_service.agent_homes import skills_dir
from recall_service.errors import BadInput, FunesError
from recall_service.settings import Settings
from recall_service.store.database import Records
from recall_service.sync.skills.bundle import LEFT_OUT, Bundle, check_name, digest
from recall_service.sync.skills.revisions import Revision, fetch_bundle, list_revisions

Outcome = Literal["installed", "unchanged", "upgraded", "replaced"]


@dataclass(frozen=True)
class Installed:
    folder: Path
    outcome: Outcome
    backup: Path | None = None


def install_skill(
    settings: Settings, revision: Revision, agents: Sequence[str], *, replace: bool = False
) -> list[Installed]:
    """Every folder is checked before any is changed."""
    check_name(revision.name)
    bundle = fetch_bundle(settings, revision)
    folders = list(dict.fromkeys(skills_dir(agent).resolve() / revision.name for agent in agents))
    outcomes = {folder: _outcome(settings, bundle, folder, replace) for folder in folders}
    return [_install(settings, bundle, folder, outcome) for folder, outcome in outcomes.items()]


def _outcome(settings: Settings, bundle: Bundle, folder: Path, replace: bool) -> Outcome:
    if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
        raise BadInput(f"{folder} is a symlink or a file, which is never replaced. Move it away first.")
    if not folder.exists():
        return "installed"
    if _contents(folder) == _files(bundle):
        return "unchanged"
    if replace:
        return "replaced"
    if _is_untouched(settings, folder):
        return "upgraded"
    raise BadInput(f"{folder} has changes of its own. Pass --replace, which keeps a backup.")


def _is_untouched(settings: Settings, folder: Path) -> bool:
    """Whether it is as it was installed, or just like a revision that a remote still has."""
    if (folder / ".git").exists() or not (there := _contents(folder)):
        return False
    if _installed(settings).get(str(folder)) == _fingerprint(there):
        return True
    for revision in reversed(list_revisions(settings, folder.name)):
        with suppress(FunesError):
            if there == _files(fetch_bundle(settings, revision)):
                return True
    return False


def _contents(folder: Path) -> dict[str, bytes] | None:
    """None if it holds anything but plain files."""
    paths = [path for path in folder.rglob("*") if set(LEFT_OUT).isdisjoint(path.relative_to(folder).parts)]
    if any(path.is_symlink() or not (path.is_file() or path.is_dir()) for path in paths):
        return None
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if path.is_file()}


def _files(bundle: Bundle) -> dict[str, bytes]:
    return {file.path: file.text.encode() for file in bundle.files}


def _fingerprint(files: dict[str, bytes]) -> bytes:
    return digest(repr(sorted(files.items())).encode()).encode()


def _installed(settings: Settings) -> Records:
    return Records(settings.memory_dir, "installed-skills")


def _install(settings: Settings, bundle: Bundle, folder: Path, outcome: Outcome) -> Installed:
    backup = None if outcome == "unchanged" else _write(settings, bundle, folder, back_up=outcome == "replaced")
    _installed(settings).put({str(folder): _fingerprint(_files(bundle))})
    return Installed(folder, outcome, backup)


def _write(settings: Settings, bundle: Bundle, folder: Path, *, back_up: bool) -> Path | None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Two levels down in a hidden folder, so that no agent loads half a skill, and on the same disk, for the rename.
    with tempfile.TemporaryDirectory(prefix=".funes-", dir=folder.parent) as staging:
        new, backup = Path(staging) / "new", None
        for file in bundle.files:
            path = new / file.path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o777 if file.executable else 0o666)
            path.write_bytes(file.text.encode())
        if back_up:
            backups = settings.create_home() / "skill-backups"
            backups.mkdir(exist_ok=True)
            backup = Path(tempfile.mkdtemp(prefix=f"{folder.name}-", dir=backups))
            shutil.copytree(folder, backup, symlinks=True, dirs_exist_ok=True)
        if folder.exists():
            folder.rename(Path(staging) / "old")
        new.rename(folder)
    return backup
