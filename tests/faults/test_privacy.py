"""Where a whole day's work connects to, and where its text and secrets are written."""

import re
import socket
import sqlite3
import subprocess
import time
import urllib.request
import zlib
from contextlib import closing, contextmanager, suppress

import psutil
import pytest

from recall_service.models.embedder import load_embedder
from recall_service.models.reranker import load_reranker
from recall_service.models.resolve import resolve_identity
from tests.support.agent_fixtures import wait_for_worker
from tests.support.host import FUNES
from tests.support.plant import planted
from tests.support.scanner_fixtures import trufflehog_only

WORD, QUERY = "quokkawood", "wombatquery"
REDACTED = next(case["secret"] for case in planted(5) if case["kind"] == "github_classic")
WITHHELD, SENTENCE = trufflehog_only()
CALLS = "connect,bind,sendto,sendmsg,sendmmsg,write,writev,pwrite64,pwritev"


def write_history(host):
    session = host.write_session(f"Why {WORD}?", f"{WORD} needs {REDACTED}", SENTENCE)
    with host.transcript(session).open("a") as transcript:  # A parser's error would quote these.
        transcript.write(f'{{"type": "user", "message": {WORD} {REDACTED}\n{{"type": "user", "message": "{WORD}"}}\n')
    return session


def readable(file):
    """A file's bytes, and for a database every value in it too, decompressed."""
    parts = [file.read_bytes()]
    if parts[0].startswith(b"SQLite format"):
        with closing(sqlite3.connect(file)) as database:
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            for value in (
                value for (name,) in tables for row in database.execute(f'SELECT * FROM "{name}"') for value in row
            ):
                parts.append(str(value).encode())
                with suppress(zlib.error, TypeError):
                    parts.append(zlib.decompress(value))
    return b"\n".join(parts).decode(errors="replace")


@pytest.mark.slow
def test_no_text_or_secret_is_left_outside_the_tables_even_by_runs_that_fail(host, tmp_path, tiny_model, scanner):
    (temporary := tmp_path / "tmp").mkdir()
    host.variables |= {"TMPDIR": str(temporary), "FUNES_EMBEDDING_MODEL": tiny_model()}
    write_history(host)
    host.run("bind", tmp_path / "remote", "--yes")
    scanner.break_with("garbled")
    runs = [host.attempt("nightly")]
    scanner.mend()
    runs += [host.attempt("nightly", "--upkeep"), host.attempt("status")]

    assert [done.returncode for done in runs] == [1, 0, 0]
    assert WORD in host.run("recall", f"{WORD} {QUERY}")
    files = [file for file in host.settings.home.rglob("*") if file.is_file() and "chunks.lance" not in file.parts]
    texts = {file.name: readable(file) for file in files} | {"output": str([(one.stdout, one.stderr) for one in runs])}
    assert "published_memory" in texts["runs.db"]
    assert [(name, word) for name in texts for word in (WORD, QUERY, REDACTED, WITHHELD) if word in texts[name]] == []
    assert list(temporary.iterdir()) == []


@pytest.fixture
def traced(host, tmp_path, find_program):
    """Start a command under strace. The calls of all its processes end up in `calls.txt`."""
    strace = find_program("strace")
    if not strace or subprocess.run([strace, "-qo/dev/null", "env"], capture_output=True).returncode:
        pytest.skip("strace is missing, or may not trace here.")
    options = ["-Afqy", "--seccomp-bpf", "-s100000", f"-etrace={CALLS}", "-esignal=none", "-o", tmp_path / "calls.txt"]

    @contextmanager
    def start(*args):
        command = [strace, *options, FUNES, *map(str, args)]
        with subprocess.Popen(command, env=host.env, cwd=host.home, stdout=subprocess.DEVNULL) as tracer:
            try:
                yield
            finally:
                if args[0] in ("ui", "serve"):
                    psutil.Process(tracer.pid).children()[0].terminate()
        assert tracer.returncode == 0 or args[0] == "serve", args

    return start


def fetch_once_up(url):
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        with suppress(OSError), urllib.request.urlopen(url) as reply:
            return reply.read().decode()
        time.sleep(0.5)
    pytest.fail(f"{url} never answered")


@pytest.mark.slow
def test_a_full_run_talks_only_to_the_hub_and_writes_text_only_in_the_memory(
    host, hub, traced, tmp_path, find_program, scanner
):
    load_embedder(host.settings, resolve_identity(host.settings)), load_reranker(host.settings)  # Now they are cached.
    host.variables["FUNES_TRUFFLEHOG"] = find_program("trufflehog") or str(scanner.path)
    session = write_history(host)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    commands = [("index",), ("bind", "acme/memory", "--yes"), ("push",), ("pull",), ("recall", QUERY, "--rerank")]
    for command in [*commands, ("hook", "--event", "end"), ("nightly", "--upkeep"), ("scrub",), ("history",)]:
        with traced(*command):
            host.write_session(f"More on {WORD}.", session=session)
    wait_for_worker(host.settings.home)
    with traced("serve", "--port", port):
        assert WORD in fetch_once_up(f"http://127.0.0.1:{port}/api/recall?q={WORD}")
    with traced("ui", "--port", port):
        assert "chunks" in fetch_once_up(f"http://127.0.0.1:{port}/graphql?query={{assetNodes{{assetKey{{path}}}}}}")

    calls = (tmp_path / "calls.txt").read_text(errors="replace")
    address = r'^\d+ +(\w+)\(.*?\{sa_family=AF_INET6?, sin6?_port=htons\((\d+)\),[^"]*"([^"]+)"'
    places = {(call, ip, int(number)) for call, number, ip in re.findall(address, calls, re.MULTILINE)}
    # Port 0 is a library finding out whether the system has IPv6.
    assert places - {("bind", "::1", 0)} == {("connect", "127.0.0.1", hub.server_port), ("bind", "127.0.0.1", port)}
    assert REDACTED not in calls
    assert "DeveloperTools/.onnxruntime" not in calls  # Where its telemetry waits to be sent.
    written = re.findall(rf"^\d+ +p?write\w*\(\d+<(/[^>]+)>.*(?:{WORD}|{QUERY}|{WITHHELD})", calls, re.MULTILINE)
    home = host.settings.home
    allowed = (f"{home}/memory/", f"{home}/gate-staging", "/dev/null")
    assert written
    assert {path for path in written if not path.startswith(allowed)} == set()
