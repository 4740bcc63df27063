"""`kill -9` at seeded points. A point is the nth file that the command touches in the memory or the remote."""

import random
import signal

import pytest

POINTS = {"index": 7, "embed": 5, "push": 8, "pull": 8, "reembed": 6, "scrub": 8, "forget": 8}
QUICK = {("forget", 2)}


@pytest.mark.parametrize(
    ("command", "point"),
    [
        pytest.param(command, point, marks=() if (command, point) in QUICK else pytest.mark.slow)
        for command, points in POINTS.items()
        for point in range(points)
    ],
)
def test_a_killed_command_leaves_a_memory_that_opens_and_the_next_run_ends_the_same(world, command, point):
    changes, expected = world.undisturbed(command)
    # One point falls in each equal share of the work.
    kill_at = 1 + int(changes * (point + random.Random(f"{command}{point}").random()) / POINTS[command])

    earliest_tries = 0
    while (done := world.run_watched(command, kill_at)[0]).returncode != -signal.SIGKILL:
        earliest_tries += kill_at == 1  # On a busy machine, news of even the first change can come too late.
        assert (done.returncode, earliest_tries < 5) == (0, True), done.stderr
        kill_at = max(1, kill_at * 9 // 10)  # It finished before the signal came.
        world.reset()

    world.assert_it_opens()
    world.run(command)
    assert world.state() == expected
