"""Judging one step against another: whether it changes anything, or checks the same thing."""

import re
from itertools import pairwise

from recall_service.store.derived.arguments import argument
from recall_service.store.derived.shell import Program
from recall_service.store.derived.steps import Step, names_path

RETRY_STEPS = 8
OPENING_CHARS = 300
_ROUTINE = re.compile(r"git (?:add|commit|push)|gh \w+|curl|gofmt|prettier|black|python3?|node")
_TARGET = re.compile(r"[\w@.:/\\\[\]-]*(?:/|\.[a-z]{1,4}\b)\S*")
_FILTER = re.compile(r" 2>&1| ?\| *(?:head|tail|grep|rg|wc)\b(?:\"[^\"]*\"|'[^']*'|[^|;&\n])*+")
_SCOPE = re.compile(rf"{_TARGET.pattern}|-[vqxs]+")
_SELECTING = ("-run", "-k", "-t", "--grep", "--testNamePattern")
_SELECTION = re.compile(rf""" (?:-- )?(?:{"|".join(_SELECTING)})[ =](?:'[^']*'|"[^"]*"|\S+)""")
_TESTS = re.compile(r"test|spec\b|jest|mocha")
_BAD_PATH = re.compile(r"[Nn]o such file|(?:file|directory) not found")
_UNCONFINED = re.compile(r"escalated|DisableSandbox")
_COMPLAINT = re.compile(
    r"\bstill (?:\w+ )?(?:fail|get|see|the same|broken|not|no\b|doesn|happen|crash|there|error|show)|same (?:error"
    r"|issue|problem)|(?:did|does|is)(?: not|n['’]?t) (?:\w+ )?(?:work|help|fix)|not (?:working|fixed|a (?:real )?fix)"
    r"|no luck|\bundo\b|\brevert|roll(?:ing)? (?:\w+ )?back|(?:that|this)(?:['’]s| is| was) (?:the )?wrong|^(?:no|nope"
    r"|wrong)\b[,.! ]"
)
_OPEN_QUESTION = re.compile(r"\b(?:how|if|whether|until|make sure|ensure)\b[^.,;!?\n]*")
_APPROVAL = re.compile(r"\b(?:work(?:s|ed|ing now)|fixed|solved|thanks|thank you|perfect|great|nice|that did it)\b")


def changes(step: Step) -> bool:
    if step.edits:
        return step.applied
    return step.failed is False and any(
        not (program.only_looks or program.checks or _ROUTINE.fullmatch(program.name)) for program in step.programs
    )


def names_file(error: str, step: Step) -> bool:
    return any(edit.path.rpartition("/")[2] in error for edit in step.edits)


def is_gits_own(failing: Step) -> bool:
    """Whether git itself refused, which no edit to the code mends."""
    only_git = all(program.only_looks or program.name.startswith("git ") for program in failing.programs)
    return only_git and bool(failing.programs) and "fatal: " in failing.output


def differs(step: Step, failing: Step) -> bool:
    """Whether a call was made in another way, and not merely again or through another filter."""
    if step.command is None:
        return True
    # Tests that pass in other company are flaky, unless it was the path to them that was wrong.
    is_check = any(program.checks for program in failing.programs) and not _BAD_PATH.search(failing.output)

    def words(call: Step) -> tuple[str, ...]:
        command = _FILTER.sub("", call.command or "")
        if any(_TESTS.search(program.name) for program in call.programs):
            command = _SELECTION.sub("", command)
        return tuple(word for word in command.split() if not (is_check and _SCOPE.fullmatch(word)))

    ways = {
        (
            words(call),
            argument(call.block.text, "workdir|cwd", "dir_path"),
            bool(_UNCONFINED.search(call.block.text)),
        )
        for call in (step, failing)
    }
    return len(ways) > 1


def complains(step: Step) -> bool:
    return bool(_COMPLAINT.search(step.block.text[:OPENING_CHARS].lower()))


def approves(step: Step) -> bool:
    return bool(_APPROVAL.search(_OPEN_QUESTION.sub("", step.block.text[:OPENING_CHARS].lower())))


def rechecks(step: Step, failing: Step, distance: int) -> bool:
    """Whether the error would show in this step if it were still there."""
    if step.command is None or failing.command is None:
        if distance > RETRY_STEPS or step.block.tool_name != failing.block.tool_name:
            return False
        return len({argument(call.block.text, "file_path|filePath", "path", "url") for call in (step, failing)}) == 1
    if step.command == failing.command:
        return True
    if failing.result and step.block.seq < failing.result.seq:  # It was sent off before the error was seen.
        return False
    ran = [program for program in failing.programs if not program.only_looks]
    if is_gits_own(failing):  # The next commit, an hour on, says nothing of this one.
        names = {program.name for program in ran}
        return distance <= 2 * RETRY_STEPS and any(program.name in names for program in step.programs)
    checks = [program for program in ran if program.checks]
    named = [program for program in checks if program.name.rpartition(" ")[2] in failing.output]
    for before in named or checks or ran:
        if same := [program for program in step.programs if program.name == before.name]:
            is_general = before.checks or distance <= 3 * RETRY_STEPS
            return is_general and any(_covers(program, before, failing.output) for program in same)
    # The same job through another program: `python3` for `python`, or `pnpm test` for `npm test`.
    jobs = [{_job(program) for program in call.programs if not program.only_looks} - {()} for call in (step, failing)]
    return distance <= RETRY_STEPS and not jobs[0].isdisjoint(jobs[1])


def _job(program: Program) -> tuple[str, ...]:
    return (*program.name.split()[1:], *program.operands)


def _covers(program: Program, before: Program, output: str) -> bool:
    """A run of other tests than those that failed proves nothing. Nor does staging other files than git refused."""
    if program.name == "git add":
        lines = output.split("\n")
        refused = [path for path in before.operands if any(line and names_path(line, path) for line in lines)]
        return all(any(names_path(staged, path) for staged in program.operands or ["."]) for path in refused)
    chosen = _chosen_tests(program)
    if chosen and chosen != _chosen_tests(before) and not any(name in output for name in chosen):
        return False
    ours, theirs = (
        [word.removeprefix("./").rstrip("./") for word in run.operands if _TARGET.fullmatch(word)]
        for run in (program, before)
    )
    if not ours or not before.checks:
        return True
    return any(
        target in output or any(other.startswith(target) or (other and target.startswith(other)) for other in theirs)
        for target in ours
    )


def _chosen_tests(program: Program) -> list[str]:
    """The words by which a run picks its tests. One that only leaves some out picks none."""
    words = [part for word in program.words for part in word.split("=", 1)] if _TESTS.search(program.name) else []
    names = re.findall(r"\w+", " ".join(value for option, value in pairwise(words) if option in _SELECTING))
    return [] if "not" in names else [name for name in names if name not in ("and", "or")]
