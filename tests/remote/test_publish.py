"""What a push sends, and what it keeps at home."""

import os
import subprocess
import sys

import msgspec
import pytest

from funes_assets.publish.push import preview_gate
from recall_service.errors import BadInput, ScanFailed
from recall_service.store.calls import count_call
from recall_service.store.writer import put_blocks
from recall_service.sync.hosts import read_fleet
from recall_service.sync.mirror import bound_mirrors
from recall_service.sync.sharing import sharing_status
from tests.support.blocks import block
from tests.support.fleet import MODEL, View, spelt_out, vector_of
from tests.support.plant import planted
from tests.support.scanner_fixtures import FAULTS, trufflehog_only

TOKEN = next(case["secret"] for case in planted(5) if case["kind"] == "github_classic")


def test_another_host_gets_the_same_blocks_and_vectors(peer, any_remote):
    desk = peer("desk").write("why did the queue go", "it lost jobs 日本語\0 " * 300, cwd="/srv/hidden-path").embed()
    desk.bind(any_remote).push()

    laptop = peer("laptop").bind(any_remote, read_only=True)
    laptop.pull()

    travelled = [
        msgspec.structs.replace(one, cwd=None, origin="pulled", remote=bound_mirrors(laptop.settings)[0].remote)
        for one in desk.memory.blocks()
    ]
    assert list(laptop.memory.blocks()) == travelled
    assert (laptop.memory.state.model, laptop.pending()) == (MODEL, 0)
    for row in laptop.memory.vectors(MODEL).to_table().to_pylist():
        assert row["vector"] == vector_of(row["text_hash"], MODEL).tolist()
    assert not any_remote.holds("hidden-path")


def test_a_push_with_nothing_new_makes_no_commit_and_starts_no_scanner(peer, hub, dataset, scanner):
    desk = peer("desk").write("clean", trufflehog_only()[1]).embed().bind(dataset)
    desk.push()
    before = len(hub.commits), len(scanner.runs)
    hub.requests.clear()

    report = desk.push()

    assert (len(hub.commits), len(scanner.runs)) == before
    assert (report.blocks, report.withheld) == (0, 1)
    assert set(hub.requests) == {"GET /api/datasets/acme/memory"}


def test_a_later_push_is_one_commit_and_one_scan_of_what_is_new(peer, hub, dataset, scanner):
    desk = peer("desk").write("first").embed().bind(dataset)
    desk.push()
    scans_a_push = len(scanner.runs)

    report = desk.write("second", session_id="s2").embed().push()

    assert (report.blocks, report.vectors, len(hub.commits)) == (1, 1, 2)
    assert len(scanner.runs) <= 2 * scans_a_push
    assert dataset.texts() == ["first", "second"]
    assert len(dataset.rows("vectors/")) == 2


def test_flagged_blocks_stay_at_home_with_their_vectors(peer, hub, dataset, each_trufflehog):
    other, sentence = trufflehog_only()
    across_chunks = "x" * 1480 + f"={TOKEN}=" + "y" * 1500
    desk = peer("desk").write("clean", sentence, across_chunks).write("in a label", session_id="s2", project=TOKEN)

    report = desk.embed().bind(dataset).push()

    assert (report.blocks, report.withheld) == (1, 3)
    assert (dataset.texts(), len(dataset.rows("vectors/"))) == (["clean"], 1)
    uploaded, status = spelt_out(hub.every_byte()), sharing_status(desk.settings)
    assert all(secret not in f"{uploaded}{status}{report}" for secret in (TOKEN, other))
    assert sorted((one.session_id, one.seq) for one in status.withheld) == [("s1", 1), ("s1", 2), ("s2", 0)]
    assert all(one.detectors for one in status.withheld)


def test_status_does_not_show_a_session_id_that_is_itself_the_secret(peer, folder):
    desk = peer("desk").write("harmless", session_id=TOKEN).bind(folder)

    desk.push()

    status = sharing_status(desk.settings)
    assert len(status.withheld) == 1
    assert TOKEN not in str(status)


