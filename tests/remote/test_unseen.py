"""A forget takes all that its preview showed, and nothing else, whatever the clocks say."""

import os
import time
from pathlib import Path

import msgspec
import pytest

from funes_assets.curate.forget import forget
from funes_assets.curate.preview import choose, preview, preview_held
from recall_service.store.schema import TITLE, title_id
from recall_service.store.shared_blocks import record_shared
from recall_service.store.tombstones import Selector, Tombstone, save_tombstone
from recall_service.store.writer import put_blocks
from recall_service.sync.consent import agree
from recall_service.sync.outgoing import HELD
from recall_service.sync.remote_tombstones import tombstone_path
from recall_service.sync.sharing import sharing_status
from recall_service.times import DAY_MS, now_ms
from tests.remote.test_forget import WORD, forget_on
from tests.support.blocks import MORNING_MS, block, session

LONG_AGO_MS = 1_600_000_000_000


@pytest.fixture(autouse=True)
def quick_gate(monkeypatch):
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")


@pytest.fixture
def pair(peer, folder):
    desk, laptop = peer("desk").write(WORD, ts_ms=LONG_AGO_MS).bind(folder), peer("laptop").bind(folder)
    desk.push(), laptop.pull()
    return desk, laptop


@pytest.mark.parametrize(("words", "erase"), [({"project": "shop"}, True), ({"until": "2021-01-01"}, False)])
def test_a_project_or_a_span_only_holds_back_what_was_never_shown(pair, folder, words, erase):
    desk, laptop = pair
    laptop.write("unseen", session_id="s2", ts_ms=LONG_AGO_MS)

    forget_on(desk, **words)
    laptop.write("later", session_id="s3", ts_ms=now_ms() + 1).push()

    assert (laptop.texts(), folder.texts()) == (["later", "unseen"], ["later"])
    assert sharing_status(laptop.settings).stays == {HELD: {"shop": 1}}
    forget(laptop.settings, Selector(), preview_held(laptop.settings)) if erase else agree(laptop.settings, HELD, None)
    laptop.push()
    assert laptop.texts() == folder.texts() == (["later"] if erase else ["later", "unseen"])


def test_another_author_s_work_is_not_held_back(peer, folder):
    forget_on(peer("desk", FUNES_AUTHOR="ann").write(WORD, author="ann").bind(folder), project="shop")

    peer("laptop").write("bob's", session_id="s2", author="bob", ts_ms=LONG_AGO_MS).bind(folder).push()

    assert folder.texts() == ["bob's"]


@pytest.mark.parametrize("skew_ms", [0, DAY_MS, -DAY_MS])
def test_a_named_session_goes_on_every_host_and_later_work_in_it_stays(pair, folder, monkeypatch, skew_ms):
    desk, laptop = pair
    put_blocks(laptop.memory, [block(f"unpushed {WORD}", 1, ts_ms=LONG_AGO_MS + 1, host="laptop")])
    monkeypatch.setattr("funes_assets.curate.forget.now_ms", lambda: now_ms() + skew_ms)

    forget_on(desk, "s1")
    put_blocks(laptop.memory, [block("after", 2, ts_ms=now_ms() + 1, host="laptop")])
    put_blocks(desk.memory, [block("by a clock set back", 3, ts_ms=LONG_AGO_MS - 1)])
    laptop.push()

    assert (laptop.texts(), desk.texts()) == (["after"], ["by a clock set back"])
    assert not folder.holds(WORD)


def test_a_released_tombstone_with_a_future_date_erases_none_of_a_newcomer_s_history(peer, folder):
    content = Tombstone(selector=Selector(project="shop"), at_ms=now_ms() + DAY_MS, block_ids=frozenset()).encode()
    Path(folder.name, "tombstones").mkdir(parents=True)
    Path(folder.name, tombstone_path(content)).write_bytes(content)
    new = peer("new").bind(folder)
    new.pull()

    new.write("history", ts_ms=LONG_AGO_MS).write("today", session_id="s2", ts_ms=now_ms() + 1).push()

    assert (new.texts(), folder.texts()) == (["history", "today"], ["today"])


def test_a_forget_made_read_only_never_reaches_the_owner_unless_it_is_made_again(pair, folder):
    desk, laptop = pair
    forget_on(laptop.bind(folder, read_only=True), project="shop")

    laptop.bind(folder).push(), desk.pull()
    assert (laptop.texts(), folder.texts(), desk.texts()) == ([], [WORD], [WORD])

    assert preview(laptop.settings, choose(laptop.settings, project="shop")).owners == {(None, "desk"): 1}
    forget_on(laptop, project="shop")
    assert folder.texts() == []


