"""What a tool's result says of its call, in formats that keep no flag for it too."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from recall_service.store.derived.shell import Program
from recall_service.store.derived.signatures import error_lines

EDGE_CHARS = 400
_EXIT_CODE = re.compile(
    r"(?:^|\{|, )\W{0,2}(?:process |command )?(?:exit(?:ed)?|failed|completed|finished)[ _]?(?:with )?(?:exit )?code"
    r"[\"\s:=>]{1,4}(-?\d{1,10})",
    re.IGNORECASE | re.MULTILINE,
)
_HEADER = re.compile(
    r"(?:Command: (?s:.*?)\n)??(?:(?:Chunk ID|Wall time|Exit code|Process|Original|Total).*\n)+Output:\n?"
)
_RUNNING = re.compile(r"Process running with session ID (\w+)|Command running in background with ID: (\w+)")
_REFUSED = re.compile(
    r"\W*(?:tool_use_error|error\b|failed\b|(?:could not|couldn't|cannot|unable to) |\w+ (?:verification )?failed"
    r"|found \d+ (?:matches|occurrences)|no (?:changes|match|replacement)|file not found|invalid |success: false"
    r"|the tool execution failed)",
    re.IGNORECASE,
)
_DECLINED = re.compile(
    r"\W*(?:error: )?(?:the )?(?:user (?:doesn't want|denied|rejected|declined|cancel+ed)|request interrupted"
    r"|operation (?:cancel+ed|aborted)|(?:\w+ ){1,3}(?:rejected|aborted|cancel+ed) by (?:the )?user"
    r"|(?:command )?aborted\b"
    # The agent's client did not let it run.
    r"|tool_use_error>cancelled|permission (?:to use|for this action) .{0,500}denied"
    r"|this (?:\w+ )?command (?:requires approval|contains multiple operations))",
    re.IGNORECASE,
)


class Result(NamedTuple):
    failed: bool | None
    """None while it runs, and where it was declined."""
    output: str
    process: str | None = None
    """The id under which a later call asks for the rest."""
    declined: bool = False


def read_result(text: str, flag: bool | None, *, is_command: bool) -> Result:
    if _DECLINED.match(text):
        return Result(None, text, declined=True)
    if not is_command:
        return Result(bool(_REFUSED.match(text)) if flag is None else flag, text)
    if header := "Output:" in text and _HEADER.match(text):
        text, about = text[header.end() :], header[0][-EDGE_CHARS:]
    else:
        about = text if len(text) <= 2 * EDGE_CHARS else f"{text[:EDGE_CHARS]}\n{text[-EDGE_CHARS:]}"
    if running := _RUNNING.search(about):
        return Result(None, text, running[1] or running[2])
    if "<status>running<" in about:
        return Result(None, text)
    code = "ode" in about and _EXIT_CODE.search(about)
    return Result(bool(flag or (int(code[1]) if code else flag is None and not header and _REFUSED.match(text))), text)


def hides_failure(ran: Sequence[Program], output: str) -> bool:
    """`make test | tail` exits as `tail` does, so only its output says how the tests went."""
    is_filtered = bool(ran) and ran[-1].only_looks and any(program.checks for program in ran)
    return is_filtered and bool(error_lines(output, sure=True))
