"""One project has one name, and an exclusion of it holds wherever its sessions were."""

import json
import shutil
import subprocess

import pytest

from funes_assets.curate.aliases import join_projects
from funes_assets.curate.forget import forget
from funes_assets.curate.notes import save_note
from funes_assets.ingest.run import ingest
from recall_service.browse.project_names import project_hint
from recall_service.reports.status import memory_status
from recall_service.reports.status_text import render_status
from recall_service.store.aliases import project_here, read_aliases
from recall_service.store.filters import TURNS
from recall_service.store.patterns import is_excluded
from recall_service.store.refiling import ALIAS_BLOCKS
from recall_service.store.tombstones import Selector
from recall_service.store.writer import put_blocks
from recall_service.sync.exclusions import UNTESTABLE, sessions_kept_home, unused_patterns
from recall_service.work.here import current_branch, locate
from tests.support.blocks import MORNING_MS, block
from tests.support.fleet import Peer
from tests.support.projects import project_of

WORKTREES = [
    "/srv/code/bank.worktrees/feat/login",
    "/srv/code/bank-worktrees/login",
    "/srv/code/bank/.claude/worktrees/calm-heron/src",
    "/srv/code/bank/.worktrees/fix-rounding",
    "/srv/code/bank/worktrees/fix-rounding",
    "/srv/code/bank/.conductor/lisbon",
    "/srv/dev/.cursor/worktrees/bank/k3x",
    "/srv/dev/conductor/workspaces/bank/lisbon",
    "/home/sam/.codex/worktrees/4f2a/bank",
    "/Users/sam/worktrees/bank/2026-03-18-feat/login",
    "C:\\Users\\sam\\.claude-worktrees\\bank\\calm-heron",
]


def git(folder, *arguments):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    subprocess.run(["git", *who, "-C", folder, *arguments], check=True, capture_output=True)


def checkout(folder, **remotes):
    folder.mkdir(parents=True)
    git(folder, "init")
    for name, repository in remotes.items():
        git(folder, "remote", "add", name, f"git@example.org:{repository}.git")
    return folder


def projects(memory):
    return {block.text: block.project for block in memory.blocks(TURNS)}


@pytest.mark.parametrize("cwd", WORKTREES)
def test_a_removed_worktree_belongs_to_its_repository_and_to_its_exclusions(cwd):
    assert project_of(cwd) == "bank"
    assert all(is_excluded([pattern], "bank", cwd) for pattern in ("bank", "acme/bank", "/srv/code/bank"))
    assert not is_excluded(["shop", "/srv/code/shop"], "bank", cwd)


def test_a_linked_worktree_takes_the_main_ones_name_and_exclusion(tmp_path):
    main = checkout(tmp_path / "clients/bank")
    git(main, "commit", "--allow-empty", "-m", "first")
    git(main, "worktree", "add", tmp_path / "hotfix")

    assert project_of(str(tmp_path / "hotfix")) == "bank"
    assert is_excluded([str(tmp_path / "clients")], "bank", str(tmp_path / "hotfix"))


def test_a_fork_is_named_after_its_upstream_whatever_the_transcript_records(tmp_path):
    fork = str(checkout(tmp_path / "shop", origin="sam/shop", upstream="acme/shop"))

    assert project_of(fork) == project_of(fork, "https://example.org/sam/shop") == "acme/shop"
    assert project_of(fork, "https://example.org/other/thing") == "other/thing"
    assert is_excluded(["sam/*"], "acme/shop", fork)


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("trouble", ["inside another's git hook", "owned by another user"])
def test_a_checkout_is_known_by_its_own_repository_whatever_git_would_find(tmp_path, monkeypatch, trouble, linked):
    shop, bank = checkout(tmp_path / "shop", origin="acme/shop"), checkout(tmp_path / "x", origin="client/bank")
    if linked:
        git(bank, "commit", "--allow-empty", "-m", "first")
        git(bank, "worktree", "add", bank := tmp_path / "hotfix")
    if trouble == "owned by another user":
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    else:
        monkeypatch.setenv("GIT_DIR", str(shop / ".git"))

    assert project_of(str(bank)) == "client/bank"
    assert is_excluded(["client/*"], "x", str(bank))


def test_a_folders_branch_is_its_own_inside_anothers_git_hook(tmp_path, monkeypatch, memory):
    shop, bank = checkout(tmp_path / "shop"), checkout(tmp_path / "bank")
    git(bank, "switch", "-c", "rounding")
    monkeypatch.setenv("GIT_DIR", str(shop / ".git"))

    assert current_branch(locate(memory, bank)) == "rounding"


