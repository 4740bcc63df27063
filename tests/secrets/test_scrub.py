import base64
import io

import pyarrow.parquet as pq
import pytest

from funes_assets.curate.scrub import scrub
from funes_assets.publish.push import publish
from recall_service.errors import ScanFailed
from recall_service.settings import load_settings
from recall_service.store.memory import Memory
from recall_service.store.writer import put_blocks
from recall_service.sync.bind import bind
from recall_service.sync.pull import pull
from tests.support.blocks import block, session
from tests.support.plant import planted
from tests.support.scanner_fixtures import trufflehog_only

TOKEN = next(case["secret"] for case in planted(21) if case["kind"] == "github_classic")
SECRET, SENTENCE = trufflehog_only()


def texts(settings):
    return [stored.text for stored in Memory(settings.memory_dir).blocks()]


def files_with(secret, files):
    """Raw or decoded, and in the lower case that a text index keeps."""

    def readable(path, content):
        return str(pq.read_table(io.BytesIO(content)).to_pylist()).encode() if path.endswith(".parquet") else content

    return [path for path, content in files if secret.lower().encode() in readable(path, content).lower()]


def under(*folders):
    return [(str(path), path.read_bytes()) for folder in folders for path in folder.rglob("*") if path.is_file()]


def test_scrub_redacts_text_and_labels_by_both_scanners_and_erases_the_old_bytes(each_trufflehog):
    settings = load_settings()
    memory = Memory(settings.memory_dir)
    encoded = base64.b64encode(SENTENCE.encode()).decode()
    old = session("nothing here", "filler " * 212 + f"{TOKEN} across chunks", SENTENCE, f"data: {encoded}")
    put_blocks(memory, [*old, block("a label", 4, project=f"shop-{TOKEN}")])
    assert files_with(TOKEN[4:], under(settings.home))

    report = scrub(settings)

    assert (report.scanned, sorted(place.seq for place in report.scrubbed)) == (5, [1, 2, 3, 4])
    assert report.still_flagged == []
    assert texts(settings)[2:] == ["gitlab handed me [REDACTED] this morning", "data: [REDACTED]", "a label"]
    assert [stored.scrubbed for stored in memory.blocks()] == [0, 1, 1, 1, 1]
    assert [found for secret in (TOKEN[4:], SECRET) for found in files_with(secret, under(settings.home))] == []


def test_neither_reading_the_source_again_nor_a_second_scrub_changes_the_result(settings, memory):
    put_blocks(memory, session(SENTENCE))
    scrub(settings)
    put_blocks(memory, session(SENTENCE))

    assert scrub(settings).scrubbed == []
    assert SECRET not in texts(settings)[0]


def test_a_value_that_is_not_there_as_written_is_reported_and_stays_withheld(settings, memory, tmp_path):
    put_blocks(memory, session("\0".join(SENTENCE), "fine"))
    bind(settings, str(tmp_path / "remote"))

    report = scrub(settings)

    assert [(place.seq, place.detectors) for place in report.still_flagged] == [(0, ("trufflehog:Gitlab",))]
    assert (publish(settings).blocks, publish(settings).withheld) == (1, 1)


def test_a_withheld_block_leaves_once_it_is_scrubbed(settings, memory, tmp_path):
    put_blocks(memory, session(SENTENCE))
    bind(settings, str(tmp_path / "remote"))
    assert publish(settings).withheld == 1

    scrub(settings)
    publish(settings)

    assert files_with("[REDACTED] this morning", under(tmp_path / "remote"))
    assert files_with(SECRET, under(tmp_path / "remote")) == []


def test_a_scrub_on_any_host_reaches_the_hub_its_history_and_the_other_hosts(hub, new_host):
    desk, laptop = new_host("desk", FUNES_GATE_SCANNERS="builtin").settings, new_host("laptop").settings
    put_blocks(Memory(desk.memory_dir), session(SENTENCE, "fine"))
    bind(desk, "acme/memory")
    publish(desk)
    bind(laptop, "acme/memory")
    assert files_with(SECRET, hub.every_byte())

    report = scrub(laptop, purge_history=True)
    pull(desk)

    assert (len(report.scrubbed), report.remote_error) == (1, None)
    assert texts(desk) == texts(laptop) == ["gitlab handed me [REDACTED] this morning", "fine"]
    assert files_with(SECRET, [*hub.every_byte(), *under(desk.home, laptop.home)]) == []


def test_an_outage_stops_only_the_remotes_half_and_the_next_push_finishes_it(hub, host, new_host):
    lax = new_host("lax", FUNES_GATE_SCANNERS="builtin", FUNES_HOME=str(host.settings.home)).settings
    put_blocks(Memory(lax.memory_dir), session(SENTENCE))
    bind(lax, "acme/memory")
    publish(lax)
    hub.fail(".", 401, times=1000)

    done = host.attempt("scrub")
    hub.faults.clear()
    publish(host.settings)

    assert (done.returncode, "not scrubbed yet" in done.stderr) == (1, True)
    assert SECRET not in done.stdout + done.stderr + texts(lax)[0]
    assert files_with(SECRET, hub.repos["acme/memory"].files.items()) == []


@pytest.mark.parametrize("reviewed", [False, True])
@pytest.mark.parametrize("edition", [{"text": "an edit"}, {"branch": "main"}])
def test_a_published_secret_goes_though_this_host_has_since_edited_it_out(peer, folder, monkeypatch, reviewed, edition):
    [field] = edition
    desk = peer("desk", FUNES_GATE_SCANNERS="builtin").bind(folder)
    put_blocks(desk.memory, [block(**{"text": "plain", field: SENTENCE}), block("harmless", 1)])
    desk.push()
    put_blocks(desk.memory, [block(**{"text": "plain", **edition}, edition=1), block("edited too", 1, edition=1)])
    desk.bind(folder, review=reviewed)
    del desk.host.variables["FUNES_GATE_SCANNERS"]
    assert folder.holds(SECRET)

    report = scrub(desk.settings)

    edited = "[REDACTED]" if reviewed else "an edit"
    assert folder.texts() == sorted(["harmless", edited if field == "text" else "plain"])
    assert ([place.seq for place in report.scrubbed], folder.holds(SECRET)) == ([0], False)
    assert desk.texts() == sorted([edition.get("text", "plain"), "edited too"])
    assert scrub(desk.settings).scrubbed == []


def test_a_dry_run_and_a_broken_scanner_change_nothing(settings, memory, scanner):
    put_blocks(memory, session(SENTENCE))

    assert len(scrub(settings, dry_run=True).scrubbed) == 1
    scanner.break_with("crash")
    with pytest.raises(ScanFailed):
        scrub(settings)
    assert texts(settings) == [SENTENCE]
