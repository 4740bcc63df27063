"""Finding the recorded failures that are the same as an error, or like it."""

import math
import re
import sqlite3
from typing import NamedTuple

from recall_service.store.derived.queries import IN_PROJECT
from recall_service.store.derived.signatures import details, error_lines, is_telling, signature

SAME = 0.85
NEARLY = 0.8
ALIKE = 0.55
MAX_QUERY_LINES = 8
SEARCHED_WORDS = 12
CANDIDATES = 60
LATEST_OF_EACH = 8
MIN_LINE_WORDS = 3
PHRASE_WORDS = 4
MIN_PHRASE_SHARE = 0.25
# A word that no error holds is most often the very name that makes this one different.
UNKNOWN_WORTH = 2.0
_QUOTED_NAME = re.compile(r"['\"`](\w{2,80})['\"`]")


class Match(NamedTuple):
    failure: sqlite3.Row
    likeness: float
    """From 0 to 1, by the words of the signatures."""
    closeness: float
    """The share of all the error's words, paths and numbers too, that the failure has."""


def matching_failures(tables: sqlite3.Connection, error: str, project: str | None) -> list[Match]:
    stated = error_lines(error) or error_lines(error, failed=True) or error.splitlines()
    signatures = [words for line in stated[:MAX_QUERY_LINES] if (words := signature(line))]
    if not (lines := [set(words) for words in signatures]):
        return []
    worth = _Worth(tables)
    asked = set().union(*lines)
    known = sorted((word for word in asked if worth.count(word)), key=lambda word: (worth.count(word), word))
    if not known:
        return []
    search = " OR ".join(f'"{word}"' for word in known[:SEARCHED_WORDS])
    query = "SELECT words FROM error_words WHERE error_words MATCH ? ORDER BY rank LIMIT ?"
    latest = f"""SELECT * FROM failures WHERE words = :words AND {IN_PROJECT}
        ORDER BY outcome != 'fixed', ts_ms DESC LIMIT {LATEST_OF_EACH}"""
    matches, detailed = [], details(error)
    names = {word for name in _QUOTED_NAME.findall(stated[0]) for word in signature(name)} if len(lines) == 1 else set()
    for (words,) in tables.execute(query, (search, CANDIDATES * (5 if project else 1))).fetchall():
        likeness = _likeness(lines, [set(line.split()) for line in words.split("\n")], worth)
        likeness = max(likeness, _phrase_likeness(signatures, words, worth))
        if not names <= set(words.split()):  # However common a word is, in quotes it is what the error is about.
            likeness = min(likeness, NEARLY)
        for failure in tables.execute(latest, {"words": words, "project": project}) if likeness >= ALIKE else ():
            # Where a failure is known only by lines that open or close many, nothing says that this one is the same.
            most = 1 if any(map(is_telling, failure["lines"].split("\n"))) else NEARLY
            closeness = len(detailed & details(failure["lines"])) / len(detailed)
            matches.append(Match(failure, min(likeness, most), closeness))
    return matches


class _Worth:
    """How much words tell: the fewer errors have one, the more."""

    def __init__(self, tables: sqlite3.Connection) -> None:
        self._tables, self._counts, self._worths = tables, dict[str, int](), dict[str, float]()
        # In a young memory every word is rare, so it is reckoned as larger than it is.
        self._errors = 100 + tables.execute("SELECT coalesce(max(id), 0) FROM errors").fetchone()[0]

    def count(self, word: str) -> int:
        if word not in self._counts:
            found = self._tables.execute("SELECT doc FROM error_vocabulary WHERE term = ?", (word,)).fetchone()
            self._counts[word] = found[0] if found else 0
        return self._counts[word]

    def __call__(self, words: set[str]) -> float:
        rarest = UNKNOWN_WORTH * math.log(self._errors)
        for word in words - self._worths.keys():
            self._worths[word] = math.log(self._errors / count) if (count := self.count(word)) else rarest
        return sum(map(self._worths.__getitem__, words))


def _likeness(asked: list[set[str]], recorded: list[set[str]], worth: _Worth) -> float:
    """The failure holds the error's words, or the error holds one of its lines whole among words of its own."""
    all_asked, all_recorded = set().union(*asked), set().union(*recorded)
    by_line = (
        max(worth(ours & theirs) for theirs in recorded) / worth(ours) * _weight(ours, asked, worth) for ours in asked
    )
    # Words from several lines may belong to several errors.
    overall = worth(all_asked & all_recorded) / worth(all_asked) * (1 if len(asked) > 1 else NEARLY)
    held = [theirs for theirs in recorded if len(theirs) >= MIN_LINE_WORDS and theirs <= all_asked]
    floors = (NEARLY if len(asked) == 1 and len(line) >= 2 * MIN_LINE_WORDS else ALIKE for line in held)
    whole = (floor + (1 - floor) * worth(line) / worth(all_asked) for floor, line in zip(floors, held, strict=True))
    return max(overall, *by_line, *whole)


def _phrase_likeness(asked: list[tuple[str, ...]], recorded: str, worth: _Worth) -> float:
    """People quote a few words of an error within a sentence of their own."""
    phrases = (line[at : at + PHRASE_WORDS] for line in asked for at in range(len(line) - PHRASE_WORDS + 1))
    shared = {word for phrase in phrases if " ".join(phrase) in recorded for word in phrase}
    share = worth(shared) / worth(set().union(*asked))
    return ALIKE + share * (NEARLY - ALIKE) if share >= MIN_PHRASE_SHARE else 0


def _weight(line: set[str], lines: list[set[str]], worth: _Worth) -> float:
    """A short line such as `Build failed` counts only by what it tells beside the most telling."""
    return max(math.sqrt(worth(line) / max(map(worth, lines))), SAME * (len(line) >= 2 * MIN_LINE_WORDS))
