"""A session goes to the one remote that claims it, and whatever is in doubt goes to none."""

import json
from pathlib import Path

import msgspec
import pytest

from funes_assets.curate.aliases import join_projects
from funes_assets.curate.forget import forget
from funes_assets.curate.notes import retry_notes, save_note
from funes_assets.curate.preview import preview
from funes_assets.health.repair import repair_memory
from funes_assets.ingest.amp.cursors import Cursors, write_cursors
from funes_assets.ingest.run import ingest
from pipelines.cli.push_plan import sessions_in_doubt
from recall_service.errors import BadInput, RemoteError
from recall_service.reports.leaving import Unsent, of_sessions
from recall_service.store.calls import count_call
from recall_service.store.shared_blocks import record_shared
from recall_service.store.tombstones import Selector
from recall_service.store.writer import put_blocks, rewrite_blocks
from recall_service.sync.approvals import approve
from recall_service.sync.bind import plan_binding
from recall_service.sync.binding import binding_file, read_bindings
from recall_service.sync.claims import ORPHANED, REROUTED, UNSURE
from recall_service.sync.consent import agree, plan_push
from recall_service.sync.outgoing import APPROVABLE, TAKEN_BACK, UNASKED, UNREVIEWED
from recall_service.sync.routes import MIXED, UNCLAIMED, read_routes
from recall_service.sync.unbind import unbind
from recall_service.times import now_ms
from tests.ingest.test_projects import checkout
from tests.support.blocks import block, session
from tests.support.fleet import Peer

pytestmark = pytest.mark.usefixtures("no_indexes_or_scanners")
SHOP, DIARY = ({"project": name, "repository": name} for name in ("acme/shop", "me/diary"))


def fates(peer):
    """Each session's remote, by the last part of its name, or why it has none."""
    routes = read_routes(peer.settings, peer.memory)
    sessions = peer.memory.heads(["session_id"])["session_id"].to_pylist()
    return {one: (routes.remote_of(one) or "").rpartition("/")[2] or routes.kept_home().get(one) for one in sessions}


def approve_session(peer, remote, session_id):
    unsent = Unsent(peer.settings, remote.name)
    approve(unsent.mirror, of_sessions(unsent.waiting(APPROVABLE), [session_id]))


def test_a_remote_hears_nothing_of_the_others_work(ann, own, team):
    ann.write("checkout bug", session_id="work", **SHOP).write("dear diary", session_id="private", agent="pi", **DIARY)
    count_call(ann.settings, "pi"), count_call(ann.settings, "claude")
    write_cursors(ann.settings, Cursors(exported={"work": "mark-w", "private": "mark-p"}))

    ann.embed().push_all()

    assert (team.texts(), own.texts()) == (["checkout bug"], ["dear diary"])
    assert len(team.rows("vectors/")) == len(own.rows("vectors/")) == 1
    assert not any(map(team.holds, ("diary", "private", "mark-p", '"pi"', "| pi", own.name)))
    assert not any(map(own.holds, ("acme", "checkout", "mark-w", "claude", team.name)))
    [status] = [json.loads(content) for path, content in team.files().items() if path.startswith("hosts/")]
    assert (status["agents"]["claude"]["blocks"], status["amp_marks"]) == (1, ["mark-w"])


def test_real_folders_are_routed_by_what_git_says_and_never_by_a_guess(host, own, team, tmp_path):
    code = tmp_path / "code"
    places = {
        "clone": checkout(code / "a", origin="acme/shop"),
        "fork": checkout(code / "b", origin="ann/shop", upstream="acme/shop"),
        "private-fork": checkout(code / "c", origin="acme/lib", upstream="oss/lib"),
        "personal": checkout(code / "d", origin="ann/blog"),
        "second-git-remote": checkout(code / "e", origin="ann/tool", work="acme/tool"),
        "namesake": checkout(code / "billing"),
        "by-folder": checkout(tmp_path / "clients" / "f", origin="globex/api"),
        "second-clone": checkout(code / "g", origin="globex/api"),
        "gone": code / "deleted",
    }
    for name, folder in places.items():
        host.write_session(name, session=name, cwd=str(folder))
    for name, strayed in (("strayed", places["personal"]), ("strayed-outside", code), ("below", code / "a/src")):
        host.write_session("start", session=name, cwd=str(places["clone"]))
        host.write_session("then", session=name, cwd=str(strayed))
    ingest(host.settings)

    desk = Peer(host).bind(own).bind(team, patterns=["acme/*", "other/billing", str(tmp_path / "clients")])

    assert fates(desk) == {
        **dict.fromkeys(["clone", "fork", "private-fork", "by-folder", "below"], "team"),
        "personal": "own",
        **dict.fromkeys(["second-git-remote", "namesake", "gone"], UNSURE),
        **dict.fromkeys(["second-clone", "strayed", "strayed-outside"], MIXED),
    }
    join_projects(desk.settings, "deleted", "ann/deleted"), join_projects(desk.settings, "billing", "other/billing")
    assert (fates(desk)["gone"], fates(desk)["namesake"]) == ("own", "team")