def test_a_status_file_goes_through_the_gate_too(peer, folder):
    desk = peer("desk").write("clean").bind(folder)
    count_call(desk.settings, TOKEN)

    desk.push()

    assert folder.texts() == ["clean"]
    assert not folder.holds(TOKEN)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_scanner_gives_no_commit(peer, hub, dataset, scanner, fault):
    desk = peer("desk").write("clean").embed().bind(dataset)
    scanner.break_with(fault)

    with pytest.raises(ScanFailed):
        desk.push()

    assert hub.commits == []
    assert hub.repos["acme/memory"].large_files == {}


def test_a_scanner_that_breaks_after_the_first_segment_gives_no_commit(peer, hub, dataset, scanner, monkeypatch):
    monkeypatch.setattr("recall_service.store.memory.BATCH_BLOCKS", 1)
    monkeypatch.setattr("funes_assets.publish.additions.TARGET_ROWS", 1)
    desk = peer("desk").write("one", "two").bind(dataset)

    with pytest.raises(ScanFailed):
        desk.push(progress=lambda done, total: done and scanner.break_with("crash"))

    assert hub.commits == []
    assert not list(desk.settings.home.rglob("*.parquet"))


def test_a_preview_uploads_nothing_and_clears_only_what_it_saw(peer, hub, dataset):
    desk = peer("desk").write("clean", TOKEN).bind(dataset)

    preview = preview_gate(desk.settings)
    assert (preview.blocks, preview.withheld, hub.commits) == (1, 1, [])
    desk.write(f"edited to hold {TOKEN}", revision=1).write("later", session_id="s2").push()

    assert dataset.texts() == ["later"]


def test_excluded_imported_and_pulled_blocks_reach_no_remote(peer, folder, tmp_path):
    peer("laptop").write("from the laptop", session_id="theirs").embed().bind(folder).push()
    desk = peer("desk", FUNES_PUBLISH_EXCLUDE="client,/srv/private").write("mine").bind(folder)
    desk.write("by project", session_id="a", project="acme/client")
    desk.write("by folder", session_id="b", cwd="/srv/private/app")
    desk.write("imported", session_id="c", origin="imported")
    root = tmp_path / "second"
    second = View(str(root), lambda: {str(f.relative_to(root)): f.read_bytes() for f in root.rglob("*") if f.is_file()})

    desk.embed().push()
    desk.bind(second).push()

    assert (folder.texts(), len(folder.rows("vectors/"))) == (["from the laptop", "mine"], 2)
    assert (second.texts(), len(second.rows("vectors/"))) == (["mine"], 1)
    assert not folder.holds("acme/client")


def test_a_block_that_readers_would_refuse_is_withheld_alone(peer, folder):
    desk = peer("desk").write("fine").write("odd", session_id="s2", tool_name="n" * 5000).bind(folder)

    assert desk.push().withheld == 1
    assert peer("laptop").bind(folder).pull().blocks == 1


def test_an_edit_replaces_the_published_copy_on_every_host(peer, folder):
    desk, laptop = peer("desk").write("draft", "other").bind(folder), peer("laptop").bind(folder)
    desk.push()
    laptop.pull()

    desk.write("final", revision=1).push()
    laptop.pull()

    assert folder.texts() == laptop.texts() == ["final", "other"]
    assert desk.push().segments == laptop.push().segments == 0


def test_a_narrowed_push_leaves_the_backlog(peer, folder):
    desk = peer("desk").write("backlog").write("the note", session_id="n").bind(folder)

    desk.push(only="session_id = 'n'")

    assert folder.texts() == ["the note"]
    assert sharing_status(desk.settings).unpublished == 1