def test_a_linked_worktree_follows_a_remote_that_is_added_later(tmp_path):
    main = checkout(tmp_path / "bank")
    git(main, "commit", "--allow-empty", "-m", "first")
    git(main, "worktree", "add", tmp_path / "hotfix")
    assert project_of(str(tmp_path / "hotfix")) == "bank"

    git(main, "remote", "add", "origin", "git@example.org:client/bank.git")

    assert project_of(str(tmp_path / "hotfix")) == "client/bank"


def test_a_submodule_is_a_project_of_its_own(tmp_path):
    shop, bank = checkout(tmp_path / "shop", origin="acme/shop"), checkout(tmp_path / "shop/x", origin="client/bank")
    (shop / ".git/modules").mkdir()
    (bank / ".git").rename(shop / ".git/modules/x")
    (bank / ".git").write_text("gitdir: ../.git/modules/x\n")

    assert project_of(str(bank)) == "client/bank"


def test_a_repository_in_a_subgroup_is_excluded_by_its_whole_path(tmp_path):
    bank = str(checkout(tmp_path / "x", origin="client/team/bank"))

    assert project_of(bank) == "team/bank"
    assert all(is_excluded([pattern], "team/bank", bank) for pattern in ("client/*", "client/*/*", "client/team/bank"))
    assert all(is_excluded([pattern], "team/bank", "/srv/gone") for pattern in ("client/team/*", "client/team/bank"))
    assert not is_excluded(["acme/*", "acme/*/*", "client/other/*"], "team/bank", bank)


def test_a_folder_is_remembered_after_it_is_gone(host, settings, memory, tmp_path):
    folder = checkout(tmp_path / "hotfix", origin="acme/bank")
    host.write_session("before", cwd=str(folder))
    ingest(settings)
    shutil.rmtree(folder)
    host.write_session("after", cwd=str(folder / "src"))

    ingest(settings)

    assert projects(memory) == {"before": "acme/bank", "after": "acme/bank"}
    assert project_here(memory.folder, str(folder)) == "acme/bank"


def test_an_agent_that_records_the_repository_names_it_for_one_that_does_not(host, settings, memory):
    host.write_session("by claude", cwd="/srv/sync")
    about = {"id": "c1", "cwd": "/srv/sync", "git": {"repository_url": "git@example.org:acme/git-sync.git"}}
    said = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "by codex"}]}
    records = [{"type": "session_meta", "payload": about}, {"type": "response_item", "payload": said}]
    rollout = host.home / ".codex/sessions/rollout-2026-10-19T09-00-00-c1.jsonl"
    rollout.parent.mkdir(parents=True)
    rollout.write_text("".join(json.dumps(one | {"timestamp": "2026-10-19T09:00:00Z"}) + "\n" for one in records))

    ingest(settings)

    assert projects(memory) == {"by claude": "acme/git-sync", "by codex": "acme/git-sync"}


def test_a_detour_keeps_the_project_and_still_meets_the_other_ones_exclusion(host, settings, memory, tmp_path):
    shop, bank = checkout(tmp_path / "shop", origin="acme/shop"), checkout(tmp_path / "x", origin="client/bank")
    session = host.write_session("here", cwd=str(shop))
    host.write_session("there", cwd=str(bank), session=session)
    ingest(settings)
    shutil.rmtree(bank)
    host.variables["FUNES_PUBLISH_EXCLUDE"] = "client/*,nothing"

    assert projects(memory) == {"here": "acme/shop", "there": "acme/shop"}
    assert list(sessions_kept_home(host.settings, memory)) == [session]
    assert unused_patterns(host.settings, memory) == ["nothing"]


def test_a_session_that_cannot_be_tested_stays_at_home_while_a_pattern_names_an_owner(host, memory, tmp_path):
    gone = host.write_session("unknown", cwd="/srv/hotfix")
    host.write_session("a plain folder", cwd=str(tmp_path))
    ingest(host.settings)

    host.variables["FUNES_PUBLISH_EXCLUDE"] = "acme/*"
    assert sessions_kept_home(host.settings, memory) == {gone: UNTESTABLE}
    host.variables["FUNES_PUBLISH_EXCLUDE"] = "bank"
    assert sessions_kept_home(host.settings, memory) == {}


@pytest.mark.parametrize(
    ("pattern", "cwd"),
    [("bank", "/srv/bank-hotfix/src"), ("/srv/Client Work", "/srv/Client/Work/api"), ("my_tool", "/srv/my/tool")],
)
def test_a_folder_that_is_gone_is_matched_by_what_is_left_of_its_name(pattern, cwd):
    assert is_excluded([pattern], cwd.rpartition("/")[2], cwd)
    assert not is_excluded([pattern], "shop", "/srv/shop")