def test_a_forget_that_was_cut_short_is_finished_here_too_by_the_next_push(pair, folder, monkeypatch):
    desk, _ = pair
    with monkeypatch.context() as cut_short, pytest.raises(ZeroDivisionError):
        cut_short.setattr("funes_assets.curate.forget.apply_tombstones", lambda *_: 1 / 0)
        forget_on(desk, "s1")

    desk.push()

    assert not (desk.holds(WORD) or folder.holds(WORD))


def test_what_arrives_after_the_preview_is_not_erased(peer):
    desk = peer("desk").write(WORD)
    shown = preview(desk.settings, selector := choose(desk.settings, project="shop"))

    forget(desk.write("while the question was open", session_id="s2").settings, selector, shown)

    assert desk.texts() == ["while the question was open"]


def test_a_project_takes_its_sessions_whole_and_a_span_takes_the_title(peer):
    desk = peer("desk").write(WORD).write("first", "second", session_id="s2", project="blog")
    title = block("a title", 0, "s2", block_id=title_id("claude", "s2"), block_type=TITLE, project="blog")
    put_blocks(desk.memory, [block("a detour", 1, project="tmp"), title])
    desk.write("a detour into it", session_id="s3", project="blog", repository="shop")

    forget_on(desk, project="shop")
    forget(desk.settings, Selector(since_ms=MORNING_MS + 1))
    put_blocks(desk.memory, [title])

    assert desk.texts() == ["first"]


def test_an_unnamed_fork_takes_the_shared_opening_and_a_fork_s_fork_does_not(peer):
    desk = peer("desk").write("opening", "goes on").write("unnamed", session_id="twin")
    desk.write("a fork", session_id="f", parent_session_id="s1").write("its", session_id="g", parent_session_id="f")
    record_shared(desk.memory.folder, [(name, block("").block_id) for name in ("twin", "g")])

    forget_on(desk, "g")
    assert "opening" in desk.texts()
    forget_on(desk, "twin")
    assert desk.texts() == ["a fork", "goes on"]


@pytest.mark.parametrize("released", [None, Selector(session_id="s1"), Selector(project="shop")])
def test_a_better_reader_brings_nothing_back_under_new_ids(peer, released):
    desk, known = peer("desk"), session(WORD, WORD)
    if released:
        ids = frozenset(one.block_id for one in known)
        save_tombstone(desk.memory.folder, Tombstone(selector=released, at_ms=MORNING_MS + 5000, block_ids=ids))
    else:
        forget_on(desk.write(WORD, WORD), "s1")

    put_blocks(desk.memory, [*known, block(f"queued {WORD}", 0, place=1), block("later", 9)])

    assert desk.texts() == ["later"]


def test_a_deleted_note_takes_the_stored_call_that_saved_it(peer):
    desk = peer("desk").write(WORD, session_id="note-0a1b", agent="note")
    call = block(f"text: {WORD}", 0, block_type="tool_use", tool_use_id="t1")
    result = block("note-0a1b is saved on this host.", 1, block_type="tool_result", tool_use_id="t1")
    put_blocks(desk.memory, [call, result, msgspec.structs.replace(block("stays", 2), tool_use_id="t2")])

    forget_on(desk, "note-0a1b")

    assert desk.texts() == ["stays"]


def test_files_from_a_clock_that_was_fast_are_erased_too(peer):
    desk = peer("desk").write(WORD, session_id="doomed").write("stays")
    for file in desk.memory.table_path("chunks").rglob("*"):
        os.utime(file, (time.time() + 7200,) * 2)

    forget_on(desk, "doomed")

    assert not desk.holds(WORD)


@pytest.mark.slow
def test_turns_that_were_not_indexed_yet_are_shown_and_erased(host):
    doomed = host.write_session(WORD)
    host.run("index", "--no-embed")
    host.write_session(f"more about {WORD}", session=doomed)

    done = host.attempt("forget", doomed, "--yes")

    assert "2 blocks  on desk" in done.stderr


@pytest.mark.parametrize("words", [{"session": WORD}, {"project": WORD}])
@pytest.mark.parametrize(("excluded", "agreed"), [(WORD, None), ("", ())])
def test_what_stays_at_home_is_not_named_on_the_remote(peer, folder, words, excluded, agreed):
    desk = peer("desk", FUNES_PUBLISH_EXCLUDE=excluded).write("one", session_id=WORD, project=WORD, ts_ms=LONG_AGO_MS)

    forget_on(desk.bind(folder, agreed=agreed), **words)

    assert (len(folder.segments("tombstones/")), folder.holds(WORD)) == (1, False)


def test_an_outranked_edition_leaves_the_remote_with_its_vectors(peer, any_remote):
    desk = peer("desk").write(WORD, "stays").embed().bind(any_remote)
    desk.push()

    desk.write("cleaned by hand", edition=1).push()

    assert (any_remote.texts(), len(any_remote.rows("vectors/"))) == (["cleaned by hand", "stays"], 1)
