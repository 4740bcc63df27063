"""Following each error through its session, to what ended it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from recall_service.store.derived.signatures import error_lines, is_sure, is_telling, signature
from recall_service.store.derived.steps import Step
from recall_service.store.derived.undoing import Undoings, undoes
from recall_service.store.derived.verdicts import (
    approves,
    changes,
    complains,
    differs,
    is_gits_own,
    names_file,
    rechecks,
)

REACH_STEPS = 120
"""How far past an error's last showing its end is looked for."""
UNCHECKED_REACH_STEPS = 40
AT_ONCE_STEPS = 6
MAX_TURNS_TO_A_REMEDY = 3
SHORT_REQUEST_CHARS = 200
Outcome = Literal["fixed", "unconfirmed", "withdrawn", "flaky", "open"]


@dataclass
class Failure:
    """The numbers are steps."""

    at: int
    outcome: Outcome = "open"
    since: int = 0
    """After this, nothing was tried in vain."""
    remedy: list[int] = field(default_factory=list)
    evidence: int | None = None
    end: int = 0
    lines: list[str] = field(default_factory=list)


def find_failures(steps: Sequence[Step]) -> Iterator[Failure]:
    """Lines that showed together and ended together are one failure."""
    shown = [_errors(step) for step in steps]
    showings: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    for at, lines in enumerate(shown):
        for key in lines:
            showings[key].append(at)
    undoings = Undoings(steps)
    together: defaultdict[tuple[int, ...], list[tuple[str, ...]]] = defaultdict(list)
    for key, places in showings.items():
        together[tuple(places)].append(key)
    for group, keys in together.items():
        found = list(_Trail(steps, shown, undoings, group).failures())
        for failure in found:
            failure.lines = [shown[failure.at][key] for key in keys]
            # An error that came back and stayed was not cured by an edit. A command may just have been forgotten.
            if not found[-1].remedy and found[-1].outcome != "flaky" and any(steps[at].edits for at in failure.remedy):
                failure.outcome, failure.remedy, failure.evidence = "withdrawn", [], None
            yield failure


def is_the_projects(step: Step, line: str) -> bool:
    """Whether its own code or tools gave this error. An agent's slip with a file, and mere talk of errors, did not."""
    if step.kind == "request":
        return is_sure(line) and is_telling(line)
    ran = step.command is not None and step.applied and not all(program.only_looks for program in step.programs)
    return is_telling(line) and (ran or (step.block is step.result and is_sure(line)))


def _errors(step: Step) -> dict[tuple[str, ...], str]:
    if step.kind == "request":
        lines = error_lines(step.block.text)
    elif step.kind == "reply" or step.declined:
        return {}
    elif step.command is not None and all(program.only_looks for program in step.programs):
        lines = error_lines(step.output, sure=len(step.output) > 500) if step.failed else []
    elif step.failed:
        lines = error_lines(step.output if step.command else step.output.lstrip().partition("\n")[0], failed=True)
    else:
        lines = error_lines(step.output, sure=True) if step.command or step.block is step.result else []
    return {signature(line): line for line in lines}