def test_sessions_that_have_heard_from_another_route_stay_until_approved(ann, own, team):
    for name in ("parent", "forked", "sharer"):
        ann.write(name, session_id=name, **SHOP)
    ann.write("helper", session_id="helper", parent_session_id="parent", subagent=True, **DIARY)
    ann.write("fork", session_id="fork", parent_session_id="forked", **DIARY)
    ann.write("fork of it", session_id="fork-2", parent_session_id="fork", **DIARY)
    ann.write("opening", session_id="owner", **DIARY)
    record_shared(ann.memory.folder, [("sharer", block("", 0, "owner").block_id)])

    ann.push_all()
    assert (team.texts(), own.texts()) == (["forked"], [])
    assert {one for one, fate in fates(ann).items() if fate == MIXED} == fates(ann).keys() - {"forked"}
    assert sessions_in_doubt(ann.settings) == 5

    approve_session(ann, team, "parent")
    ann.write("parent", "said after the approval", session_id="parent", **SHOP).push_all()
    assert (team.texts(), own.texts()) == (["forked", "helper", "parent"], [])


def test_a_subagent_that_is_read_before_its_parent_waits_for_it(ann):
    assert fates(ann.write("helper", session_id="s2", parent_session_id="s1", subagent=True, **SHOP)) == {
        "s2": ORPHANED
    }
    assert fates(ann.write("parent", **SHOP)) == {"s1": "team", "s2": "team"}


def test_the_narrowest_pattern_wins_and_bind_says_so(ann, team, new_folder):
    board, twin = new_folder("board"), new_folder("twin")
    ann.write("a", session_id="shop", **SHOP).write("b", session_id="pay", project="acme/payroll")

    warnings = plan_binding(ann.settings, board.name, patterns=["acme/payroll", "acem/*"]).warnings
    ann.bind(board, patterns=["acme/payroll"])

    assert [f"goes to {board.name}" in warnings[0], "'acem/*' matches no project" in warnings[1]] == [True, True]
    assert fates(ann) == {"shop": "team", "pay": "board"}
    assert "stays at home" in plan_binding(ann.settings, twin.name, patterns=["acme/*"]).warnings[0]
    assert fates(ann.bind(twin, patterns=["acme/*"])) == {"shop": MIXED, "pay": "board"}


def test_what_no_writable_remote_claims_stays_local(peer, own, team):
    desk = peer("desk").write("a", session_id="shop", **SHOP).write("b", session_id="diary", **DIARY)
    assert fates(desk.bind(team, patterns=["acme/*"])) == {"shop": "team", "diary": UNCLAIMED}

    desk.bind(own).bind(team, read_only=True).push_all()

    assert (own.texts(), team.texts()) == (["b"], [])


def test_a_changed_route_moves_nothing_that_was_published(peer, own, team):
    desk = peer("desk").write("old", **SHOP).bind(own).push_all().write("unsent", session_id="s2", **SHOP)

    plan = plan_binding(desk.settings, team.name, patterns=["acme/*"])
    desk.bind(team, patterns=["acme/*"]).write("old", "new", **SHOP).push_all()

    assert (plan.left_behind, plan.uploads) == ({own.name: {"acme/shop": 1}}, {"acme/shop": 1})
    assert (own.texts(), team.texts()) == (["old"], ["new", "unsent"])
    agree(desk.settings, REROUTED, None, team.name)
    desk.push_all()
    assert (own.texts(), team.texts()) == (["old"], ["new", "old", "unsent"])


def test_a_changed_route_moves_nothing_after_the_records_of_the_old_remote_are_lost(ann, own, team):
    ann.write("private", **DIARY).push_all().bind(team, patterns=["acme/*", "me/*"]).write("private", "new", **DIARY)
    (ann.memory.folder / "state.db").write_bytes(b"damaged")
    repair_memory(ann.settings)

    unplugged = Path(own.name).rename(f"{own.name}-unplugged")
    with pytest.raises(RemoteError, match=own.name):
        ann.push(team)
    unplugged.rename(own.name), ann.push(team)

    assert team.texts() == ["new"]


@pytest.mark.parametrize("how", ["unbind", "narrow"])
def test_projects_that_a_remote_gives_up_do_not_fall_to_another(ann, own, team, how):
    unbind(ann.settings, team.name) if how == "unbind" else ann.bind(team, patterns=["acme/site"])

    ann.bind(own).write("work", ts_ms=now_ms() + 1000, **SHOP).write("private", session_id="s2", **DIARY).push_all()

    assert (own.texts(), plan_push(ann.settings, own.name).stays) == (["private"], {REROUTED: {"acme/shop": 1}})
    agree(ann.settings, REROUTED, None, own.name)
    ann.push_all()
    assert own.texts() == ["private", "work"]


