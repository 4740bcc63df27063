import base64
import os
import socket
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from signal import SIGKILL

import psutil
import pytest

from funes_assets.health.counts import count_vectors
from pipelines.instance import open_instance
from recall_service.store.memory import Memory
from recall_service.store.writer import put_blocks
from tests.support.blocks import block
from tests.support.runs import latest_metadata, runs, texts
from tests.support.users import as_another_user, status_of

CHECKOUT = Path(__file__).parents[2]


def wait_for(condition, what, patience_s=240):
    deadline = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)


def ask(url, query):
    request = urllib.request.Request(f"{url}/graphql?query={urllib.parse.quote(query)}")
    with suppress(OSError):
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read().decode()
    return ""


@contextmanager
def serving(start):
    """Start a UI on a free port, and on leaving require that SIGTERM alone stops every one of its processes."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Each of its processes inherits the pipe, so its end shows that all are gone.
    process = start(str(port), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True)
    with ThreadPoolExecutor(1) as reader:
        output = reader.submit(process.communicate)
        try:
            url = f"http://127.0.0.1:{port}"
            wait_for(lambda: output.done() or "published_memory" in ask(url, "{assetNodes{assetKey{path}}}"), "the UI")
            assert not output.done(), output.result()
            yield url, process
            process.terminate()
            printed = output.result(timeout=120)[0]
            assert b"Traceback" not in printed and b"DEBUG" not in printed and process.returncode == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, SIGKILL)


@pytest.mark.slow
def test_a_port_in_use_gets_one_message(host):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = host.attempt("ui", "--port", taken.getsockname()[1])

    assert done.returncode == 1 and "--port" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_backfill_launched_in_the_browser_fills_the_vectors(host, page):
    host.write_session("one")
    put_blocks(Memory(host.settings.memory_dir), [block("two", agent="pi")])
    run_id = host.json("index", "--no-embed")["run_id"]

    with serving(lambda port, **options: host.start("ui", "--port", port, **options)) as (url, _):
        page.set_default_timeout(120_000)
        page.goto(f"{url}/runs/{run_id}")
        page.get_by_text("RUN_SUCCESS").wait_for()
        page.goto(f"{url}/assets/vectors")
        page.get_by_role("button", name="Materialize").first.click()
        page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name="Launch backfill").click()
        wait_for(lambda: ("__ASSET_JOB", "SUCCESS") in runs(host.settings), "the backfill")
        assert count_vectors(host.settings) == 2
        with open_instance(host.settings) as instance:
            assert len(instance.get_backfills()) == 1

        wait_for(lambda: latest_metadata(host.settings, "search_indexes")["vectors"] == 2, "the indexes to follow")
        host.write_session("seen by the sensor")
        wait_for(lambda: "seen by the sensor" in texts(host.settings), "the sensor's run")
        wait_for(lambda: {status for _, status in runs(host.settings)} == {"SUCCESS"}, "its end")


@pytest.mark.slow
def test_other_users_need_the_token_and_there_is_no_other_way_in(host):
    with serving(lambda port, **options: host.start("ui", "--port", port, **options)) as (url, process):
        family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
        listening = [one for member in family for one in member.net_connections("inet") if one.status == "LISTEN"]
        sockets = [Path(one.laddr) for member in family for one in member.net_connections("unix") if one.laddr]
        assert [f"http://{one.laddr.ip}:{one.laddr.port}" for one in listening] == [url]
        assert sockets and all(path.parent.stat().st_mode & 0o077 == 0 for path in sockets)

        login = base64.b64encode(b"anyone:" + (host.settings.home / "ui.token").read_bytes()).decode()
        upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        upgrade |= {"Sec-WebSocket-Key": base64.b64encode(bytes(16)).decode(), "Sec-WebSocket-Protocol": "graphql-ws"}
        assert status_of(url, "/graphql", upgrade) == 101
        assert status_of(url, "/graphql", upgrade | {"Origin": "http://other.example"}) == 403
        assert status_of(url, "/graphql", upgrade, as_another_user) == 403
        assert status_of(url, "/server_info", {}, as_another_user) == 401
        assert status_of(url, "/server_info", {"Authorization": f"Basic {login}"}, as_another_user) == 200


@pytest.mark.slow
def test_stopping_the_ui_stops_its_run(host):
    host.write_session(*(f"passage {number} " + "of some length " * 40 for number in range(20_000)))

    with serving(lambda port, **options: host.start("ui", "--port", port, **options)):
        wait_for(lambda: latest_metadata(host.settings, "derived_tables"), "the embedding")

    assert runs(host.settings) == [("index", "FAILURE")]


@pytest.mark.slow
def test_plain_dagster_dev_works_in_the_checkout_with_our_privacy_settings(host):
    def start(port, **options):
        command = [sys.executable, "-m", "dagster", "dev", "--port", port]
        return subprocess.Popen(command, cwd=CHECKOUT, env=host.env | {"DAGSTER_DISABLE_TELEMETRY": "1"}, **options)

    with serving(start) as (url, _):
        assert r"telemetry:\n  enabled: false" in ask(url, "{instance{info}}")
