import pytest

from funes_assets.curate.notes import retry_notes, save_note
from funes_assets.publish.push import publish
from recall_service.browse.notes import find_note, list_notes
from recall_service.errors import BadInput, NotFound
from recall_service.search.recall import Recaller
from recall_service.search.request import RecallRequest
from recall_service.store.memory import Memory
from recall_service.store.writer import put_blocks
from recall_service.sync.bind import bind
from recall_service.sync.pull import pull
from recall_service.sync.unbind import unbind
from tests.support.blocks import session
from tests.support.plant import planted
from tests.support.scanner_fixtures import trufflehog_only


def published(new_host, remote):
    """Every text on a remote, as a host that has never seen it gets them."""
    settings = new_host(f"reader-{len(list(new_host('count').home.parent.glob('reader-*')))}").settings
    bind(settings, str(remote), read_only=True)
    pull(settings)
    return sorted(block.text for block in Memory(settings.memory_dir).blocks())


@pytest.mark.slow
def test_a_note_made_on_one_host_is_read_on_a_read_only_one_until_it_is_deleted(host, new_host, tmp_path):
    reader = new_host("reader")
    bind(host.settings, str(tmp_path / "remote"))
    bind(reader.settings, str(tmp_path / "remote"), read_only=True)

    saved = host.run(
        "note", "save", "--checkpoint", "--project", "acme/shop", stdin="# Queue\n\nretry(3) \x1b[2J stays"
    )
    [listed] = reader.json("note", "search", "RETRY(3)")["notes"]
    printed = reader.run("note", "read", listed["note_id"][:9], "--offline")
    host.run("note", "delete", listed["note_id"], "--yes")

    assert saved.startswith(listed["note_id"]) and "uploaded" in saved
    assert [listed[key] for key in ("title", "kind", "project", "host")] == ["Queue", "checkpoint", "acme/shop", "desk"]
    assert "retry(3)" in printed and "\x1b" not in printed and printed.startswith("<funes-recall>")
    assert reader.json("note", "list")["notes"] == []
    with pytest.raises(BadInput, match="read-only"):
        save_note(reader.settings, "not from here")


def test_saving_sends_the_note_and_not_the_backlog(settings, memory, new_host, tmp_path):
    put_blocks(memory, session("an unpushed turn"))
    bind(settings, str(tmp_path / "remote"))

    assert save_note(settings, "just this").state == "uploaded"
    assert published(new_host, tmp_path / "remote") == ["just this"]


@pytest.mark.parametrize(("fault", "failure"), [("drop", "Offline"), (401, "TokenRefused")])
def test_an_upload_that_fails_midway_stays_pending_and_says_why(hub, host, new_host, fault, failure):
    settings = host.settings
    bind(settings, "acme/memory")
    hub.fail("POST .*/preupload/", lambda: hub.fail(".", fault, times=1000))

    saved = save_note(settings, "written in an outage")
    hub.faults.clear()

    assert (saved.state, saved.failure) == ("pending", failure)
    assert find_note(Memory(settings.memory_dir), saved.note_id).text == "written in an outage"
    assert [note.state for note in retry_notes(settings)] == ["uploaded"]
    assert retry_notes(settings) == []
    assert published(new_host, "acme/memory") == ["written in an outage"]


def test_a_pending_note_keeps_its_destination_through_another_binding(settings, scanner, new_host, tmp_path):
    work, personal = tmp_path / "work", tmp_path / "personal"
    bind(settings, str(work))
    scanner.break_with("crash")
    assert save_note(settings, "for work").state == "pending"
    scanner.mend()

    unbind(settings)
    bind(settings, str(personal))
    publish(settings)

    assert [(note.state, note.destination) for note in retry_notes(settings)] == [("pending", str(work))]
    assert published(new_host, personal) == []

    unbind(settings)
    bind(settings, str(work))
    publish(settings)

    assert published(new_host, work) == ["for work"]
    assert retry_notes(settings) == []


def test_reading_falls_back_to_this_hosts_copy_unless_it_must_be_fresh(hub, host):
    bind(host.settings, "acme/memory")
    note_id = save_note(host.settings, "kept here").note_id
    hub.fail(".", 401, times=1000)
    hub.requests.clear()

    assert "kept here" in host.run("note", "read", note_id, "--offline")
    assert hub.requests == []
    usual, fresh = host.attempt("note", "read", note_id), host.attempt("note", "read", note_id, "--fresh")
    assert "kept here" in usual.stdout and "token" in usual.stderr
    assert (fresh.returncode, fresh.stdout, "token" in fresh.stderr) == (1, "", True)


def test_notes_are_redacted_and_gated_like_everything_else(settings, memory, new_host, tmp_path):
    token = next(case["secret"] for case in planted(31) if case["kind"] == "github_classic")
    bind(settings, str(tmp_path / "remote"))

    redacted = save_note(settings, f"use {token}<private> and my diary</private>")
    flagged = save_note(settings, trufflehog_only()[1])

    assert (redacted.redacted, flagged.state) == (True, "withheld")
    assert published(new_host, tmp_path / "remote") == ["use [REDACTED]"]


def test_a_note_on_an_excluded_project_stays_at_home(new_host, tmp_path):
    settings = new_host("desk", FUNES_PUBLISH_EXCLUDE="client").settings
    bind(settings, str(tmp_path / "remote"))

    assert save_note(settings, "their secret plan", project="acme/client").state == "local"
    publish(settings)
    assert published(new_host, tmp_path / "remote") == []


def test_recall_finds_a_note_and_shows_it_beside_the_passage_that_it_supersedes(settings, memory):
    put_blocks(memory, session("which broker?", "We settled on rabbitmq."))
    saved = save_note(settings, "Since March the broker is postgres.", supersedes="s1:1")

    note, passage, *_ = Recaller(settings).recall(RecallRequest(query="rabbitmq")).hits
    assert (note.role, note.superseded_by) == ("note", ())
    [line] = passage.superseded_by
    assert saved.note_id in line and "postgres" in line


def test_listing_is_newest_first_and_search_is_literal_across_chunks(settings, memory):
    for text, project in (("first 100%", "a/shop"), ("word " * 299 + "it's a.b seam", "a/shop"), ("third axb", "blog")):
        save_note(settings, text, project=project)

    assert [note.text[:5] for note in list_notes(memory, limit=2)] == ["third", "word "]
    assert [note.text[:5] for note in list_notes(memory, containing="word it's a.b")] == ["word "]
    assert [note.text[:5] for note in list_notes(memory, project="shop", containing="%")] == ["first"]


@pytest.mark.parametrize(
    ("text", "options", "error"),
    [
        (" \n", {}, BadInput),
        ("<private>all of it", {}, BadInput),
        ("é" * (1 << 19) + "!", {}, BadInput),
        ("fine", {"supersedes": "s1"}, BadInput),
        ("fine", {"supersedes": "s1:9"}, NotFound),
    ],
    ids=["empty", "private", "too long", "no seq", "no such turn"],
)
def test_a_note_that_is_refused_leaves_nothing(settings, memory, text, options, error):
    put_blocks(memory, session("a turn"))

    with pytest.raises(error):
        save_note(settings, text, **options)
    assert list_notes(memory) == []
