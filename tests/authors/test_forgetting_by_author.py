"""`forget` takes one's own blocks, can take back without losing, and tells each remote only what concerns it."""

import json
from pathlib import Path

import pytest

from funes_assets.curate.forget import forget
from funes_assets.curate.preview import choose, preview
from recall_service.errors import RemoteError
from recall_service.store.writer import put_blocks
from recall_service.sync.claims import REROUTED
from recall_service.sync.consent import agree
from recall_service.sync.outgoing import TAKEN_BACK
from recall_service.sync.pull import pull_all
from recall_service.sync.sharing import sharing_status
from recall_service.sync.unbind import unbind
from tests.support.blocks import block
from tests.support.fleet import View
from tests.support.world import files_under

LONG_AGO_MS = 1_600_000_000_000


@pytest.fixture(autouse=True)
def quick_gate(monkeypatch):
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")


@pytest.fixture
def team(peer, folder):
    ann, bob = (peer(name, FUNES_AUTHOR=name).write(f"{name}word", session_id=name) for name in ("ann", "bob"))
    ann.embed().bind(folder).push(), bob.bind(folder).push(), ann.pull()
    return ann, bob


@pytest.fixture
def work(tmp_path):
    return View(str(tmp_path / "work"), lambda: files_under(tmp_path / "work"))


def forget_on(host, session=None, project=None, **options):
    selector = choose(host.settings, session, project)
    return forget(host.settings, selector, preview(host.settings, selector, **options), remote=options.get("remote"))


def test_history_from_before_one_had_a_name_is_signed_as_it_leaves(team, folder):
    assert {(row["text"], row["author"]) for row in folder.rows()} == {("annword", "ann"), ("bobword", "bob")}
    assert team[0].pending() == 1  # Only bob's.


def test_the_command_takes_ones_own_and_counts_the_rest_until_told_everyone(team, folder):
    ann, bob = team

    done = ann.host.attempt("forget", "--project", "shop", "--yes", "--json")

    assert "1 by bob" in done.stderr and "--everyone" in done.stderr
    assert [json.loads(done.stdout)[name] for name in ("blocks", "others")] == [1, 1]
    assert folder.texts() == ann.texts() == ["bobword"]
    assert forget_on(ann, project="shop", everyone=True).blocks == 1
    assert not (bob.pull() and bob.texts())


@pytest.mark.parametrize("everyone", [False, True])
def test_in_a_session_that_two_authors_share_each_forgets_their_own_turns(team, folder, everyone):
    ann, bob = team

    def say(host, text, seq):
        name = host.settings.author
        put_blocks(host.memory, [block(text, seq, "both", author=name, host=name, ts_ms=LONG_AGO_MS + seq)])

    say(bob, "pushed", 0), bob.push(), say(ann, "ann's", 2), ann.push(), bob.pull(), say(bob, "unpushed", 1)

    forget_on(ann, "both", everyone=everyone)
    bob.push()

    assert folder.texts() == bob.texts() == ["annword", "bobword", *["pushed", "unpushed"] * (not everyone)]


def test_what_is_taken_back_leaves_the_remote_and_others_and_never_returns(team, folder):
    ann, bob = team
    bob.pull()

    assert ann.host.json("forget", "ann", "--remote-only", "--yes")["blocks"] == 1
    put_blocks(ann.memory, [block("and later", 1, "ann", author="ann")])
    ann.write("its subagent", session_id="child", parent_session_id="ann").write("new work", session_id="new").push()
    assert sharing_status(ann.settings).stays == {TAKEN_BACK: {"shop": 3}}
    unbind(ann.settings), ann.bind(folder).push(), bob.pull()

    assert ann.texts() == ["and later", "annword", "bobword", "its subagent", "new work"]
    assert folder.texts() == bob.texts() == ["bobword", "new work"]
    assert not (folder.holds("annword") or bob.holds("annword") or folder.rows("vectors/"))


