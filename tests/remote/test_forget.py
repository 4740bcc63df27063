"""What is forgotten or scrubbed leaves every host and the remote, and stays away."""

import random
from pathlib import Path

import pytest

from funes_assets.curate.forget import forget
from funes_assets.curate.preview import choose
from funes_assets.embedding.change import rollback
from funes_assets.ingest.run import ingest
from funes_assets.publish.push import erase_on_remote, finish_erasures
from recall_service.errors import BadInput, NotFound, RemoteError
from recall_service.store.ledger import forget_sources
from recall_service.store.tombstones import Cover, Selector, Stretch, Tombstone
from recall_service.sync.bind import plan_binding
from recall_service.sync.keys import block_keys
from recall_service.sync.sharing import sharing_status
from recall_service.sync.unbind import unbind
from tests.support.blocks import MORNING_MS, block
from tests.support.fleet import spelt_out
from tests.support.plant import planted
from tests.support.scanner_fixtures import trufflehog_only

WORD = "zanzibarquux"
TOKEN = next(case["secret"] for case in planted(6) if case["kind"] == "github_classic")


@pytest.fixture(autouse=True)
def quick_gate(monkeypatch):
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")


def forget_on(host, *session, purge_history=False, **filters):
    return forget(host.settings, choose(host.settings, *session, **filters), purge_history=purge_history)


def test_a_forgotten_word_is_in_no_byte_of_any_host_or_of_the_remote(peer, any_remote):
    desk = peer("desk").write(f"the {WORD} plan", "said in both", session_id="doomed").write("stays", "said in both")
    desk.embed().bind(any_remote).push()
    laptop, reader = peer("laptop").bind(any_remote), peer("reader").bind(any_remote, read_only=True)
    laptop.pull(), reader.pull()
    assert all(place.holds(WORD) for place in (desk, laptop, reader, any_remote))

    assert forget_on(laptop, "doom").blocks == 2
    desk.pull(), reader.pull()

    assert not any(place.holds(WORD) for place in (desk, laptop, reader, any_remote))
    assert any_remote.texts() == desk.texts() == reader.texts() == ["said in both", "stays"]
    assert len(any_remote.rows("vectors/")) == 2


def test_it_stays_gone_after_index_pull_and_rollback(peer, folder, tiny_model, monkeypatch):
    from funes_assets.embedding.change import reembed
    from funes_assets.embedding.fill import embed_pending

    desk = peer("desk", FUNES_EMBEDDING_MODEL=tiny_model()).bind(folder)
    doomed = desk.host.write_session(f"about {WORD}", "indeed")
    desk.host.write_session("stays")
    monkeypatch.setenv("HOME", str(desk.host.home))
    ingest(desk.settings), embed_pending(desk.settings), reembed(desk.settings, tiny_model(1)), desk.push()

    forget_on(desk, doomed[:8])
    forget_sources(desk.settings)
    ingest(desk.settings), desk.pull(), rollback(desk.settings, None), desk.push()

    assert desk.texts() == folder.texts() == ["stays"]
    assert not desk.holds(WORD)


def test_a_push_that_crosses_a_forget_cleans_up_after_itself(peer, hub, dataset):
    desk = peer("desk").write("first", session_id="doomed").write("stays").embed().bind(dataset)
    desk.push()
    laptop = peer("laptop").bind(dataset)
    laptop.pull()
    laptop.write("first", f"late {WORD}", session_id="doomed").embed()
    hub.fail("POST .*/commit", lambda: forget_on(desk, "doomed"))

    laptop.push()
    desk.pull()

    assert not any(place.holds(WORD) for place in (desk, laptop, dataset))
    assert (dataset.texts(), len(dataset.rows("vectors/"))) == (["stays"], 1)


@pytest.mark.slow
def test_any_writer_finishes_an_erasure_where_there_is_no_lock(peer, s3, monkeypatch):
    desk = peer("desk").write(WORD, session_id="doomed").write("stays").embed().bind(s3)
    desk.push()
    with monkeypatch.context() as cut_short:
        cut_short.setattr("funes_assets.publish.push.settle", lambda *_: None)
        forget_on(desk, "doomed")
    assert s3.holds(WORD)

    finish_erasures(peer("laptop").bind(s3).settings)

    assert (s3.texts(), len(s3.rows("vectors/"))) == (["stays"], 1)


def test_purging_destroys_the_hubs_history_and_orphans(peer, hub, dataset):
    desk = peer("desk").write(WORD, session_id="doomed").write("stays").embed().bind(dataset)
    desk.push()
    laptop = peer("laptop").bind(dataset)
    laptop.pull()
    forget_on(desk, "doomed")
    assert WORD in spelt_out(hub.every_byte())

    forget_on(desk, "doom", purge_history=True)

    assert WORD not in spelt_out(hub.every_byte())
    assert len(hub.repos["acme/memory"].large_files) == 2
    assert (laptop.pull().forgotten, peer("new").bind(dataset).pull().blocks) == (1, 1)


def test_forgetting_offline_is_finished_by_the_next_push(peer, hub, dataset):
    desk = peer("desk").write(WORD, session_id="doomed").write("stays").bind(dataset)
    desk.push()
    hub.fail(".", 503, times=1000)

    with pytest.raises(RemoteError, match="not yet on the remote"):
        forget_on(desk, "doomed")
    assert (desk.holds(WORD), sharing_status(desk.settings).owed_tombstones) == (False, 1)
    hub.faults.clear()
    desk.push()

    assert (dataset.texts(), sharing_status(desk.settings).owed_tombstones) == (["stays"], 0)


