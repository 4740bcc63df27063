"""The resident service's life: there is never a second one, and none is left behind."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import recall_service
from pipelines.cli.resident import client
from recall_service import sockets
from recall_service.reports.service import service_state, stop_service
from tests.support.resident import delete_home, eventually, services, started
from tests.support.users import NOBODY

RACE = """
import os, sys
from pipelines.cli.resident.client import ask
waiting, go = os.pipe()
for _ in range(50):
    if not os.fork():
        os.close(go)
        os.read(waiting, 1)
        ask(sys.argv[1], "ping", None)
        os._exit(0)
os.close(go)
for _ in range(50):
    os.wait()
"""


@pytest.fixture
def funes_home(settings):
    return settings.create_home()


def begun(home):
    """The service as soon as it takes requests, without waiting for its libraries."""
    client.start(str(home))
    assert eventually(lambda: service_state(home).state == "running")
    [service] = services(home)
    return service


def test_fifty_racing_hooks_start_one_service_in_a_deep_home_and_again_after_it_is_killed(tmp_path):
    home = tmp_path / ("deep é " * 20) / ("er" * 50)
    home.mkdir(parents=True)
    for _ in range(2):
        subprocess.run([sys.executable, "-c", RACE, home], check=True)
        [service] = services(home)
        assert eventually(lambda: service_state(home).pid == service.pid)  # noqa: B023
        service.kill()
        assert eventually(lambda: service_state(home).state == "stopped")
        assert (home / "service/socket").is_socket()


def test_the_service_leaves_with_its_home_and_does_not_bring_it_back(funes_home):
    begun(funes_home)
    delete_home(funes_home)

    assert eventually(lambda: not services(funes_home))
    assert client.ask(str(funes_home), "ping", None) is None
    assert (funes_home.exists(), services(funes_home)) == (False, [])


def test_a_home_that_is_made_anew_gets_a_new_service(funes_home):
    old = begun(funes_home)
    delete_home(funes_home)
    funes_home.mkdir()
    client.start(str(funes_home))

    assert eventually(lambda: old not in services(funes_home))
    assert eventually(lambda: service_state(funes_home).state == "running")
    assert len(services(funes_home)) == 1


def test_it_stays_while_an_agent_is_open_and_leaves_when_idle(funes_home, open_agent):
    (funes_home / "config.toml").write_text("[service]\nidle_s = 1\n")
    agent = open_agent()
    agent.read()
    time.sleep(4.5)
    assert len(services(funes_home)) == 1

    agent.close()

    assert eventually(lambda: not services(funes_home))
    assert not (funes_home / "service/socket").exists()


@pytest.mark.parametrize("changed", ["recall_service/sockets.py", "recall_service/errors.py"])
def test_it_makes_way_for_an_upgrade(changed, funes_home, tmp_path):
    install = tmp_path / "install"
    for package in ("recall_service", "pipelines"):
        shutil.copytree(Path(recall_service.__file__).parents[1] / package, install / package)
    start = f"from pipelines.cli.resident.client import start; start({str(funes_home)!r})"
    subprocess.run([sys.executable, "-P", "-c", start], env=os.environ | {"PYTHONPATH": str(install)}, check=True)
    assert eventually(lambda: service_state(funes_home).state == "running")
    with pytest.raises(client.Declined):  # The install that the tests run from is the earlier one.
        client.request(str(funes_home), "ping", None, silence_s=30)

    (install / changed).touch()

    assert eventually(lambda: not services(funes_home))


def test_a_later_install_elsewhere_replaces_it(funes_home, monkeypatch):
    begun(funes_home)
    monkeypatch.setattr(sockets, "this_install", lambda: (time.time_ns(), "/elsewhere", "/elsewhere/sockets.py"))

    assert client.ask(str(funes_home), "ping", None) is None
    assert eventually(lambda: not services(funes_home))


@pytest.mark.slow
def test_clients_do_without_a_stuck_service_which_is_reported_and_can_be_stopped(funes_home, host, open_agent):
    agent = open_agent()
    agent.read()
    [service] = services(funes_home)
    service.send_signal(signal.SIGSTOP)

    began = time.monotonic()
    assert client.ask(str(funes_home), "ping", None) is None
    assert time.monotonic() - began < client.SILENCE_S
    with ThreadPoolExecutor() as beside:
        state = beside.submit(service_state, funes_home)
        listed = beside.submit(host.json, "sessions")
        assert "funes index" in agent.call("sessions")
    assert listed.result()["sessions"] == []
    assert "funes service stop" in state.result().problem
    assert services(funes_home) == [service]

    assert host.json("service", "stop") == {"stopped": True}
    assert (services(funes_home), stop_service(funes_home)) == ([], False)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_cannot_connect_even_to_a_home_that_is_open(funes_home):
    begun(funes_home)
    funes_home.chmod(0o755)
    (funes_home / "readable").write_text("the home itself")
    code = f"""
import os, socket
os.setuid({NOBODY})
print(open("readable").read())
socket.socket(socket.AF_UNIX).connect("service/socket")
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=funes_home, capture_output=True, text=True)

    assert done.stdout == "the home itself\n"
    assert "PermissionError" in done.stderr


def test_a_client_neither_uses_nor_starts_a_service_in_a_folder_that_others_can_enter(funes_home):
    started(funes_home)
    assert client.ask(str(funes_home), "ping", None, time.monotonic() + 30)
    (funes_home / "service").chmod(0o777)

    assert client.ask(str(funes_home), "ping", None, time.monotonic() + 30) is None
    assert "not yours alone" in service_state(funes_home).problem
    assert stop_service(funes_home)
    assert (client.ask(str(funes_home), "ping", None), services(funes_home)) == (None, [])
