"""Format 1 named some turns by their position. Those ids neither cost a new turn nor double an old one."""

import pytest

from funes_assets.ingest.run import ingest
from funes_assets.publish.commit import Commit
from recall_service.store.erasing import apply_tombstones
from recall_service.store.schema import LOCAL, block_id
from recall_service.store.tombstones import Selector, Tombstone
from tests.remote.test_forget import forget_on
from tests.support.scripted_agent import Agent

MONDAY_S, FRIDAY_S = 1_700_000_000.5, 1_700_400_000.5


@pytest.fixture
def agent(home, monkeypatch):
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")
    return Agent(home / "mine", monkeypatch)


def by_position(position, text, at_s=MONDAY_S):
    return {"id": f"s1:{position}", "texts": [text], "at": at_s}


def by_time(position, text, at_s=MONDAY_S):
    return by_position(position, text, at_s) | {"id": f"s1@{at_s:.0f}.{position}", "former_turn_id": f"s1:{position}"}


@pytest.mark.parametrize("released", [True, False])
def test_a_turn_that_reuses_a_forgotten_position_is_kept_and_the_forgotten_one_stays_out(agent, peer, released):
    desk = peer("desk")
    agent.save(by_position(1, "regretted"), by_position(2, "so was this"))
    ingest(desk.settings)
    if released:
        ids = frozenset(block_id("mine", f"s1:{position}", 0) for position in (1, 2))
        apply_tombstones(desk.memory, [Tombstone(selector=Selector(), at_ms=int(MONDAY_S + 60) * 1000, block_ids=ids)])
    else:
        forget_on(desk, "s1")
    agent.improve()

    agent.save(by_time(1, "regretted"), by_time(2, "after the restore", FRIDAY_S))
    ingest(desk.settings)

    assert desk.texts() == ["after the restore"]


@pytest.mark.parametrize("first", ["upgraded", "fresh"])
def test_a_transcript_on_two_hosts_is_stored_once_whichever_pushes_first(agent, peer, folder, first):
    upgraded, fresh, said = peer("upgraded"), peer("fresh"), ["yes", "yes", "cleaned"]
    agent.save(*(by_position(number, text) for number, text in enumerate([*said[:2], "cleaned <x>"])))
    ingest(upgraded.settings)
    agent.improve()
    agent.save(*(by_time(number, text) for number, text in enumerate(said)), by_time(3, "new", FRIDAY_S))
    ingest(fresh.settings)
    hosts = [upgraded, fresh] if first == "upgraded" else [fresh, upgraded]

    for host in hosts:
        host.bind(folder).push()
    agent.improve()
    for host in hosts * 2:
        ingest(host.settings), host.push()

    assert upgraded.texts() == fresh.texts() == folder.texts() == sorted([*said, "new"])
    assert {block.origin for host in hosts for block in host.memory.blocks()} == {LOCAL}


@pytest.mark.parametrize("returning", [("upgraded", "fresh"), ("fresh", "upgraded"), ("upgraded",), ("fresh",)])
def test_it_is_stored_once_when_both_push_at_the_same_moment(agent, peer, folder, monkeypatch, returning):
    hosts, said = {name: peer(name) for name in ("upgraded", "fresh")}, ["no", "yes", "yes"]
    agent.save(*(by_position(number, text) for number, text in enumerate(said)))
    ingest(hosts["upgraded"].settings)
    agent.improve()
    agent.save(*(by_time(number, text) for number, text in enumerate(said)))
    ingest(hosts["fresh"].settings)
    for host in hosts.values():
        host.bind(folder)
    send = Commit.send

    def send_after_the_other(commit, *arguments):
        monkeypatch.setattr(Commit, "send", send)
        hosts["fresh"].push()
        send(commit, *arguments)

    monkeypatch.setattr(Commit, "send", send_after_the_other)
    hosts["upgraded"].push()
    agent.improve()
    for name in returning * 2:
        hosts[name].push(), ingest(hosts[name].settings)
    reader = peer("reader").bind(folder, read_only=True)
    reader.pull()

    for holder in (*(hosts[name] for name in returning), folder, reader):
        assert list(filter(None, holder.texts())) == said
