"""A home on a disk that is full or read-only. Each is a real mount, in a namespace that only the command sees."""

import random
import subprocess

import pytest

from tests.conftest import OUTER_PATH
from tests.support.host import FUNES
from tests.support.world import files_under, one_message

# The script's $0 is the folder, and the rest is the command.
READ_ONLY = 'mount --bind -o ro "$0" "$0" && PATH=$BARE_PATH exec "$@"'
NEARLY_FULL = """
set -e
mv "$0" "$0.before" && mkdir "$0" && mount -t tmpfs -o mode=700 disk "$0" && cp -a "$0.before/." "$0"
mount -o "remount,size=$(($(du -sk "$0" | cut -f1) + SPARE_KB))k" "$0"
PATH=$BARE_PATH "$@" && status=0 || status=$?
cp -a "$0" "$0.after" && umount "$0" && rm -r "$0" "$0.before" && mv "$0.after" "$0"
exit $status
"""
WRITES = ("index", "embed", "push", "pull", "reembed", "scrub", "forget", "nightly")
READS = [
    ("recall", "travel"),
    ("get", "travel"),
    ("sessions",),
    ("sketch", "travel"),
    ("scan", "travel"),
    ("journal", "--since", "2026-10-19", "--until", "2026-10-20"),
    ("export",),
]


@pytest.fixture
def mounted(world, find_program, tmp_path):
    """Run a command of the desk's after a script that mounts something."""
    private = [find_program("unshare"), "--map-root-user", "--mount", "sh", "-c"]

    def run(script, folder, *args, **variables):
        env = world.desk.env | {"PATH": OUTER_PATH, "BARE_PATH": world.desk.env["PATH"], **variables}
        return subprocess.run([*private, script, folder, FUNES, *args], env=env, capture_output=True, text=True)

    if not private[0] or run('mount -t tmpfs disk "$0"', tmp_path).returncode:
        pytest.skip("This system gives no private mount namespace.")
    return run


def slow_but(quick, *cases):
    return [pytest.param(*case, marks=() if case == quick else pytest.mark.slow) for case in cases]


@pytest.mark.parametrize(
    ("command", "folder", "spare_kb"),
    slow_but(
        ("pull", "", 0),
        *(("pull", "", 0), ("index", "", 0), ("push", "", 76), ("nightly", "", 400)),
        # Dagster writes first and would always meet the limit, so these give the tables a disk of their own.
        *((name, "memory", 4 * random.Random(name).randint(1, 8)) for name in WRITES),
    ),
)
def test_a_full_disk_is_named_and_the_next_run_ends_the_same(world, mounted, command, folder, spare_kb):
    _, expected = world.undisturbed(command)

    done = mounted(NEARLY_FULL, world.home / folder, *world.commands[command], SPARE_KB=str(spare_kb))

    assert "space" in one_message(done)
    world.assert_it_opens()
    world.run(command)
    assert world.state() == expected


@pytest.mark.slow
@pytest.mark.parametrize("command", ["push", "forget"])
def test_a_full_remote_is_named_and_the_next_run_ends_the_same(world, mounted, command):
    _, expected = world.undisturbed(command)

    done = mounted(NEARLY_FULL, world.remote.name, *world.commands[command], SPARE_KB="4")

    assert "space" in one_message(done)
    world.run(command)
    assert world.state() == expected


@pytest.mark.parametrize("command", slow_but(("forget",), *zip(WRITES)))
def test_a_write_to_a_read_only_home_says_so_and_leaves_the_remote_alone(world, mounted, command):
    before = files_under(world.root)

    message = one_message(mounted(READ_ONLY, world.home, *world.commands[command]))

    assert str(world.home) in message
    assert files_under(world.root) == before


@pytest.mark.parametrize("args", slow_but((READS[0],), *zip(READS)), ids=lambda args: args[0])
def test_reading_works_in_a_read_only_home_even_when_a_refresh_is_due(world, mounted, args):
    done = mounted(READ_ONLY, world.home, *args, FUNES_RECALL_REFRESH_AFTER_S="0")

    assert (done.returncode, done.stderr, "travel " in done.stdout) == (0, "", True)


@pytest.mark.slow
def test_recall_works_on_a_full_disk(world, mounted):
    done = mounted(NEARLY_FULL, world.home, "recall", "travel", SPARE_KB="0")

    assert (done.returncode, done.stderr, "travel " in done.stdout) == (0, "", True)


@pytest.mark.slow
@pytest.mark.parametrize("args", [("status",), ("usage",), ("history",), ("note", "list"), ("hook",)], ids=str)
def test_reports_and_the_hook_work_in_a_read_only_home(world, mounted, args):
    done = mounted(READ_ONLY, world.home, *args)

    assert (done.returncode, done.stderr) == (0, "")
