"""How far each Amp thread has been exported. A mark is a hash of a thread's state, so it may leave this host."""

import msgspec

from recall_service.files import write_atomically
from recall_service.remote.fleet import published_amp_marks
from recall_service.settings import Settings

MARKS_FILE = "amp-marks.json"


class Marks(msgspec.Struct):
    """Losing these costs only a repeated export."""

    exported: dict[str, str] = {}
    """By thread, of those that this host has stored."""
    pulled: set[str] = set()
    """Those on the remote that still held at the last listing."""


def read_marks(settings: Settings) -> Marks:
    try:
        return msgspec.json.decode((settings.memory_dir / MARKS_FILE).read_bytes(), type=Marks)
    except (FileNotFoundError, msgspec.DecodeError):
        return Marks()


def write_marks(settings: Settings, marks: Marks) -> None:
    write_atomically(settings.memory_dir / MARKS_FILE, msgspec.json.encode(marks))


def marks_to_publish(settings: Settings) -> list[str]:
    """Read these before choosing the blocks of a push, and publish them after the blocks.

    Other hosts' marks are passed on, since a throwaway machine's status file is soon replaced or pruned.
    """
    marks = read_marks(settings)
    return sorted({*marks.exported.values(), *(marks.pulled & published_amp_marks(settings))})
