import json
import subprocess
import time

import pytest
from msgspec.structs import replace

from funes_assets.ingest import batches
from funes_assets.ingest.run import ingest
from recall_service.browse.export import export_turns
from recall_service.errors import ScanFailed
from recall_service.reports.status import memory_status
from recall_service.search.recall import Recaller
from recall_service.search.request import RecallRequest
from recall_service.settings import load_settings
from recall_service.store import writer
from recall_service.store.context_cuts import last_cut_ms
from recall_service.store.memory import Memory
from recall_service.store.patterns import is_excluded
from recall_service.text import ASK_MARK, JSON_MARK, quote
from recall_service.times import iso
from tests.support.plant import planted
from tests.support.projects import project_of


def texts(memory):
    return [block.text for block in memory.blocks()]


def github_token():
    return next(case["secret"] for case in planted(3) if case["kind"] == "github_classic")


def append(host, session, role, content):
    record = {"type": role, "uuid": str(hash(str(content))), "message": {"role": role, "content": content}}
    with host.transcript(session).open("a") as transcript:
        transcript.write(json.dumps(record) + "\n")


def test_an_unchanged_source_is_not_read_again_and_a_grown_one_adds_only_its_new_turns(host, settings, memory):
    session = host.write_session("one", "two")
    assert ingest(settings).blocks_added == 2
    assert ingest(settings).sources_read == 0
    host.write_session("three", session=session)
    report = ingest(settings)
    assert (report.turns, report.blocks_added) == (1, 1)
    assert texts(memory) == ["one", "two", "three"]


def test_a_secret_in_text_or_in_a_label_reaches_no_file(host, settings, memory):
    token = github_token()
    host.write_session(f"use {token} for it", cwd=f"/srv/{token}")
    ingest(settings)
    assert texts(memory) == ["use [REDACTED] for it"]
    assert token not in str(memory.chunks().to_table().to_pylist())
    assert not [path for path in settings.home.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]


def test_without_a_working_redactor_nothing_is_stored_or_marked_as_read(host, settings, memory, monkeypatch):
    host.write_session("hello")
    with monkeypatch.context() as patch, pytest.raises(ScanFailed):
        patch.setenv("FUNES_REDACTION_RULES", str(host.home / "missing.yml"))
        ingest(load_settings())
    assert memory.count() == 0
    assert ingest(settings).blocks_added == 1


def test_a_source_is_not_marked_as_read_when_one_of_its_batches_is_lost(host, settings, memory, monkeypatch):
    host.write_session("first", "second", "third")
    monkeypatch.setattr(batches, "BATCH_BLOCKS", 1)
    put_offer = writer.put_offer

    def failing_once(memory, offer, **options):
        if offer.rows["text"][0].as_py() == "first":
            raise OSError("No space left on device")
        return put_offer(memory, offer, **options)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(writer, "put_offer", failing_once)
        ingest(settings)
    ingest(settings)
    assert texts(memory) == ["first", "second", "third"]


def test_private_text_payloads_and_our_own_output_are_left_out(host, settings, memory):
    session = host.write_session("keep <private>hidden</private>this", "see data:image/png;base64,iVBORw0KGgo= here")
    append(
        host,
        session,
        "assistant",
        [{"type": "tool_use", "id": "1", "name": "mcp__funes__recall", "input": {"query": "q"}}],
    )
    append(
        host,
        session,
        "assistant",
        [{"type": "tool_use", "id": "2", "name": "Bash", "input": {"command": "funes recall q"}}],
    )
    append(host, session, "user", [{"type": "tool_result", "tool_use_id": "2", "content": quote("an old passage")}])
    ingest(settings)
    assert texts(memory) == ["keep this", "see data:image/png;base64,… here"]


def test_a_session_that_ask_started_stays_out_as_it_grows(host, settings, memory):
    session = host.write_session(f"{ASK_MARK}\nAnswer from these passages")
    ingest(settings)
    host.write_session("and then?", "an answer", session=session)
    ingest(settings)
    assert texts(memory) == []


def test_an_excluded_project_is_read_once_the_exclusion_is_lifted(host, settings, memory):
    host.write_session("client work", cwd="/srv/client/api")
    host.write_session("own work")
    settings.create_home()
    settings.config_file.write_text('[index]\nexclude = ["/srv/client"]\n')
    assert ingest(load_settings()).excluded_turns == 1
    assert texts(memory) == ["own work"]
    ingest(settings)
    assert sorted(texts(memory)) == ["client work", "own work"]


def test_a_broken_line_is_counted_with_its_path(host, settings, memory):
    session = host.write_session("before")
    with host.transcript(session).open("a") as transcript:
        transcript.write('{"type": "user", broken\n')
    host.write_session("after", session=session)
    ingest(settings)
    status = memory_status(settings)
    assert texts(memory) == ["before", "after"]
    assert [(loss.path, loss.count) for loss in status.skipped_by_source] == [(str(host.transcript(session)), 1)]


