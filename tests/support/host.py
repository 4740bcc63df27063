"""One machine: a home folder, and the installed command run inside it."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

from recall_service.settings import load_settings

FUNES = Path(sys.executable).with_name("funes")
# Importing the product sets these. The test process keeps them, and a command has to set them for itself.
TELEMETRY_SWITCHES = ("ORT_DISABLE_TELEMETRY", "DAGSTER_DISABLE_TELEMETRY")


class Host:
    def __init__(self, home, name, **variables):
        home.mkdir(parents=True, exist_ok=True)
        self.home = home
        self.variables = {"HOME": str(home), "FUNES_HOME": str(home / "funes-home"), "FUNES_HOST": name, **variables}

    @property
    def env(self):
        return {name: value for name, value in os.environ.items() if name not in TELEMETRY_SWITCHES} | self.variables

    @property
    def settings(self):
        """For calling the library as this host, which is much quicker than starting the command."""
        return load_settings(self.env)

    def attempt(self, *args, stdin=""):
        command = [FUNES, *map(str, args)]
        done = subprocess.run(command, env=self.env, cwd=self.home, input=stdin.encode(), capture_output=True)
        return subprocess.CompletedProcess(command, done.returncode, done.stdout.decode(), done.stderr.decode())

    def run(self, *args, stdin=""):
        done = self.attempt(*args, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *args):
        return json.loads(self.run(*args, "--json"))

    def start(self, *args, **options):
        return subprocess.Popen([FUNES, *map(str, args)], env=self.env, cwd=self.home, **options)

    def exported(self):
        return [json.loads(line) for line in self.run("export").split("\n") if line]

    def write_session(self, *texts, session=None, cwd="/srv/shop", ts="2026-10-19T09:00:00.000Z"):
        """Add turns to a Claude Code transcript, a prompt and a reply by turns, and return the session's id."""
        session = session or str(uuid.uuid4())
        path = self.transcript(session)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as transcript:
            for number, text in enumerate(texts):
                role = ("user", "assistant")[number % 2]
                turn_id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{session}{transcript.tell()}"))
                envelope = {"type": role, "uuid": turn_id, "sessionId": session, "timestamp": ts, "cwd": cwd}
                message = {"role": role, "content": [{"type": "text", "text": text}]}
                transcript.write(json.dumps(envelope | {"message": message}) + "\n")
        return session

    def transcript(self, session):
        return self.home / ".claude/projects/-srv-shop" / f"{session}.jsonl"
