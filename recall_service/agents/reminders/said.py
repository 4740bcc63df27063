"""A reminder, and what each session has been told. Only hashes are kept, never a text or an id."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from recall_service.store.database import Records
from recall_service.store.schema import text_hash

NAMED_CHARS = 18
"""The least of a session's id that a reminder gives."""
OPENING_CHARS = 200
RECORDING_S = 0.5
_claims: dict[tuple[Path, str, int], float] = {}
_claiming, _recording = threading.Lock(), threading.Lock()


@dataclass(frozen=True)
class Reminder:
    text: str
    about: str
    """What it is, for the line that the person sees."""
    keys: frozenset[int]
    """Of all that it quotes."""
    sessions: tuple[str, ...]


def turn_key(session_id: str, seq: int) -> int:
    return text_hash(f"{session_id}\0{seq}")


def keys_of(session_id: str, seq: int, text: str) -> frozenset[int]:
    """A passage is known by its turn, and by its opening words, which a fork or a pasted plan repeats elsewhere."""
    return frozenset({turn_key(session_id, seq), text_hash(" ".join(text[:OPENING_CHARS].split()))})


class Said:
    """Hooks of one session run at once, and a reply is recorded only when it has arrived. Until then it is claimed."""

    def __init__(self, memory_folder: Path, listener: str) -> None:
        """A hook that names no session has nothing said to it yet, ever."""
        self._records = Records(memory_folder, "reminders/said")
        self._name = listener and f"{text_hash(listener):x}"

    def keys(self) -> set[int]:
        with _claiming:
            now, mine = time.monotonic(), (self._records.folder, self._name)
            claimed = {claim[2] for claim, until in _claims.items() if claim[:2] == mine and until > now}
        return claimed | self._records.read(self._name, set[int])

    def claim(self, keys: Iterable[int], deadline: float) -> bool:
        """False if another hook has just been given any of it."""
        wanted = [(self._records.folder, self._name, key) for key in keys if self._name]
        with _claiming:
            for claim in [claim for claim, until in _claims.items() if until <= time.monotonic()]:
                del _claims[claim]
            if is_free := _claims.keys().isdisjoint(wanted):
                _claims.update(dict.fromkeys(wanted, deadline + RECORDING_S))
        return is_free

    def record(self, keys: Iterable[int]) -> None:
        if self._name:
            with _recording:
                self._records.write(self._name, self._records.read(self._name, set[int]).union(keys))