def test_whoever_wrote_it_keeps_it_when_another_takes_it_back(team, peer, folder):
    ann, bob = team
    (reader := peer("reader").bind(folder, read_only=True)).pull()

    forget_on(ann, "bob", everyone=True, remote_only=True)
    bob.push(), ann.push(), reader.pull()

    assert ann.texts() == bob.texts() == ["annword", "bobword"]
    assert folder.texts() == reader.texts() == ["annword"]
    forget_on(bob, "bob"), ann.pull()
    assert ann.texts() == bob.texts() == ["annword"]


@pytest.fixture
def desk(peer, folder, work):
    desk = peer("desk").write("at work", session_id="job", project="acme/api", repository="acme/api")
    desk.write("at home", session_id="hobby", project="me/diary", repository="me/diary")
    desk.bind(folder).bind(work, patterns=["acme/*"])
    desk.push(folder), desk.push(work)
    return desk


def test_a_remote_hears_nothing_of_what_was_not_routed_to_it(desk, folder, work):
    before, hobby = work.files(), folder.rows()[0]["block_id"]
    assert forget_on(desk, project="me/diary", remote=work.name).blocks == 0

    assert forget_on(desk, project="me/diary").remotes == [folder.name]
    assert work.files() == before
    forget(desk.settings, choose(desk.settings, since="2000-01-01"))

    assert folder.texts() == work.texts() == desk.texts() == []
    assert not any(map(work.holds, ("diary", "hobby", hobby))) and not any(map(folder.holds, ("acme", "job")))


def test_one_remotes_failure_stops_no_other_and_the_next_push_finishes(desk, folder, work, tmp_path):
    Path(folder.name).rename(tmp_path / "away")

    with pytest.raises(RemoteError, match=f"and {work.name}, but not yet"):
        forget(desk.settings, choose(desk.settings, since="2000-01-01"))

    assert work.texts() == desk.texts() == []
    (tmp_path / "away").rename(folder.name)
    desk.push(folder)
    assert folder.texts() == []


def test_what_went_to_the_wrong_remote_is_taken_back_from_there_alone(peer, folder, work):
    desk = peer("desk").write("at work", project="acme/api", repository="acme/api").bind(folder)
    desk.push()
    desk.bind(work, patterns=["acme/*"])

    assert forget_on(desk, project="acme/api", remote_only=True).remotes == [folder.name]
    desk.push(folder), desk.push(work)

    assert (folder.texts(), work.texts(), desk.texts()) == ([], ["at work"], ["at work"])


def test_what_is_taken_back_from_one_remote_stays_with_those_who_read_another_that_has_it(peer, folder, work):
    desk = peer("desk").write("at work", project="acme/api", repository="acme/api").bind(folder).push_all()
    agree(desk.bind(work, patterns=["acme/*"]).settings, REROUTED, None, work.name)
    desk.push(work)
    laptop = peer("laptop").bind(folder).bind(work, patterns=["acme/*"])
    pull_all(laptop.settings)

    forget_on(desk, project="acme/api", remote=folder.name, remote_only=True), pull_all(laptop.settings)
    assert [(one.text, one.remote) for one in laptop.memory.blocks()] == [("at work", work.name)]

    forget_on(desk, project="acme/api", remote=work.name, remote_only=True), pull_all(laptop.settings)
    assert laptop.texts() == []


def test_naming_a_remote_spares_the_part_of_a_session_that_is_on_another(peer, desk, folder, work):
    where = {"project": "acme/api", "repository": "acme/api"}
    peer("laptop").write("began here", session_id="long", **where).bind(folder).push()
    put_blocks(desk.memory, [block("went on there", 1, "long", **where)])
    desk.push_all()

    assert forget_on(desk, "long", remote=work.name).blocks == 1

    assert desk.texts() == ["at home", "at work", "began here"]


def test_later_turns_stay_home_when_ones_part_of_a_shared_session_was_taken_back(team, folder):
    ann, _ = team
    put_blocks(ann.memory, [block("her reply", 1, "bob", author="ann")]), ann.push()

    forget_on(ann, "bob", remote_only=True)
    put_blocks(ann.memory, [block("and later", 2, "bob", author="ann")]), ann.push()

    assert folder.texts() == ["annword", "bobword"]