def test_index_exclude_stops_a_push_also_of_turns_that_came_before_the_excluded_place(host, folder):
    desk = Peer(host).bind(folder)
    host.write_session("stored before the exclusion", cwd="/srv/bank")
    host.write_session("public")
    ingest(host.settings)
    host.variables["FUNES_INDEX_EXCLUDE"] = "bank"
    host.write_session("inside", cwd="/srv/bank", session=host.write_session("before going there"))
    ingest(host.settings)

    desk.push()

    assert folder.texts() == ["public"]


def test_an_alias_joins_two_projects_on_every_host_and_lifts_no_exclusion(host, peer, folder):
    desk, laptop = Peer(host).bind(folder), peer("laptop").write("on the laptop", project="gitsync").bind(folder)
    host.write_session("old", cwd="/srv/gitsync")
    host.write_session("new", cwd="/srv/git-sync")
    ingest(host.settings)

    assert join_projects(host.settings, "gitsync", "git-sync").blocks == 1
    host.write_session("later", cwd="/srv/gitsync")
    ingest(host.settings)
    desk.push()
    laptop.pull()

    assert projects(laptop.memory) == dict.fromkeys(["old", "new", "later", "on the laptop"], "git-sync")
    laptop.host.variables["FUNES_PUBLISH_EXCLUDE"] = "gitsync"
    assert "s1" in sessions_kept_home(laptop.settings, laptop.memory)
    (listed,) = host.json("projects")["projects"]
    assert (listed["project"], listed["sessions"], listed["aliases"]) == ("git-sync", 3, ["gitsync"])


def test_a_name_that_matches_nothing_gets_the_nearest(peer):
    desk = peer("desk").write("one", project="acme/git-sync").write("two", session_id="s2", project="shop")

    assert "The nearest: acme/git-sync." in project_hint(desk.memory, "gitsink")
    assert project_hint(desk.memory, "git-sync") is None


def test_status_names_an_excluded_project_that_is_on_the_remote_and_doctor_a_pattern_that_matches_nothing(host, folder):
    desk = Peer(host).write("too late", project="bank").bind(folder)
    desk.push()
    host.variables["FUNES_PUBLISH_EXCLUDE"] = "bank,dairy"

    assert "erases them everywhere:\n  bank: 1 block" in render_status(memory_status(host.settings))
    warnings = [
        check["detail"]
        for check in json.loads(host.attempt("doctor", "--json").stdout)["checks"]
        if check["name"] == "exclusions"
    ]
    assert warnings == ["'dairy' matches no session that this host has read."]


def test_two_hosts_that_join_the_same_projects_each_its_own_way_agree_on_a_name(peer, folder):
    hosts = [peer(name).bind(folder) for name in ("desk", "laptop")]
    for host, names in zip(hosts, [("shop", "store"), ("store", "shop")], strict=True):
        for name in names:
            host.write(f"{host.settings.host} {name}", session_id=f"{host.settings.host}-{name}", project=name)
        join_projects(host.settings, *names)

    for host in [*hosts, *hosts]:
        host.push()

    assert {project for host in hosts for project in projects(host.memory).values()} == {"shop"}


def test_a_former_name_still_excludes_once_its_alias_is_erased(peer):
    desk = peer("desk", FUNES_PUBLISH_EXCLUDE="bank").write("one", project="bank")
    join_projects(desk.settings, "bank", "shop")
    (alias,) = desk.memory.blocks(ALIAS_BLOCKS)

    forget(desk.settings, Selector(session_id=alias.session_id))

    assert (projects(desk.memory), read_aliases(desk.memory.folder).resolve("bank")) == ({"one": "shop"}, "bank")
    assert "s1" in sessions_kept_home(desk.settings, desk.memory)


def test_an_alias_that_was_forgotten_can_be_made_again(peer):
    desk = peer("desk").write("one", project="store")
    join_projects(desk.settings, "store", "shop")
    forget(desk.settings, Selector(project="shop"))
    desk.write("two", session_id="s2", project="shop")
    desk.write("three", session_id="s3", project="store")

    join_projects(desk.settings, "store", "shop")

    assert projects(desk.memory) == {"two": "shop", "three": "shop"}


def test_a_pull_that_only_erases_an_alias_ends_it(peer, folder):
    desk = peer("desk").write("one", project="store").bind(folder)
    desk.push()
    join_projects(desk.settings, "store", "shop")
    desk.push()
    laptop = peer("laptop").bind(folder)
    laptop.pull()
    (alias,) = desk.memory.blocks(ALIAS_BLOCKS)

    forget(desk.settings, Selector(session_id=alias.session_id))
    laptop.pull()

    assert projects(laptop.write("two", session_id="s2", project="store").memory)["two"] == "store"