def test_a_file_from_elsewhere_is_an_import_until_it_is_adopted(new_host, settings, memory):
    other = new_host("other")
    path = other.transcript(other.write_session("from a colleague"))
    ingest(settings, paths=[path])
    assert [block.origin for block in memory.blocks()] == ["imported"]
    ingest(settings, paths=[path], own=True)
    assert [block.origin for block in memory.blocks()] == ["local"]


def test_a_passed_deadline_leaves_the_rest_for_later(host, settings):
    host.write_session("later")
    assert ingest(settings, deadline=time.monotonic()).sources_left == 1
    assert ingest(settings).blocks_added == 1


def test_a_strict_export_has_only_the_open_format_s_fields(host, settings, memory):
    host.write_session("one", "two")
    ingest(settings)
    turns = list(export_turns(memory, strict=True))
    assert [turn["seq"] for turn in turns] == [0, 1]
    assert turns[0].keys() == {"format", "session_id", "turn_uuid", "seq", "ts", "role", "harness", "cwd", "blocks"}
    assert turns[0]["blocks"] == [{"block_type": "text", "text": "one"}]


@pytest.mark.parametrize(
    "address",
    [
        "git@github.com:acme/shop.git",
        "https://deploy:pass@git.example.com/acme/shop",
        "ssh://git@git.example.com:2222/group/acme/shop.git/",
    ],
)
def test_a_checkout_is_named_by_its_remote(tmp_path, address):
    subprocess.run(["git", "init", "-q", tmp_path / "clone"], check=True)
    subprocess.run(["git", "-C", tmp_path / "clone", "remote", "add", "origin", address], check=True)
    assert project_of(str(tmp_path / "clone" / "src")) == project_of(None, address) == "acme/shop"


def test_without_a_checkout_a_project_is_the_folder_that_the_session_started_in():
    assert project_of("/gone/shop/src", started_in="/gone/shop") == "shop"
    assert project_of("C:\\work\\shop\\") == "shop"


@pytest.mark.parametrize(
    ("pattern", "excluded"),
    [("acme/shop", True), ("Shop", True), ("acme/*", True), ("/srv", True), ("/srv/sho", False), ("shopping", False)],
)
def test_an_exclusion_names_a_project_or_a_folder(pattern, excluded):
    assert is_excluded([pattern], "acme/shop", "/srv/shop/src") is excluded


def shell(host, session, command, output):
    call = {"type": "tool_use", "id": command, "name": "Bash", "input": {"command": command, "description": "Look"}}
    append(host, session, "assistant", [call])
    append(host, session, "user", [{"type": "tool_result", "tool_use_id": command, "content": output}])


def test_only_what_the_memory_printed_is_taken_out_of_a_block(host, settings, memory):
    printed = json.dumps(JSON_MARK | {"hits": [{"text": "an old } passage"}]})
    session = host.write_session(f"it printed {printed} so never use redis")
    shell(host, session, 'cd /srv && funes recall "a; b" | tail -n +3', "an old passage without its marker")
    shell(host, session, "funes recall x --json && pytest", f"{printed}\n3 failed")
    shell(host, session, "log show", "connecting to <private>\ndisk full")
    ingest(settings)
    assert texts(memory) == [
        "it printed  so never use redis",
        "command: funes recall x --json && pytest\ndescription: Look",
        "\n3 failed",
        "command: log show\ndescription: Look",
        "connecting to <private>\ndisk full",
    ]


def test_a_session_stays_out_after_it_leaves_an_excluded_folder(host, memory, monkeypatch):
    monkeypatch.setenv("FUNES_INDEX_EXCLUDE", "/srv/bank")
    session = host.write_session("the bank's ledger", cwd="/srv/bank")
    ingest(load_settings())
    host.write_session("more on the ledger", session=session, cwd="/tmp")
    assert ingest(load_settings()).excluded_turns == 1
    assert texts(memory) == []


def test_an_exclusion_holds_in_a_subfolder_and_for_a_checkout_that_is_gone(tmp_path):
    (tmp_path / "skunkworks" / ".git").mkdir(parents=True)
    assert is_excluded(["skunkworks"], "acme/other", str(tmp_path / "skunkworks" / "src"))
    assert is_excluded(["acme/payroll"], "payroll", "/gone/payroll")
    assert not is_excluded(["acme/*", "acme/payroll"], "shop", "/gone/shop")


def saved(path, turns, encoding="utf-8"):
    path.write_text("".join(json.dumps(turn) + "\n" for turn in turns), encoding=encoding)
    return path


