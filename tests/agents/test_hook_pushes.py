"""Hooks push to the Hub at a pace that its quota of commits allows."""

import fcntl
import time

import pytest

from funes_assets.curate.forget import forget
from funes_assets.curate.preview import choose
from funes_assets.worker import pushes
from funes_assets.worker.markers import owed_push_file
from funes_assets.worker.unattended import attempt
from recall_service.errors import RemoteError
from tests.support.hub_state import commit_quota


@pytest.fixture
def desk(peer, dataset, monkeypatch):
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")
    desk = peer("desk").bind(dataset)
    (desk.settings.home / "hook").mkdir()
    yield desk
    owed_push_file(desk.settings.home).unlink(missing_ok=True)
    wait_for_trailing_push(desk)


def end_sessions(desk, *texts):
    for text in texts:
        attempt(desk.write(text, session_id=text).settings, "push", pushes.ask_for_push)


def wait_for_trailing_push(desk):
    with (desk.settings.home / "hook/push.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)


@pytest.mark.slow
def test_a_rush_of_sessions_makes_two_pushes_and_one_trailing_push(desk, hub, dataset, monkeypatch):
    end_sessions(desk, "a", "b")
    commits = len(hub.commits)
    end_sessions(desk, "c", "d", "e")
    assert (dataset.texts(), len(hub.commits)) == (["a", "b"], commits)

    pushes._records(desk.settings, "hf://datasets/acme/memory").write("pace", pushes._Pace(0, pushes.now_ms(), 1))
    for _ in range(3):
        pushes.arrange_trailing_push(desk.settings)
    deadline = time.monotonic() + 120
    while len(hub.commits) == commits and time.monotonic() < deadline:
        time.sleep(0.05)
    desk.pull()  # It waits for the push to end.

    assert (dataset.texts(), len(hub.commits)) == (["a", "b", "c", "d", "e"], commits + 1)


def test_pushes_that_had_nothing_to_send_delay_no_other(desk, dataset):
    for _ in range(3):
        pushes.ask_for_push(desk.settings)

    end_sessions(desk, "a")

    assert dataset.texts() == ["a"]


def test_an_erasure_never_waits(desk, hub, dataset):
    end_sessions(desk, "doomed", "stays")
    hub.fail(".", 400, times=1000)
    with pytest.raises(RemoteError):
        forget(desk.settings, choose(desk.settings, "doomed"))
    hub.faults.clear()
    assert pushes._wait_s(desk.settings, "hf://datasets/acme/memory")

    pushes.ask_for_push(desk.settings)

    assert dataset.texts() == ["stays"]


def test_a_used_up_quota_is_left_alone_until_its_time_and_the_push_stays_owed(desk, hub):
    hub.fail("POST .*/commit/", commit_quota("40 minutes"), times=100)

    end_sessions(desk, "a", "b", "c")

    assert hub.faults[0].times == 99
    assert 2300 < pushes.wait_s(desk.settings) <= 2400
    assert owed_push_file(desk.settings.home).exists()
