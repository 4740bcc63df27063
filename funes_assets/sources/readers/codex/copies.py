"""The turns of a rollout that repeat another session's: a parent's history, or an import from another agent."""

from functools import cached_property
from typing import TYPE_CHECKING

from funes_assets.sources import blocks as make
from funes_assets.sources.fields import Json, as_object, as_text
from funes_assets.sources.model import Block
from funes_assets.sources.readers.codex import home
from funes_assets.sources.readers.codex.messages import CLEANER
from funes_assets.sources.session import Session
from recall_service.times import to_ms

if TYPE_CHECKING:
    from funes_assets.sources.readers.codex.stored import StoredThread

COPY_PAUSE_MS = 10_000
"""A fork writes its copy at once, and a person takes longer than this to ask the same thing again."""


class Copies:
    """What another file once vouched for stays out after that file is gone, or it would be stored a second time."""

    def __init__(self, session: Session, earlier_state: Json) -> None:
        self.session, self.state = session, session.state
        self.state["imported"] = earlier_state.get("imported")
        self.state["copied"] = dict(as_object(earlier_state.get("copied")))
        self.own_from_ordinal: int | None = None

    def reason(self, record: Json, timed_id: str | None, role: str, blocks: list[Block]) -> str | None:
        """Why an item is left out, if it is."""
        if as_text(self.state.get("turn")).startswith("external-import-") and self._original_was_found:
            return "imported from another agent"
        if self.own_from_ordinal is not None and isinstance(ordinal := record.get("ordinal"), int):
            return "copied by a fork" if ordinal < self.own_from_ordinal else None
        if not self.session.parent_session_id:
            return None
        moment, _, number = (timed_id or "").rpartition("@")[2].partition(".")
        copied = self.state["copied"]  # By time, the number of the last copy that has it.
        if moment and int(number) <= copied.get(moment, 0) and not self.parent:
            return "copied by a fork"
        is_stored = bool(moment) and not self.parent and self._repeats_the_memory(int(moment), role, blocks)
        if not (self._repeats_a_relative(role, blocks) or is_stored):
            return None
        if moment:
            copied[moment] = int(number)
        return "copied by a fork"

    def _repeats_a_relative(self, role: str, blocks: list[Block]) -> bool:
        if self.state.get("past_copy"):
            return False
        if role == "user" and not any(block.text for block in CLEANER(role, blocks)):
            return False  # Injected context is written afresh, and says nothing of where the copy ends.
        known, turn = self.parent or self._siblings, self.state.get("turn")
        copied = make.fingerprint(blocks) in known.items
        if turn:
            # A prompt can be written before its turn's context, and so seem part of the last copied turn.
            copied = turn in known.turns and (copied or bool(self.parent and role != "user"))
        self.state["past_copy"] = not copied and turn not in known.turns
        return copied

    def _repeats_the_memory(self, ts_ms: int, role: str, blocks: list[Block]) -> bool:
        """The memory keeps no marks of turns. The copy ends at a pause, or at a prompt that the parent lacks."""
        started_ms = to_ms(self.session.started) if self.session.started else ts_ms
        last_ms = self.state.get("copying_ms", started_ms)
        self.state["copying_ms"] = None
        if last_ms is None or ts_ms - last_ms > COPY_PAUSE_MS or self._stored is None:
            return False
        held = [self._stored.claim(block) for block in CLEANER(role, blocks) if block.text]
        if all(held) or role != "user":
            self.state["copying_ms"] = max(ts_ms, last_ms)
        return bool(held) and all(held)

    @cached_property
    def _stored(self) -> "StoredThread | None":
        from funes_assets.sources.readers.codex.stored import StoredThread  # It brings Lance.

        settings = self.session.reading and self.session.reading.settings
        return StoredThread(settings, self.session.parent_session_id) if settings else None

    @cached_property
    def parent(self) -> home.History | None:
        return home.history_of(self.session.parent_session_id or "", self.session.path)

    @cached_property
    def _siblings(self) -> home.History:
        """Of a parent that is gone, the first fork's copy is kept."""
        return home.history_of_siblings(self.session.parent_session_id or "", self.session.path)

    @cached_property
    def _original_was_found(self) -> bool:
        found = self.state["imported"] or home.original_is_here(self.session.path, self.session.session_id)
        self.state["imported"] = found
        return bool(found)
