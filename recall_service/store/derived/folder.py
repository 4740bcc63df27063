"""The lock on the derived tables' folder, under which it is written and removed."""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path

VIEWS = "remotes"
"""The subfolder with the copies of bound remotes that `--memory` reads."""


def derive_lock(derived_folder: Path) -> AbstractContextManager[object]:
    from filelock import FileLock  # A read of tables that are up to date never locks, and the import is slow.

    return FileLock(derived_folder.with_suffix(".lock"), poll_interval=0.005)


def drop_derived(derived_folder: Path) -> None:
    """Call it after the deletions are committed: a step of deriving then either ends before this, or sees them."""
    with derive_lock(derived_folder):
        shutil.rmtree(derived_folder, ignore_errors=True)