def test_a_pull_that_was_cut_short_before_an_alias_was_applied_is_finished_by_the_next(peer, folder, monkeypatch):
    desk, laptop = peer("desk").write("one", project="store").bind(folder), peer("laptop").bind(folder)
    desk.push()
    join_projects(desk.settings, "store", "shop")
    desk.push()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("recall_service.store.refiling.rewrite_blocks", lambda *_: 1 / 0)
        laptop.pull()

    laptop.pull()

    assert projects(laptop.memory) == {"one": "shop"}


@pytest.mark.parametrize("pattern", ["clients", "clients/bank", "clients/b*"])
@pytest.mark.parametrize("remotes", [{}, {"origin": "acme/ledger"}])
def test_an_exclusion_follows_a_checkout_that_was_moved(host, folder, pattern, remotes):
    bank, shop = checkout(host.home / "old/bank", **remotes), checkout(host.home / "old/shop", origin="acme/shop")
    desk = Peer(host).bind(folder)
    host.write_session("private", cwd=str(bank))
    host.write_session("public", cwd=str(shop))
    ingest(host.settings)
    (host.home / "clients").mkdir()
    bank.rename(host.home / "clients/bank")
    shutil.rmtree(shop)
    host.variables["FUNES_PUBLISH_EXCLUDE"] = str(host.home / pattern)

    desk.push()

    assert folder.texts() == ["public"]


@pytest.mark.parametrize("old_home", ["/Users/nobody-here", "/home/nobody-here", "C:\\Users\\nobody-here"])
def test_a_folder_of_the_home_is_excluded_in_history_from_a_machine_with_another_home(old_home):
    assert is_excluded(["~/clients"], "bank", f"{old_home}/clients/bank")
    assert not is_excluded(["~/clients", "/clients"], "shop", f"{old_home}/work/clients/shop")


@pytest.mark.parametrize("setting", ["FUNES_PUBLISH_EXCLUDE", "FUNES_INDEX_EXCLUDE"])
def test_a_note_from_elsewhere_on_the_project_of_an_excluded_folder_stays_at_home(host, folder, setting):
    bank, shop = checkout(host.home / "clients/bank", origin="acme/ledger"), checkout(host.home / "shop")
    host.variables[setting] = str(host.home / "clients")
    desk = Peer(host).bind(folder)
    host.write_session("private", cwd=str(bank), session=host.write_session("on the way", cwd=str(shop)))
    ingest(host.settings)

    states = [save_note(host.settings, name, project=name).state for name in ("acme/ledger", "Ledger", "bank", "shop")]
    desk.push()

    assert (states, folder.texts()) == (["local", "local", "local", "uploaded"], ["shop"])


def test_a_note_that_leaves_out_the_excluded_owner_stays_at_home(host, folder):
    host.variables["FUNES_PUBLISH_EXCLUDE"] = "acme/*"
    desk = Peer(host).bind(folder)
    host.write_session("private", cwd=str(checkout(host.home / "bank", origin="acme/ledger")))
    ingest(host.settings)

    assert save_note(host.settings, "their plan", project="ledger").state == "local"
    desk.push()
    assert folder.texts() == []


def test_a_note_saved_in_a_second_clone_goes_as_that_clones_sessions_do(host, folder, monkeypatch):
    checkout(host.home / "scratch/shop", origin="acme/shop")
    host.variables["FUNES_PUBLISH_EXCLUDE"] = str(host.home / "scratch")
    Peer(host).bind(folder)
    monkeypatch.chdir(checkout(host.home / "shop", origin="acme/shop"))

    assert save_note(host.settings, "for the team").state == "uploaded"


@pytest.mark.parametrize("strayed", ["s1", "helper"])
def test_forgetting_the_turns_in_an_excluded_place_does_not_let_the_rest_of_the_session_out(peer, folder, strayed):
    desk = peer("desk", FUNES_PUBLISH_EXCLUDE="/srv/bank").bind(folder).write("public", session_id="s2")
    tie = {"parent_session_id": "s1", "subagent": True} if strayed == "helper" else {}
    put_blocks(desk.memory, [block("inside", 0, strayed, cwd="/srv/bank", **tie), block("what it saw there", 1)])

    forget(desk.settings, Selector(session_id=strayed, until_ms=MORNING_MS))
    desk.push()

    assert (desk.texts(), folder.texts()) == (["public", "what it saw there"], ["public"])
    del desk.host.variables["FUNES_PUBLISH_EXCLUDE"]
    assert desk.push().blocks == 1