@dataclass
class _Trail:
    """One error, and the steps that show it."""

    steps: Sequence[Step]
    shown: list[dict[tuple[str, ...], str]]
    undoings: Undoings
    showings: Sequence[int]

    def failures(self) -> Iterator[Failure]:
        first = since = self.showings[0]
        for at, following in zip(self.showings, [*self.showings[1:], None], strict=True):
            stop = min(len(self.steps) if following is None else following, at + REACH_STEPS)
            failure = self._lasting(at, stop)
            if following is None or following > stop or (failure.outcome == "fixed" and self._is_own_check(failure)):
                failure.since = failure.since if failure.since > at else since
                failure.at = first if self.steps[first].kind == "request" else at
                yield failure
                first = since = following or 0
            elif any(changes(step) for step in self.steps[at + 1 : following]):
                since = following

    def _is_own_check(self, failure: Failure) -> bool:
        """Tests that pass say little of an error that the person then meets again."""
        return self.steps[failure.at].kind == "call"

    def _lasting(self, at: int, stop: int) -> Failure:
        """The first remedy that was not taken back."""
        failure = self._ending(at, at, stop)
        while undone := {place: by for place in failure.remedy if (by := self.undoings.of(place))}:
            if any(self.steps[place].edits for place in failure.remedy if place not in undone):
                failure.remedy = [place for place in failure.remedy if place not in undone]
                break
            by = max(undone.values())
            # The edit that takes one remedy out may put the next one in.
            puts_in = undoes(self.steps[by], self.steps[max(undone, key=undone.__getitem__)]) == "replaces"
            after = max(place for place in range(by) if self.steps[place].kind != "reply") if puts_in else by
            failure = self._ending(at, after, min(by + UNCHECKED_REACH_STEPS, len(self.steps)))
            if not failure.remedy or any(after < again <= failure.end for again in self.showings):
                return Failure(at, "withdrawn")
        return failure

    def _ending(self, at: int, after: int, stop: int) -> Failure:
        failing = self.steps[at]
        gone: Failure | None = None
        for end in range(after + 1, stop) if failing.kind == "call" else ():
            step = self.steps[end]
            if step.failed is None or end in self.showings or not rechecks(step, failing, end - at):
                continue
            remedy = self._changes(at, after, end) or [end] * (after == at and differs(step, failing))
            if not step.failed and not self.shown[end]:
                if gone:
                    return Failure(at, "fixed", after, gone.remedy, end, gone.end)
                return Failure(at, "fixed" if remedy else "flaky", after, remedy, end, end)
            if remedy and remedy != [end]:  # Another error took its place.
                gone = gone or Failure(at, "unconfirmed", after, remedy, None, end)
        return gone or self._unchecked(at, after, stop)

    def _unchecked(self, at: int, after: int, stop: int) -> Failure:
        """Nobody ran the failing thing again, so the remedy is what the agent did next, unless the person objects."""
        is_reported = self.steps[at].kind == "request"
        stop = stop if is_reported else min(stop, after + UNCHECKED_REACH_STEPS)
        requests = [place for place in range(after + 1, stop) if self.steps[place].kind == "request"]
        found = Failure(at)
        for end in [*requests, stop][: MAX_TURNS_TO_A_REMEDY + 1]:
            answer = self.steps[end] if end in requests else None
            if answer and complains(answer):
                found, after = Failure(at), end
                continue
            remedy = self._changes(at, after, end)
            if not is_reported and not self._addresses(at, after, remedy):
                remedy = []
            if remedy or (not found.end and end > after + 1):
                found = Failure(at, "unconfirmed", after, remedy, None, end)
                passes = [place for place in range(max(remedy, default=end), end) if self._passes(place)]
                evidence = end if answer and approves(answer) else passes[-1] if passes and is_reported else None
                if evidence is not None and (remedy or is_reported):
                    found.outcome, found.evidence = "fixed", evidence
            moves_on = not answer or self.shown[end] or len(answer.block.text) > SHORT_REQUEST_CHARS
            if remedy or moves_on or not is_reported or found.outcome == "fixed":
                break
        return found

    def _changes(self, at: int, after: int, end: int) -> list[int]:
        made = [place for place in range(after + 1, end) if changes(self.steps[place])]
        return [place for place in made if not self.steps[place].edits] if is_gits_own(self.steps[at]) else made

    def _addresses(self, at: int, after: int, remedy: list[int]) -> bool:
        """Agents often just move on from a failed call. A change is about it if it comes at once or in its file."""
        failing = self.steps[at]
        if not remedy or all(program.only_looks for program in failing.programs):
            return False
        return remedy[0] - after <= AT_ONCE_STEPS or any(names_file(failing.output, self.steps[by]) for by in remedy)

    def _passes(self, place: int) -> bool:
        step = self.steps[place]
        return step.failed is False and not self.shown[place] and any(program.checks for program in step.programs)
