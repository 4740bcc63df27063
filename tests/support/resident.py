"""An agent's end of `funes mcp`, and the resident service's processes as the system lists them."""

import json
import subprocess
import time
from contextlib import suppress

import psutil

from pipelines.cli.resident import client
from recall_service.store.calls import read_counts

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


class Agent:
    def __init__(self, command, env, cwd):
        self.process = subprocess.Popen(command, env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._id = 0
        self.send("initialize", HELLO)

    def send(self, method, params):
        self._id += 1
        numbered = {} if method.startswith("notifications/") else {"id": self._id}
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | numbered).encode())
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        return self._id

    def read(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, method, params):
        number = self.send(method, params)
        while (reply := self.read())["id"] != number:
            pass
        return reply

    def call(self, tool, **arguments):
        return self.ask("tools/call", {"name": tool, "arguments": arguments})["result"]["content"][0]["text"]

    @property
    def is_thin(self):
        return psutil.Process(self.process.pid).memory_info().rss < 30e6

    def close(self):
        self.process.communicate(timeout=30)


def services(home):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline()[3:5] == ["pipelines.cli.resident.main", str(home)]:
                found.append(process)
    return found


def started(home):
    """The service, once it is warm."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    client.start(str(home))
    return psutil.Process(client.request(str(home), "ping", None, silence_s=60))


def delete_home(home):
    """The service may remove its socket meanwhile, which `rm -rf` allows and `shutil.rmtree` does not."""
    subprocess.run(["/bin/rm", "-rf", "--", home], check=True)


def calls_by_agent(settings):
    return {agent: sum(days.values()) for agent, days in read_counts(settings).items()}


def eventually(holds, within_s=20):
    end = time.monotonic() + within_s
    while not holds() and time.monotonic() < end:
        time.sleep(0.05)
    return holds()