def test_forgetting_publishes_no_backlog(peer, folder):
    desk = peer("desk").write(WORD, session_id="doomed").write("not pushed yet").embed().bind(folder)

    forget_on(desk, "doomed")

    assert (folder.segments(), folder.segments("vectors/"), len(folder.segments("tombstones/"))) == ([], [], 1)


def test_a_project_and_dates_select_together_and_spare_the_future(peer):
    desk = peer("desk")
    for day in (17, 18, 19):
        at_ms = MORNING_MS - (19 - day) * 86_400_000
        desk.write(f"shop {day}", session_id=f"a{day}", project="acme/shop", ts_ms=at_ms)
        desk.write(f"blog {day}", session_id=f"b{day}", project="blog", ts_ms=at_ms)

    forget_on(desk, project="shop", since="2026-10-18", until="2026-10-18")
    forget_on(desk, project="blog")
    desk.write("blog later", session_id="c", project="blog", ts_ms=4_102_444_800_000)

    assert desk.texts() == ["blog later", "shop 17", "shop 19"]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ({}, BadInput),
        ({"session": "", "since": "2000-01-01"}, BadInput),
        ({"session": "s"}, BadInput),
        ({"session": "x' OR '1'='1"}, NotFound),
        ({"project": "shop"}, BadInput),
        ({"since": "2026-10-20", "until": "2026-10-19"}, BadInput),
    ],
)
def test_a_selector_in_doubt_is_refused(peer, words, error):
    desk = peer("desk").write("one", project="a/shop").write("two", session_id="s2", project="b/shop")

    with pytest.raises(error):
        choose(desk.settings, **words)


@pytest.mark.parametrize("project", ["client-name", TOKEN])
def test_a_tombstone_names_no_excluded_project_and_no_secret(peer, folder, project):
    desk = peer("desk", FUNES_PUBLISH_EXCLUDE="client-*").write("one", project=project).bind(folder)

    forget_on(desk, project=project)

    assert len(folder.segments("tombstones/")) == 1
    assert not folder.holds(project)


def test_a_remote_that_is_only_read_cannot_erase_the_readers_own_history(peer, folder):
    desk = peer("desk").write(WORD, session_id="theirs").bind(folder)
    desk.push()
    [segment] = folder.segments()
    content = folder.files()[segment]
    reader = peer("reader").write("my own").bind(folder, read_only=True)
    reader.pull()

    forget_on(desk, since="2000-01-01")
    Path(folder.name, segment).write_bytes(content)
    reader.pull()

    assert reader.texts() == ["my own"]
    assert plan_binding(reader.settings, folder.name).erases == 0


def test_a_scrubbed_copy_replaces_the_published_one_whoever_scrubbed_it(peer, any_remote):
    desk = peer("desk").write(f"we sail to {WORD}", "stays").embed().bind(any_remote)
    desk.push()
    laptop = peer("laptop").bind(any_remote)
    laptop.pull()

    laptop.write("we sail to [redacted]", scrubbed=1, origin="pulled")
    erase_on_remote(laptop.settings)
    desk.push()

    assert not any(place.holds(WORD) for place in (desk, laptop, any_remote))
    assert any_remote.texts() == desk.texts() == ["stays", "we sail to [redacted]"]
    assert len(any_remote.rows("vectors/")) == 1


def test_a_row_flagged_in_a_rewrite_is_withheld_until_it_is_scrubbed(peer, folder):
    secret, sentence = trufflehog_only()
    peer("lax").write(sentence, "stays").write(WORD, session_id="doomed").bind(folder).push()
    strict = peer("strict", FUNES_GATE_SCANNERS="builtin,trufflehog").bind(folder)
    strict.pull()

    forget_on(strict, "doomed")
    assert (folder.texts(), len(sharing_status(strict.settings).withheld)) == (["stays"], 1)
    strict.write(sentence.replace(secret, "[redacted]"), scrubbed=1, origin="pulled")
    erase_on_remote(strict.settings)

    assert folder.texts() == [sentence.replace(secret, "[redacted]"), "stays"]


def test_a_tombstone_covers_the_same_rows_by_column_as_by_block():
    rng = random.Random(3)
    blocks = [block("", seq, rng.choice("abc"), ts_ms=rng.randrange(60)) for seq in range(60)]
    for _ in range(200):
        stretches = tuple(
            Stretch(session_id=name, last_seq=rng.randrange(60), until_ms=rng.randrange(60), since_ms=since_ms)
            for name, since_ms in zip(rng.choices("ab", k=2), (None, rng.randrange(30)), strict=True)
        )
        ids = frozenset(one.block_id for one in rng.sample(blocks, rng.randrange(3)))
        cover = Cover([Tombstone(selector=Selector(), at_ms=0, sessions=stretches, block_ids=ids)])

        assert cover.has_rows(block_keys(blocks)).to_pylist() == [cover.has_block(one) for one in blocks]


def test_a_session_takes_along_its_children_s_children(peer):
    desk = peer("desk").write("top", session_id="top").write("stays")
    desk.write("kid", session_id="kid", parent_session_id="top").write("grand", session_id="g", parent_session_id="kid")

    assert forget_on(desk, "top").blocks == 3
    assert desk.texts() == ["stays"]


def test_what_was_forgotten_while_unbound_leaves_the_remote_at_the_next_push(peer, folder):
    desk = peer("desk").write(f"the {WORD} plan", session_id="doomed").bind(folder)
    desk.push()
    unbind(desk.settings)
    forget_on(desk, project="shop")
    peer("laptop").write("the same project, and never on the desk", session_id="theirs").bind(folder).push()

    desk.bind(folder).push()

    assert folder.texts() == ["the same project, and never on the desk"]
    assert not folder.holds(WORD)
