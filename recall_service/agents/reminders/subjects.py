"""What a prompt is about, read with the session so far."""

import re
import threading
from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc

from recall_service.store.context_cuts import last_cut_ms
from recall_service.store.filters import Filters
from recall_service.store.memory import Memory
from recall_service.store.sessions import is_request
from recall_service.times import iso

QUERY_CHARS = 400
TERSE_WORDS = 3
"""A prompt with fewer telling words than this leans on the turn before it."""
STEM_CHARS = 5
_KIN = ("parent_session_id", "subagent")
REMEMBERED_SESSIONS = 200
_CHORES_TEXT = """
commit commits commited committed push pull amend squash rebase merge stage pr branch changes change lint format test
tests run build exit quit clear stop thanks thank thx hi hello hey bye works worked
"""
_FILLER_TEXT = """
a about again ahead all alright also am an and any anything are as at be been but by can continue cool could did do
does done else fine first for from go good great had has have here how i if in is it its just keep let lets ll m make
me more my new next nice no not now of ok okay on one only open or other our please pls proceed re retry s same see
should so some sounds still sure t than that the them then there these they this those to too try up us ve was we were
what when where which who why will with would y yeah yep yes you your
"""
_CHORES, _FILLER = frozenset(_CHORES_TEXT.split()), frozenset(_FILLER_TEXT.split())
# Chinese and Japanese have no spaces, and about two characters to a word.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]{1,2}|[^\W\d_\u3040-\u30ff\u4e00-\u9fff]+")
_PAST = re.compile(
    r"\b(?:again|earlier|last (?:time|week|session)|as we did|did we|before|previous\w*|yesterday"
    r"|remember|used to|recent\w*)\b",
    re.IGNORECASE,
)
_NOISE = re.compile(r"\[Image #?\d*\]|\A/[\w:-]+\s")
_heard: OrderedDict[tuple[Path, str], tuple[int, str]] = OrderedDict()
_hearing = threading.Lock()


class SoFar(NamedTuple):
    prompts: int
    in_view: range
    """The times of the session's stored turns that its agent still has, less any that the query is made of."""
    turn_before: str
    is_indexed: bool
    forked_from: str | None = None


@dataclass(frozen=True)
class Subject:
    session: str
    filters: Filters
    """What was said in the project."""
    query: str
    """Empty for a chore such as "commit this"."""
    is_terse: bool
    so_far: SoFar
    was_heard: bool
    """Whether an earlier prompt of the session has been weighed."""

    @property
    def refers_to_the_past(self) -> bool:
        return not self.is_terse and bool(_PAST.search(self.query))

    @cached_property
    def stems(self) -> set[str]:
        """How the query's telling words begin."""
        return {word[:STEM_CHARS] for word in _words(self.query) - _CHORES}


def read_subject(memory: Memory, project: str, session: str, prompt: str, before_ms: int | None = None) -> Subject:
    """`before_ms` is for replaying an old prompt."""
    filters = Filters(project=project, block_type="text", until=iso(before_ms - 1) if before_ms else None)
    opening = " ".join(_NOISE.sub(" ", prompt[: 4 * QUERY_CHARS]).split())[:QUERY_CHARS]
    telling = (words := _words(opening)) - _CHORES
    is_chore = not is_request(prompt) or bool(words and not telling)
    is_terse, query = not is_chore and len(telling) < TERSE_WORDS, opening if telling and not is_chore else ""
    heard = (0, "") if before_ms else _hear(memory.folder, session, query)
    was_heard = bool(before_ms or heard[1])
    so_far = SoFar(0, range(0), "", False) if is_chore else _so_far(memory, session, heard, is_terse, before_ms)
    if is_terse and so_far.turn_before:
        return Subject(session, filters, f"{opening} {so_far.turn_before}", True, so_far, was_heard)
    return Subject(session, filters, query, False, so_far, was_heard)


def _so_far(memory: Memory, session: str, heard: tuple[int, str], is_terse: bool, before_ms: int | None) -> SoFar:
    rows = memory.having("session_id", [session], ["chunk_id", "seq", "ts_ms", "role", "block_type", "start", *_KIN])
    rows = rows.filter(pc.and_(pc.equal(rows["block_type"], "text"), pc.equal(rows["start"], 0))).sort_by("seq")
    turns = [turn for turn in rows.to_pylist() if not before_ms or turn["ts_ms"] < before_ms]
    if turns and turns[-1]["role"] == "user":  # An agent may have saved the new prompt already.
        turns.pop()
    prompts = [turn for turn in turns if turn["role"] == "user"]
    count, since_ms, before = max(heard[0], len(prompts)), last_cut_ms(memory.folder, session), [heard[1]]
    parent = next((turn["parent_session_id"] for turn in turns[-1:] if not turn["subagent"]), None)
    if not is_terse:
        return SoFar(count, range(since_ms, turns[-1]["ts_ms"] + 1 if turns else 0), "", bool(turns), parent)
    if turns and len(prompts) >= heard[0]:
        last = [turn["chunk_id"] for turn in (*prompts[-1:], turns[-1])]
        before = memory.having("chunk_id", last, ["text", "seq"]).sort_by("seq")["text"].to_pylist()
    turn_before = " ".join(" ".join(text.split())[: QUERY_CHARS // 2] for text in before)
    return SoFar(count, range(since_ms, prompts[-1]["ts_ms"] if prompts else 0), turn_before, bool(turns), parent)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower())) - _FILLER


def _hear(folder: Path, session: str, opening: str) -> tuple[int, str]:
    """How many prompts came before, and the last that told anything. A read-only host has no other record of them."""
    if not session:
        return 0, ""
    with _hearing:
        count, last = _heard.pop((folder, session), (0, ""))
        _heard[folder, session] = count + 1, opening or last
        if len(_heard) > REMEMBERED_SESSIONS:
            _heard.popitem(last=False)
    return count, last