def test_binding_again_keeps_patterns_and_review_and_wider_patterns_ask_again(ann, own, team, new_folder):
    ann.bind(team, review=True).bind(team).bind(other := new_folder("other"))
    assert [(one.remote, one.projects, one.review) for one in read_bindings(ann.settings)] == [
        (other.name, (), False),
        (team.name, ("acme/*",), True),
    ]
    assert isinstance(json.loads(binding_file(ann.settings).read_text()), list), "the first release would push it all"

    ann.bind(team, patterns=["acme/*", "me/*"], review=False, agreed=[]).write("history", **DIARY)
    assert plan_push(ann.settings, team.name).stays == {UNASKED: {"me/diary": 1}}


@pytest.mark.parametrize("pattern", ["", " ", "a,", "$UNSET/work", "~nobody-here/x", "a\nb", "x" * 2000])
def test_a_pattern_that_could_match_nothing_is_refused(ann, team, pattern):
    with pytest.raises(BadInput, match="patterns"):
        ann.bind(team, patterns=[pattern])


def test_a_reviewed_remote_gets_only_what_was_approved(ann, team):
    ann.bind(team, review=True).write("good", **SHOP).write("rough", session_id="s2", **SHOP)
    ann.write("helper", session_id="s3", parent_session_id="s1", subagent=True, **SHOP)
    assert save_note(ann.settings, "an agent's note", project="acme/shop").state == "local"
    assert save_note(ann.settings, "by name", project="acme/shop", remote=team.name).state == "uploaded"

    approve_session(ann, team, "s1")
    ann.write("good", "a later turn", **SHOP).embed().push_all()

    assert (team.texts(), len(team.rows("vectors/"))) == (["by name", "good", "helper"], 3)
    assert plan_push(ann.settings, team.name).stays == {UNREVIEWED: {"acme/shop": 3}}
    forget(ann.settings, Selector(session_id="s2"))
    assert team.segments("tombstones/") == []


@pytest.mark.parametrize("route", [{"patterns": ["acme/*"]}, {"review": True}])
def test_the_only_remote_plays_no_part_in_forgetting_what_never_went_to_it(peer, team, route):
    desk = peer("desk").bind(team, **route).write("private", **DIARY).push_all()
    Path(team.name).rename(f"{team.name}-unplugged")

    report = forget(desk.settings, Selector(session_id="s1"))

    assert (report.blocks, report.remotes) == (1, [])


def test_a_forget_reaches_a_reviewed_remote_whose_copy_cannot_be_read(ann, bob, team):
    ann.bind(team, review=True).write("regretted", **SHOP)
    approve_session(ann, team, "s1"), ann.push_all(), bob.pull()
    [segment] = team.segments()
    Path(team.name, segment).write_bytes(b"half synced"), ann.pull(team)

    report = forget(ann.settings, Selector(session_id="s1"))
    bob.pull()

    assert (list(report.damaged), bob.texts()) == ([segment], [])


def pending_note(ann, team, text):
    unplugged = Path(team.name).rename(f"{team.name}-unplugged")
    assert "note retry" in save_note(ann.settings, text, project="acme/shop").summary()
    unplugged.rename(team.name)


def test_a_pending_note_that_may_no_longer_go_says_why(ann, team):
    ann.write("work", **SHOP).push_all(), pending_note(ann, team, "of the shop")
    forget(ann.settings, shop := Selector(project="acme/shop"), preview(ann.settings, shop, remote_only=True))

    [note] = retry_notes(ann.settings)

    assert (TAKEN_BACK in note.summary(), "note retry" in note.summary(), team.texts()) == (True, False, [])


def test_a_pending_note_can_follow_a_project_that_its_remote_gave_up(ann, own, team):
    pending_note(ann, team, "of the shop"), unbind(ann.settings, team.name)
    assert "--redirect" in retry_notes(ann.settings)[0].reason

    [note] = retry_notes(ann.settings, redirect=True)
    assert ("--rerouted" in note.reason, own.texts()) == (True, [])
    agree(ann.settings, REROUTED, None, own.name), ann.push_all()

    assert own.texts() == ["of the shop"]


