"""Stand-ins for the agents' CLIs, and waiting for the hook's worker."""

import fcntl
import json
import os
import sys

import pytest

_PROGRAM = """#!{python}
import json, os, sys
run = dict(args=sys.argv[1:], prompt=sys.stdin.read(), folder=os.listdir(), variables=dict(os.environ))
with open({log!r}, "a") as log:
    log.write(json.dumps(run) + "\\n")
{then}
"""


@pytest.fixture
def stand_in_agent(tmp_path, monkeypatch):
    """Put a program of this name on the PATH, and return a function that lists its runs."""
    folder = tmp_path / "agent-programs"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def install(name, then="print('It was too slow [1].')"):
        log = folder / f"{name}.log"
        log.touch()
        (folder / name).write_text(_PROGRAM.format(python=sys.executable, log=str(log), then=then))
        (folder / name).chmod(0o755)
        return lambda: [json.loads(line) for line in log.read_text().splitlines()]

    return install


def wait_for_worker(funes_home):
    """A hook returns with the lock already taken, and the worker keeps it to its end."""
    with (funes_home / "hook/worker.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    assert not list(funes_home.glob("hook/*.marker"))
