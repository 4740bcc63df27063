"""The Hub fails under the installed command. tests/remote has each fault at each request, through the library."""

import pytest

from tests.support.world import one_message

COMMIT, DOWNLOAD = "POST .*/commit", "GET .*/resolve/.*parquet"


@pytest.fixture
def desk(peer, hub, dataset):
    """Bound, with a session to push and another to pull."""
    desk = peer("desk", FUNES_GATE_SCANNERS="builtin").bind(dataset).write("ours").embed()
    laptop = peer("laptop", FUNES_GATE_SCANNERS="builtin").bind(dataset).write("theirs", session_id="s2").embed()
    laptop.push()
    return desk


def assert_all_is_shared_once(desk, dataset):
    assert desk.texts() == dataset.texts() == ["ours", "theirs"]
    assert (len(dataset.rows("vectors/")), desk.pending()) == (2, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "request_", "fault", "words"),
    [
        ("pull", "", 401, "token"),
        ("push", COMMIT, 403, "write token"),
        ("push", COMMIT, 412, "again"),
        ("push", COMMIT, 429, "limiting"),
        ("pull", DOWNLOAD, 503, "503"),
        ("pull", DOWNLOAD, "stall", "Cannot reach"),
        ("pull", DOWNLOAD, "drop", "Cannot reach"),
    ],
)
def test_a_lasting_fault_gets_one_message_and_the_next_push_finishes(
    desk, hub, dataset, command, request_, fault, words
):
    hub.fail(request_, fault, times=1000)
    desk.host.variables["FUNES_HUB_TIMEOUT_S"] = "1" if fault == "stall" else "60"

    done = desk.host.attempt(command)

    assert words in one_message(done)
    assert hub.write_token not in done.stderr
    assert words in desk.host.run("status")
    hub.faults.clear()
    del desk.host.variables["FUNES_HUB_TIMEOUT_S"]
    desk.push()
    assert_all_is_shared_once(desk, dataset)


@pytest.mark.slow
def test_a_connection_that_drops_after_each_commit_doubles_nothing(desk, hub, dataset):
    hub.fail(COMMIT, "drop", times=2)

    desk.host.run("push")

    assert hub.faults[0].times < 2
    assert_all_is_shared_once(desk, dataset)
