import os
import time

import pytest

from funes_assets.curate.notes import save_note
from funes_assets.curate.scrub import scrub
from funes_assets.gate.scan import Gate
from funes_assets.ingest.run import ingest
from funes_assets.publish import additions
from funes_assets.publish.push import publish
from funes_assets.secrets.review import rescan
from recall_service.browse.export import export_turns
from recall_service.browse.reads import READS
from recall_service.reports.secrets import list_secrets, scrub_advice
from recall_service.search.recall import Recaller
from recall_service.search.request import RecallRequest
from recall_service.settings import load_settings
from recall_service.store import memory as memory_module
from recall_service.store.writer import put_blocks
from recall_service.sync.bind import bind
from recall_service.sync.open import open_memory
from tests.secrets.test_scrub import SECRET, SENTENCE, files_with, texts, under
from tests.support.blocks import block, session

BARE = f"this morning {SECRET} was refused"
BADGE_RULE = "rules:\n  - id: acme.badge\n    name: Badge\n    pattern: '\\b(ACME-[0-9]{6})\\b'\n"


@pytest.fixture
def remote(settings, tmp_path):
    bind(settings, str(tmp_path / "remote"))
    return tmp_path / "remote"


def shown(settings):
    return [stored.text for stored in open_memory(settings).blocks()]


def with_badge_rule(settings):
    (settings.create_home() / "acme.yml").write_text(BADGE_RULE)
    return load_settings(os.environ | {"FUNES_REDACTION_RULES": "acme.yml"})


def test_what_only_trufflehog_flags_is_in_no_reply_and_stays_stored_until_scrub(each_trufflehog, memory, remote):
    settings = load_settings()
    put_blocks(memory, session(BARE, SENTENCE, "fine"))

    report = publish(settings)
    put_blocks(memory, [block(f"and later that morning, {SECRET}", 3)])

    opened = open_memory(settings)
    asked = {"get": {"session_id": "s1"}, "sketch": {"session_id": "s1"}, "scan": {"text": "morning"}}
    replies = [READS[name].answer(opened, arguments) for name, arguments in (asked | {"sessions": {}}).items()]
    replies += [Recaller(settings).recall(RecallRequest(query="morning")), list(export_turns(opened))]
    assert [("[REDACTED]*" in str(reply), SECRET in str(reply)) for reply in replies] == [(True, False)] * 6
    assert (report.blocks, report.withheld, publish(settings).withheld) == (1, 2, 3)
    assert texts(settings)[:2] == [BARE, SENTENCE]
    assert list_secrets(settings).sessions[0].masked == {"trufflehog:Gitlab": 3}

    scrub(settings)

    assert (publish(settings).withheld, scrub_advice(settings)) == (0, None)
    assert list_secrets(settings).sessions[0].redacted == {"trufflehog:Gitlab": 3}
    assert files_with(SECRET, under(settings.home, remote)) == []


def test_a_flagged_value_is_taken_back_from_the_remote_and_its_block_returns_once_scrubbed(settings, memory, remote):
    put_blocks(memory, session(BARE, "fine"))
    publish(settings)
    put_blocks(memory, [block(SENTENCE, 2)])

    publish(settings)

    assert files_with(SECRET, under(remote)) == []
    assert texts(settings) == [BARE, "fine", SENTENCE]
    scrub(settings)
    assert files_with("morning [REDACTED] was refused", under(remote))


def test_a_value_flagged_late_in_a_push_is_in_no_commit_of_it(hub, memory, monkeypatch):
    settings = load_settings()
    monkeypatch.setattr(additions, "TARGET_ROWS", 1)
    monkeypatch.setattr(memory_module, "BATCH_BLOCKS", 1)
    put_blocks(memory, session(BARE, "fine", SENTENCE))
    bind(settings, "acme/memory")

    assert publish(settings).blocks == 1
    assert files_with(SECRET, hub.every_byte()) == []


def test_a_known_value_leaves_the_names_of_earlier_and_later_branches(host, settings, memory, remote):
    def work_on_the_branch():
        transcript = host.transcript(host.write_session("fine"))
        transcript.write_text(transcript.read_text().replace('"cwd"', f'"gitBranch": "try-{SECRET}", "cwd"'))
        ingest(settings)
        publish(settings)
        return [stored.branch for stored in memory.blocks() if stored.text == "fine"]

    assert work_on_the_branch() == [f"try-{SECRET}"]

    save_note(settings, f"The VPN needs a key. <private>{SECRET}</private>")

    assert work_on_the_branch() == ["try-[REDACTED]"] * 2
    assert files_with(SECRET, under(settings.home, remote)) == []


