"""Hooks, a nightly run, another host and readers, all at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from recall_service.store.ledger import read_outcomes
from tests.support.agent_fixtures import wait_for_worker
from tests.support.world import talk, turns

HOOKS = ("start", "turn", "turn", "end", "turn", "end")


@pytest.mark.slow
def test_all_at_once_ends_as_one_after_another_does(world):
    desk = world.desk
    for number in range(len(HOOKS)):
        talk(desk, "live", str(number))
    world.run("forget"), world.run("nightly")
    expected = world.state()
    world.reset()
    written = threading.Event()

    def agent():
        for number, event in enumerate(HOOKS):
            talk(desk, "live", str(number))
            assert desk.run("hook", "--agent", "claude", "--event", event) == ""
            desk.run("recall", "live")
        wait_for_worker(world.home)

    def reader(*args):
        while not written.is_set():
            assert turns("travel")[0] in desk.run(*args)

    with ThreadPoolExecutor(8) as crowd:
        readers = [crowd.submit(reader, *args) for args in (("export",), ("get", "travel"))]
        writers = [crowd.submit(world.run, "nightly"), crowd.submit(world.run, "forget"), crowd.submit(agent)]
        writers.append(crowd.submit(world.laptop.run, "nightly", "--upkeep"))
        try:
            for writer in writers:
                writer.result()
        finally:
            written.set()
        for one in readers:
            one.result()

    assert [outcome for outcome in read_outcomes(desk.settings).values() if outcome.error] == []
    world.run("nightly")
    assert world.state() == expected
