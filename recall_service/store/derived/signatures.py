"""The lines of an output that state an error, and the words by which it is known again elsewhere."""

import functools
import re

from recall_service.store.colours import without_colours

MAX_LINES = 16
LINE_CHARS = 600
SHORT_OUTPUT_LINES = 6
# In lower case, which is searched many times faster than either case.
_TROUBLE = re.compile(
    r"err(?:or|no|!)|fa(?:il|tal)|panic|exception|not (?:found|permitted|defined|used|work|respond)|no such|cannot "
    r"|can't |could ?n.?t |un(?:able|defined|known|expected|resolved|recognized|supported|authorized)|denied|refused"
    r"|invalid|rejected|missing|timed out|exceeded|conflict|crash|broken|blocked|dropped|segmentation|✗|✖|×|\.go:\d+:"
)
_SURE = re.compile(
    r"\W{0,6}(?:FAIL(?:ED)?\b|(?:[\w.]*(?:Error|Exception)|error(?:\[\w+\])?|ERROR|fatal|panic)(?: \[\w+\])?: "
    r"|npm (?:ERR!|error)|E {3}|\(fail\)|not ok |\S+:\d+:\d+: (?!warning|note)|\S+: (?:fatal )?error\b"
    r"|(?:\w+:(?: line)? ?\d*:? )?.*command not found)"
)
# A line that is sure holds one of these, and looking for them is many times quicker than either pattern.
_SURE_MARKS = ("FAIL", "rror", "Exception", "ERR", "fatal", "panic", "E   ", "(fail)", "not ok ", "command not found")
_POSITION = re.compile(r":\d+:\d+: ")
_HARMLESS = re.compile(
    r"(?i)\b(?:0|no|zero) (?:errors?|fail\w*|conflicts?)|\bfail\w*:? 0\b|\bPASS(?:ED)?\b(?!.*fail)"
    r"|^\W*(?:✓|✔|ok\b|=== RUN|warn(?:ing|\b)|at |exit code)|^(?:process|command) exited"
)
# These open or close many a different error.
_SUMMARY = re.compile(
    r"^npm (?:ERR!|error) (?:code|errno|path|command|location|workspace|Lifecycle|A complete)|ELIFECYCLE"
    r"|^make\S* \*\*\*|exited with code|failed with exit code|^FAIL(?:\s+\S+\s+(?:\[|\d)|$)"
    r"|^\W*(?:Found )?\d+ (?:\w+ )?(?:fail|error)|^exit status|^Traceback |^=+ .* =+$|could not compile|aborting due to"
    r'|^File ".*", line \d+|^\W*ERROR task failed|\[no test files\]$'
    r"|Expected values to be [\w -]+equal:$|^\+ actual - expected|expect\(received\)\.[\w.]+\(expected\)"
)
_PLACES = re.compile(r"\w+://\S+|[^\s'\"`(=]*[/\\][^\s'\"`:,)]*|[\w.-]+\.\w{1,6}(?=[:(]\d)")
_WORD = re.compile(r"[^\W_][\w]*")
_VARYING = re.compile(r"\d.*|(?=.*\d)[0-9a-f]{6,}|(?=.*\d\D+\d).{8,}|\w{4,}?(?<!\d)\d{3,}|.|tmp\w{6,}")


def error_lines(output: str, *, sure: bool = False, failed: bool = False) -> list[str]:
    """With `sure`, only lines that nothing but a failure prints: a pipe to `tail` hides the exit status."""
    output = without_colours(output) if "\x1b" in output else output
    if sure and not any(map(output.__contains__, _SURE_MARKS)) and not _POSITION.search(output):
        return []
    if not failed and not _TROUBLE.search(output.lower()):
        return []
    lines = [line for line in (line.strip()[:LINE_CHARS] for line in output.splitlines()) if line]
    if sure and not any(_SURE.match(line) and not _HARMLESS.search(line) for line in lines):
        return []
    if not failed or len(lines) > SHORT_OUTPUT_LINES:
        marked = [bool(_TROUBLE.search(line.lower()) or line.startswith("E  ")) for line in lines]
        follows = [False, *(mark and line.endswith(":") for mark, line in zip(marked, lines, strict=True))]
        stating = [line for line, *marks in zip(lines, marked, follows, strict=False) if any(marks)]
        lines = stating or lines[-3:] * failed
    if len(lines) > 8 * MAX_LINES:
        lines = lines[: 4 * MAX_LINES] + lines[-4 * MAX_LINES :]
    distinct = {key: line for line in lines if not _HARMLESS.search(line) and (key := signature(line))}
    telling = [*filter(is_telling, distinct.values())] or distinct.values()
    return sorted(telling, key=lambda line: not is_sure(line))[:MAX_LINES]


def is_sure(line: str) -> bool:
    return bool(_SURE.match(line))


def is_telling(line: str) -> bool:
    """A script runner echoes its command after `>` or `$`, but a person may quote an error so."""
    return not _SUMMARY.search(line) and (not line.startswith(("> ", "$ ")) or bool(_TROUBLE.search(line.lower())))


@functools.lru_cache(maxsize=4096)
def signature(line: str) -> tuple[str, ...]:
    """Its words, less paths, addresses, numbers and ids."""
    words = _WORD.findall(_PLACES.sub(" ", line[:LINE_CHARS]).lower())
    return tuple(word for word in words if not _VARYING.fullmatch(word))


def details(text: str) -> set[str]:
    """All of its words. What a signature leaves out still tells two like errors apart."""
    return set(_WORD.findall(text.lower()))