def test_a_branch_with_a_value_that_is_flagged_in_the_same_push_is_in_no_commit(hub, memory):
    settings = load_settings()
    put_blocks(memory, [block("fine", branch=f"try-{SECRET}"), block(SENTENCE, 1)])
    bind(settings, "acme/memory")

    assert [publish(settings).blocks, publish(settings).blocks] == [0, 1]
    assert files_with(SECRET, hub.every_byte()) == []


def test_a_secret_in_a_note_leaves_published_blocks_and_later_notes(settings, memory, remote):
    put_blocks(memory, session(BARE))
    publish(settings)

    save_note(settings, f"The VPN needs a key. <private>{SECRET}</private>")
    later = save_note(settings, f"Try {SECRET} again")

    assert later.redacted
    assert files_with(SECRET, under(settings.home, remote)) == []
    assert files_with("morning [REDACTED] was refused", under(remote))


def test_a_skill_that_repeats_a_known_secret_is_stopped(settings, memory):
    gate = Gate(settings)
    gate.screen_blocks(session(SENTENCE))

    assert gate.screen_files({"skills/deploy/1": BARE.encode()}) == {"skills/deploy/1": ("known:trufflehog:Gitlab",)}


def test_a_finding_that_is_not_there_as_written_masks_its_whole_block(settings, memory):
    put_blocks(memory, blocks := session("\0".join(SENTENCE)))

    Gate(settings).screen_blocks(blocks)

    assert shown(settings) == ["[REDACTED]".ljust(len(blocks[0].text), "*")]


def test_a_new_rule_masks_stored_text_and_closes_the_gate_until_scrub(host, settings, remote):
    host.write_session("my badge is ACME-123456 now")
    ingest(settings)
    assert scrub_advice(settings) is None
    stricter = with_badge_rule(settings)
    assert "predate" in scrub_advice(stricter)

    ingest(stricter)

    assert (shown(stricter), texts(stricter)) == (["my badge is [REDACTED]* now"], ["my badge is ACME-123456 now"])
    assert "still in 1 stored block" in scrub_advice(stricter)
    assert publish(stricter).withheld == 1
    scrub(stricter)
    assert (shown(stricter), scrub_advice(stricter)) == (["my badge is [REDACTED] now"], None)


def test_a_search_for_text_that_looks_like_an_option_is_masked_by_a_new_rule(host, settings, memory):
    put_blocks(memory, session("badge --help ACME-123456"))
    (settings.home / "acme.yml").write_text(BADGE_RULE)
    host.variables["FUNES_REDACTION_RULES"] = "acme.yml"

    assert "badge --help [REDACTED]" in host.run("scan", "--", "--help")


def test_a_review_goes_on_where_it_stopped_and_a_removed_rule_takes_its_masks_along(settings, memory, monkeypatch):
    monkeypatch.setattr(memory_module, "BATCH_BLOCKS", 2)
    put_blocks(memory, [one for name in "abc" for one in session(*["badge ACME-123456"] * 3, session_id=name)])
    stricter, calls = with_badge_rule(settings), 0

    while "predate today's redaction rules." in scrub_advice(stricter) and calls < 9:
        rescan(stricter, deadline=time.monotonic())
        calls += 1

    assert (calls > 1, set(shown(stricter))) == (True, {"badge [REDACTED]*"})
    rescan(settings)
    assert set(shown(settings)) == {"badge ACME-123456"}


def test_scrub_finds_the_bare_reply_to_an_ask_and_its_repeats_and_a_dry_run_counts_them(settings, memory):
    put_blocks(memory, session(BARE, "What is the password?", SECRET))

    assert sorted(place.seq for place in scrub(settings, dry_run=True).scrubbed) == [0, 2]
    assert shown(settings) == [BARE, "What is the password?", SECRET]
    scrub(settings)
    assert texts(settings) == ["this morning [REDACTED] was refused", "What is the password?", "[REDACTED]"]