def test_a_strict_export_of_this_memory_adds_nothing(host, settings, memory, tmp_path):
    host.write_session("one", "two")
    ingest(settings)
    path = saved(tmp_path / "strict.funes.jsonl", export_turns(memory, strict=True))
    assert ingest(settings, paths=[path]).blocks_added == 0


@pytest.mark.parametrize("step", [1, -1])
def test_a_strict_export_adds_nothing_to_transcripts_that_are_read_with_it(host, settings, memory, new_host, step):
    transcript = host.transcript(host.write_session("one", "two"))
    ingest(settings)
    path = saved(host.home / "strict.funes.jsonl", export_turns(memory, strict=True))
    other = new_host("other").settings
    ingest(other, paths=[transcript, path][::step], own=True)
    assert texts(Memory(other.memory_dir)) == ["one", "two"]


@pytest.mark.parametrize("comes_in", ["the same batch", "a later batch", "a later run"])
def test_a_record_that_is_written_again_keeps_its_place(host, settings, memory, monkeypatch, comes_in):
    path = host.transcript(host.write_session("one", "two", "three"))
    if comes_in == "a later batch":
        monkeypatch.setattr(batches, "BATCH_BLOCKS", 3)
    elif comes_in == "a later run":
        ingest(settings)
    path.write_bytes(path.read_bytes() + path.read_bytes().splitlines(keepends=True)[0])
    assert ingest(settings).blocks_replaced == 0
    assert texts(memory) == ["one", "two", "three"]


def test_a_repository_with_an_unencodable_name_stops_nothing(host, settings, memory):
    meta = {"id": "s1", "cwd": "/gone/shop", "git": {"repository_url": "https://example.com/acme/sh\ud83dop"}}
    prompt = {"type": "message", "role": "user", "content": "one"}
    (folder := host.home / ".codex/sessions").mkdir(parents=True)
    records = [{"type": "session_meta", "payload": meta}, {"type": "response_item", "payload": prompt}]
    saved(folder / "rollout-1.jsonl", records)
    assert ingest(settings).skipped == []
    assert [(block.text, block.project) for block in memory.blocks()] == [("one", "acme/sh\ufffdop")]


def test_a_scrubbed_block_stays_scrubbed_through_an_export(host, settings, memory, new_host, tmp_path):
    session = host.write_session("the code is wombat")
    ingest(settings)
    writer.put_blocks(memory, [replace(block, text="the code is [REDACTED]", scrubbed=1) for block in memory.blocks()])
    other = new_host("other").settings
    ingest(other, paths=[saved(tmp_path / "all.funes.jsonl", export_turns(memory))])
    ingest(other, paths=[host.transcript(session)])
    assert texts(Memory(other.memory_dir)) == ["the code is [REDACTED]"]


def test_an_absurd_id_breaks_no_read_and_utf_16_is_named(settings, memory, tmp_path):
    labels = {"session_id": "s" * 5000, "turn_uuid": "t", "seq": 0, "ts": "2026-10-19T09:00:00Z", "harness": "mine"}
    turn = labels | {"role": "user", "blocks": [{"block_type": "text", "text": "quokka"}]}
    paths = [saved(tmp_path / "a.funes.jsonl", [turn]), saved(tmp_path / "b.funes.jsonl", [turn], "utf-16")]
    assert ["UTF-16" in loss.reason for loss in ingest(settings, paths=paths).skipped] == [True]
    assert Recaller(settings).recall(RecallRequest(query="quokka")).hits[0].text == "quokka"


def test_a_compaction_is_recorded_also_when_no_turn_follows_it(host, settings):
    session = host.write_session("one")
    ingest(settings)
    with host.transcript(session).open("a") as transcript:
        print(
            json.dumps({"type": "system", "subtype": "compact_boundary", "timestamp": "2026-10-19T10:00:00Z"}),
            file=transcript,
        )

    ingest(settings)

    assert iso(last_cut_ms(settings.memory_dir, session)) == "2026-10-19T10:00:00Z"


def test_an_exclusion_covers_a_folder_whose_repository_only_a_later_source_names(host, memory, monkeypatch):
    host.write_session("by claude", cwd="/srv/sync")
    about = {"id": "c1", "cwd": "/srv/sync", "git": {"repository_url": "git@example.org:acme/git-sync.git"}}
    rollout = host.home / ".codex/sessions/rollout-2026-10-19T09-00-00-c1.jsonl"
    rollout.parent.mkdir(parents=True)
    rollout.write_text(json.dumps({"type": "session_meta", "payload": about}) + "\n")
    monkeypatch.setenv("FUNES_INDEX_EXCLUDE", "acme/git-sync")

    assert (ingest(load_settings()).excluded_turns, memory.count()) == (1, 0)
