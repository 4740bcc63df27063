"""Texts as files that TruffleHog reads whole: none is skipped for its type, cut inside a key, or told to be ignored."""

import base64
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from recall_service.settings import Settings

# A file of this size is exactly one of TruffleHog's chunks, so that its count of chunks proves that it read them all.
FILE_BYTES = 10_240
# More than a 4,096-bit private key, so that one file holds all of any secret.
OVERLAP_BYTES = 4096
# TruffleHog silently skips what it takes for an image or a program. Most signatures lie in the first 300 bytes.
PREAMBLE = b"staged text\n".ljust(300, b"\n")
ROOM_BYTES = FILE_BYTES - len(PREAMBLE)

_TAG, _DEFUSED_TAG = b"trufflehog:ignore", b"trufflehog_ignore"
# SVG and PDF are recognised anywhere. TruffleHog also obeys its tag in base 64, which has three spellings.
_DEFUSED = {_TAG: _DEFUSED_TAG, b"<svg": b"<_vg", b"%PDF-": b"%PDF_", b"\0": b"\n"} | {
    base64.b64encode(lead + _TAG)[4:-4]: base64.b64encode(lead + _DEFUSED_TAG)[4:-4] for lead in (b"", b" ", b"  ")
}


def pieces(text: str) -> Iterator[bytes]:
    """Overlapping parts that each fit in a file, cut between characters."""
    for version in (text, text.replace("\0", "")) if "\0" in text else (text,):
        content = version.encode(errors="replace")
        for trap, harmless in _DEFUSED.items():
            content = content.replace(trap, harmless)
        for start in range(0, max(len(content) - OVERLAP_BYTES, 1), ROOM_BYTES - OVERLAP_BYTES):
            yield content[start : start + ROOM_BYTES].decode(errors="ignore").encode()


@contextmanager
def staging_folder(settings: Settings) -> Iterator[Path]:
    """An empty folder inside the private home, for one scan at a time. What a killed scan left in it goes first."""
    folder = settings.create_home() / "gate-staging"
    with FileLock(folder.with_suffix(".lock")):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder)


def clear_staging(settings: Settings) -> None:
    """Remove any text that a killed scan left behind."""
    with staging_folder(settings):
        pass