def test_a_remote_that_turned_public_gets_nothing(peer, hub, dataset):
    desk = peer("desk").write("private words").bind(dataset)
    assert hub.repos["acme/memory"].private

    with pytest.raises(BadInput, match="is public"):
        desk.push(progress=lambda *_: setattr(hub.repos["acme/memory"], "private", False))
    with pytest.raises(BadInput, match="is public"):
        peer("laptop").bind(dataset)

    assert hub.commits == []
    assert desk.bind(dataset, public=True).push().blocks == 1


def test_the_card_counts_until_its_owner_edits_it(peer, hub, dataset):
    desk = peer("desk").write("one", "two").bind(dataset)
    desk.push()
    desk.write("three", session_id="s2").push()
    card = dataset.files()["README.md"]
    assert b"3 blocks from 2 sessions" in card
    assert b"- funes\n" in card

    hub.repos["acme/memory"].commit({"README.md": (edited := card.replace(b"A memory", b"My memory"))})
    desk.write("four", session_id="s3").push()

    assert dataset.files()["README.md"] == edited


def test_a_card_edited_during_a_push_is_left_alone(peer, hub, dataset):
    desk = peer("desk").write("one").bind(dataset)
    hub.fail("POST .*/commit", lambda: hub.repos["acme/memory"].commit({"README.md": b"Mine."}))

    desk.push()

    assert (dataset.files()["README.md"], dataset.texts(), dataset.manifest()["format"]) == (b"Mine.", ["one"], 2)


def test_each_host_tells_the_fleet_how_it_stands(peer, folder):
    desk = peer("desk").write("sent", TOKEN).bind(folder)
    put_blocks(desk.memory, [block("another agent's", 5, "s2", agent="codex")])
    desk.push()
    count_call(desk.settings, "claude")
    desk.write("more", session_id="s3").push()

    laptop = peer("laptop").bind(folder)
    laptop.pull()

    [status] = read_fleet(laptop.settings)
    claude = status.agents["claude"]
    assert (status.host, sorted(status.agents), list(status.calls["claude"].values())) == (
        "desk",
        ["claude", "codex"],
        [1],
    )
    assert (claude.blocks, claude.unpublished, claude.withheld, claude.vectors_pending) == (3, 0, 1, 3)
    assert claude.published_ms
    assert [host.host for host in sharing_status(laptop.settings).fleet] == ["laptop", "desk"]


def test_the_remote_loads_as_a_dataset(peer, folder, tmp_path):
    peer("desk").write("one", "two").embed().bind(folder).push()
    code = (
        "import sys; from datasets import load_dataset as load;"
        "blocks, vectors = load(sys.argv[1])['train'], load(sys.argv[1], 'vectors')['train'];"
        "print(sorted(blocks['text']), len(vectors[0]['vector']))"
    )
    variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf")}

    done = subprocess.run([sys.executable, "-c", code, folder.name], env=variables, capture_output=True, text=True)

    assert done.stdout == "['one', 'two'] 8\n", done.stderr


def test_a_session_that_was_ever_in_an_excluded_folder_stays_whole_with_its_subagents(peer, folder):
    desk = peer("desk", FUNES_PUBLISH_EXCLUDE="/srv/bank").write("mine").bind(folder)
    desk.write("in the bank", session_id="bank", cwd="/srv/bank", project="bank")
    desk.write("then in /tmp", session_id="bank", place=1, cwd="/tmp", project="tmp")
    desk.write("its subagent", session_id="sub", parent_session_id="bank", cwd="/tmp", project="tmp")

    desk.push()

    assert folder.texts() == ["mine"]


def test_a_subagent_in_an_excluded_folder_keeps_home_all_that_it_reports_to(peer, folder):
    desk = peer("desk", FUNES_PUBLISH_EXCLUDE="/srv/bank").write("forked from", session_id="first").bind(folder)
    desk.write("what they found", session_id="top", parent_session_id="first", subagent=False)
    desk.write("what it found", session_id="sub", parent_session_id="top", subagent=True)
    desk.write("in the bank", session_id="subsub", parent_session_id="sub", subagent=True, cwd="/srv/bank")

    desk.push()

    assert folder.texts() == ["forked from"]