def test_a_note_follows_its_project(ann, own, team, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_note(ann.settings, "for the team", project="acme/shop"), save_note(ann.settings, "for me")
    with pytest.raises(BadInput, match="not routed"):
        save_note(ann.settings, "misdirected", project="me/diary", remote=team.name)
    monkeypatch.chdir(checkout(tmp_path / "shop", origin="acme/shop"))
    save_note(ann.settings, "from the checkout")

    assert MIXED in save_note(ann.settings, "relabelled", project="general").reason
    assert retry_notes(ann.settings, redirect=True) == []
    ann.push_all()
    assert (team.texts(), own.texts()) == (["for the team", "from the checkout"], ["for me"])


def test_a_note_under_the_short_name_of_a_routed_project_does_not_fall_to_the_other_remote(ann, own, team):
    ann.write("work", **SHOP).write("private", session_id="s2", **DIARY)

    assert MIXED in save_note(ann.settings, "of the shop", project="shop").reason
    assert save_note(ann.settings, "of the diary", project="diary").state == "uploaded"
    ann.push_all()

    assert (team.texts(), own.texts()) == (["work"], ["of the diary", "private"])


def test_a_teammates_alias_cannot_draw_a_private_project_to_the_team(ann, bob, own, team):
    ann.write("private", **DIARY).write("work", session_id="s2", project="acme/v1", repository="acme/v1")
    bob.write("his", session_id="s3", **DIARY).write("his too", session_id="s4", project="acme/v1")
    join_projects(bob.settings, "me/diary", "acme/shop"), join_projects(bob.settings, "acme/v1", "acme/v2")
    bob.push()

    ann.pull(team), ann.push_all()

    filed = {one.text: one.project for one in ann.memory.blocks()}
    assert (filed["private"], filed["his"], filed["work"]) == ("me/diary", "acme/shop", "acme/v2")
    assert (own.texts(), own.holds("acme"), team.holds("private"), "work" in team.texts()) == (
        ["private"],
        False,
        False,
        True,
    )


def test_an_alias_goes_only_where_both_of_its_names_do(ann, own, team):
    ann.write("a", project="acme/v1", repository="acme/v1").write("b", session_id="s2", **DIARY)
    join_projects(ann.settings, "acme/v1", "acme/v2"), join_projects(ann.settings, "me/diary", "me/journal")
    join_projects(ann.settings, "me/pulled-idea", "acme/idea")

    ann.push_all()

    assert (team.texts(), own.texts()) == (["a", "acme/v1"], ["b", "me/diary"])


def test_nothing_pulled_from_one_remote_goes_to_another(ann, bob, peer, own, team):
    laptop = peer("ann-laptop").bind(own).write("on both", **SHOP).write("hers", session_id="s2", **SHOP).push_all()
    ann.pull(own)
    put_blocks(bob.write("his", session_id="s3", **DIARY).memory, [block("the team's edition", edition=1, **SHOP)])
    bob.embed().push()

    ann.pull(team), ann.push_all()

    assert (own.texts(), team.texts()) == (laptop.texts(), bob.texts())
    assert own.rows("vectors/") == []


def test_a_block_that_two_remotes_hold_outlasts_leaving_one(ann, peer, own, team):
    for remote in (own, team):
        peer("writer").write("on both", **SHOP).bind(remote).push()
    ann.pull(own), ann.pull(team)

    unbind(ann.settings, own.name), ann.pull()

    assert [(one.text, one.remote) for one in ann.memory.blocks()] == [("on both", team.name)]


def test_a_scrub_reaches_the_old_remote_and_tells_it_no_new_name(peer, own, team):
    desk = peer("desk").write("a secret", project="shop").bind(own).push_all().bind(team, patterns=["acme/*"])
    join_projects(desk.settings, "shop", "acme/shop")
    rewrite_blocks(desk.memory, "session_id = 's1'", lambda one: msgspec.structs.replace(one, text="a", scrubbed=1))

    desk.push(own)

    assert (own.texts(), own.holds("acme")) == (["a"], False)


@pytest.mark.parametrize("why", ["reviewed", "excluded", "routed elsewhere"])
@pytest.mark.parametrize("counter", ["edition", "revision"])
def test_a_scrub_carries_out_no_edit_that_has_to_stay(peer, own, team, why, counter):
    desk = peer("desk").write("old hunter2", "same hunter2", project="acme/shop").bind(own).push_all()
    reader = peer("reader").bind(own, read_only=True)
    reader.pull()
    if why == "excluded":
        desk.host.variables["FUNES_PUBLISH_EXCLUDE"] = "shop"
    else:
        desk.bind(own, review=True) if why == "reviewed" else desk.bind(team, patterns=["acme/*"])
    texts = ["private [REDACTED]", "same [REDACTED]"]
    put_blocks(desk.memory, session(*texts, project="acme/shop", scrubbed=1, **{counter: 1}))

    desk.embed().push(own)
    reader.pull()

    assert own.texts() == reader.texts() == ["[REDACTED]", "same [REDACTED]"]
    assert (desk.push(own).blocks, desk.texts()) == (0, texts)
    assert len(own.rows("vectors/")) == 1
    if why == "reviewed":
        desk.bind(own, review=False).push(own)
        assert own.texts() == texts
