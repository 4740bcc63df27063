"""`funes hook`: leave a marker and make sure that one worker is awake, or print the service's reminder.

An agent waits for this on every turn, so it imports next to nothing that Python's start-up has not.
"""

import fcntl
import os
import sys
import time

from recall_service.agent_homes import PLACE_VARIABLES
from recall_service.home import find_home

NICENESS = 10
STDIN_WAIT_S = 0.1
REMINDER_EVENTS = ("open", "prompt", "failure", "result", "compact", "brief")
# Python's start and exit count towards the 300 ms too.
REMINDER_WAIT_S = 0.25
# `add --brief` once installed this hook alone, so no prompt's hook can make up for a service that is still starting.
BRIEF_WAIT_S = 8.0


def fire(argv: list[str]) -> None:
    """Never fails: several agents take an exit status of 2 as an order to run another turn."""
    words = [part for word in argv for part in (word.split("=", 1) if word.startswith("--") else [word])]
    options = dict(zip(words[::2], words[1::2], strict=False))
    agent, event = options.get("--agent", ""), options.get("--event", "turn")
    try:
        if os.environ.get("FUNES_HOOK_OFF"):
            return
        home = os.path.abspath(options.get("--home") or find_home(os.environ))  # noqa: PTH100
        if event in REMINDER_EVENTS:
            _remind(home, agent, event)
        else:
            _leave_marker(home, [agent, event, options.get("--session", "")])
            _wake_worker(home)
    except Exception:
        if os.environ.get("FUNES_DEBUG"):
            raise


def _remind(home: str, agent: str, event: str) -> None:
    from pipelines.cli.resident.client import ask

    deadline = time.monotonic() + (BRIEF_WAIT_S if event == "brief" else REMINDER_WAIT_S)
    question = (agent, event, _read_stdin(STDIN_WAIT_S, is_hurried=True))
    reply = None if event == "compact" else ask(home, "remind", question, deadline)
    if reply is None and event == "brief":
        reply = ask(home, "ping", None, deadline) and ask(home, "remind", question, deadline)
    elif reply is None:
        from recall_service.agents.reminders.due import leave_mark

        leave_mark(home, event, question[2])
    if reply:
        with open(1, "wb", closefd=False) as output:
            output.write(reply)
        if (agent, event) == ("copilot", "failure"):
            sys.exit(2)  # Only then does it pass the text on. The call has failed already, so this blocks nothing.


def _leave_marker(home: str, fields: list[str]) -> None:
    for folder in (home, f"{home}/hook"):
        os.makedirs(folder, mode=0o700, exist_ok=True)  # noqa: PTH103
    places = [f"{name}={os.environ[name]}" for name in PLACE_VARIABLES if name in os.environ]
    marker = f"{home}/hook/{os.urandom(8).hex()}"
    with open(marker, "wb") as file:  # noqa: PTH123
        file.write(os.fsencode("\0".join([*fields, *places])))
    os.rename(marker, f"{marker}.marker")  # noqa: PTH104


def _wake_worker(home: str) -> None:
    """The lock is taken here and passes to the worker, so of fifty hooks only one pays for starting Python again."""
    lock = os.open(f"{home}/hook/worker.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        is_first = True
    except BlockingIOError:
        is_first = False
    if os.fork():
        return
    try:
        os.setsid()
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, 1)
        os.dup2(null, 2)
        _read_stdin(STDIN_WAIT_S)  # The payload is not needed, but an agent reports a failure when nobody takes it.
        if is_first:
            os.dup2(null, 0)
            # An agent may wait on a pipe of its own that it let us inherit.
            os.closerange(3, lock)
            os.closerange(lock + 1, 1024)
            os.set_inheritable(lock, True)
            os.chdir(home)
            os.nice(NICENESS)
            command = [sys.executable, "-P", "-m", "funes_assets.worker.main", str(lock)]
            os.execve(sys.executable, command, {**os.environ, "FUNES_HOME": home})
    finally:
        os._exit(0)


def _read_stdin(wait_s: float, *, is_hurried: bool = False) -> bytes:
    """Some callers leave it open and send nothing, and a slow one must not hold up its own prompt."""
    import select

    pieces, stop_at = [], time.monotonic() + REMINDER_WAIT_S - wait_s
    try:
        while not os.isatty(0) and select.select([0], [], [], wait_s)[0] and (piece := os.read(0, 1 << 20)):
            pieces.append(piece)
            if is_hurried and time.monotonic() > stop_at:
                break
    except OSError:
        pass
    return b"".join(pieces)
