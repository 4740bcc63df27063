"""A team at work: the manual's commands as they are written, and everyone pushing at once."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from funes_assets.worker import pushes
from tests.ingest.test_projects import checkout
from tests.routes.test_routing import DIARY, SHOP
from tests.support.fleet import View

PAGE = Path(__file__).parents[2] / "docs" / "teams.md"
AUTHORS, HOSTS, ROUNDS = ("ann", "bob", "cleo", "dev", "eve"), 8, 3
PUSHER = """
import sys
from funes_assets.publish.push import publish
from recall_service.settings import load_settings
from recall_service.store.memory import Memory
from recall_service.store.writer import put_blocks
from recall_service.sync.binding import read_bindings
from tests.support.blocks import session

settings, shop = load_settings(), {"project": "acme/shop", "host": sys.argv[1], "author": sys.argv[2]}
print(flush=True), input()
for number in range(int(sys.argv[3])):
    name = f"{sys.argv[1]} {number}"
    put_blocks(Memory(settings.memory_dir), session(name, session_id=name, **shop))
    for binding in reversed(read_bindings(settings)):
        publish(settings, remote=binding.remote)
"""


@pytest.mark.slow
def test_the_manuals_commands_take_a_team_to_shared_recall(new_host, hub, tiny_model, monkeypatch):
    monkeypatch.setenv("FUNES_EMBEDDING_MODEL", tiny_model())
    people, said = {name: new_host(name.lower()) for name in ("Ann", "Bob")}, {}
    for name, host in people.items():
        shop, blog = (checkout(host.home / "code" / one.split("/")[1], origin=one) for one in ("acme/shop", "me/blog"))
        host.write_session(f"{name}: why do we round tax per line?", "The invoices must match.", cwd=str(shop))
        host.write_session(f"{name}'s holiday", cwd=str(blog))

    for who, commands in re.findall(r"```sh\n# (\w+)\n(.*?)```", page := PAGE.read_text(), re.DOTALL):
        for command in commands.splitlines():
            program, *words = shlex.split(command)
            said[who, words[0]] = people[who].run(*words, stdin="y\n" * 3)
            assert program == "funes"

    team, own = (View(name, lambda name=name: hub.repos[name].files) for name in ("acme/team-memory", "ann/memory"))
    assert len(re.findall("```sh", page)) == len(re.findall(r"```sh\n# \w+\n", page))
    assert ({row["author"] for row in team.rows()}, len(team.rows()), team.holds("holiday")) == (
        {"ann", "bob"},
        4,
        False,
    )
    assert own.texts() == ["Ann's holiday"]
    assert re.search(r"\bann via acme/team-memory", said["Bob", "recall"])
    assert "Bob: why" in said["Ann", "sessions"] and "holiday" not in said["Ann", "sessions"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["folder", "dataset"])
def test_five_authors_on_eight_hosts_push_at_once_and_lose_and_double_nothing(request, kind, peer, new_folder):
    team, own = request.getfixturevalue(kind), {author: new_folder(author) for author in AUTHORS}
    hosts = {f"host-{number}": AUTHORS[number % len(AUTHORS)] for number in range(HOSTS)}
    peers = [peer(name, FUNES_AUTHOR=author, FUNES_GATE_SCANNERS="builtin") for name, author in hosts.items()]
    for one, (name, author) in zip(peers, hosts.items(), strict=True):
        one.write(f"{name} private", session_id=f"{name}-private", author=author, **DIARY)
        one.write(f"{author} on each of their hosts", session_id=f"{author}-synced", author=author, **SHOP)
        one.embed().bind(own[author]).bind(team, patterns=["acme/*"])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    pushers = [
        subprocess.Popen(
            [sys.executable, "-c", PUSHER, *who, str(ROUNDS)], env=one.host.env, cwd=PAGE.parents[1], **pipes
        )
        for one, who in zip(peers, hosts.items(), strict=True)
    ]

    for pusher in pushers:  # All are ready before any starts.
        pusher.stdout.readline()
    for pusher in pushers:
        pusher.stdin.write("\n"), pusher.stdin.close()
    assert [pusher.wait() for pusher in pushers] == [0] * HOSTS

    shared = [f"{name} {number}" for name in hosts for number in range(ROUNDS)]
    shared += [f"{author} on each of their hosts" for author in AUTHORS]
    assert team.texts() == sorted(shared)
    assert len(team.segments("hosts/")) == HOSTS
    for one, author in zip(peers, hosts.values(), strict=True):
        private = [f"{name} private" for name in hosts if hosts[name] == author]
        one.pull(team), one.pull(own[author])
        assert (own[author].texts(), one.texts()) == (private, sorted([*shared, *private]))


@pytest.mark.usefixtures("no_indexes_or_scanners")
def test_a_remote_that_must_wait_for_its_quota_holds_up_no_other(peer, dataset, own):
    desk = peer("desk").bind(dataset, patterns=["acme/*"]).bind(own)
    (desk.settings.home / "hook").mkdir()

    for name in "abc":
        desk.write(name, session_id=name, **SHOP).write(name, session_id=f"my-{name}", **DIARY)
        pushes.ask_for_push(desk.settings)

    assert (dataset.texts(), own.texts(), pushes.wait_s(desk.settings) > 500) == (["a", "b"], ["a", "b", "c"], True)
