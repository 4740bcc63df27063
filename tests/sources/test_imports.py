"""Formats with no usual place: .funes.jsonl, chat exports and agent traces."""

import io
import json
import random
import tracemalloc
import zipfile
from urllib.parse import unquote

import pytest

from funes_assets.ingest.run import check, ingest
from funes_assets.sources import chat_export, json_array, registry
from funes_assets.sources.model import Reading
from recall_service.browse.export import export_turns
from recall_service.store.memory import Memory
from tests.support.histories import CASE_NAMES, CASES, at, indexed, turns, write
from tests.support.stand_in_hub import Handler, Repo


def exported(settings, **options):
    return list(export_turns(Memory(settings.memory_dir), **options))


def test_an_export_indexed_into_an_empty_home_gives_the_same_memory(case, settings, new_host, tmp_path):
    for name in [name for name in CASE_NAMES if name.endswith("ordinary")] + ["claude-subagent", "cursor-editor"]:
        case(name)
    ingest(settings)
    ours = write(tmp_path / "all.funes.jsonl", *exported(settings))
    other = new_host("laptop").settings

    ingest(other, paths=[ours])
    imported = exported(other)
    at_home = ingest(settings, paths=[ours])
    from_transcripts = ingest(other)

    assert len({turn["harness"] for turn in exported(other)}) == 23
    assert imported == exported(other) == exported(settings)
    assert min(at_home.turns, from_transcripts.turns) > 0
    assert (at_home.blocks_added, at_home.blocks_replaced, from_transcripts.blocks_added) == (0, 0, 0)


def test_a_strict_export_loses_no_text(case, settings, new_host, tmp_path):
    case("opencode-v2-mixed")
    case("codex-ordinary")
    before = [(block.role, block.text) for block in indexed(settings)]
    strict = write(tmp_path / "strict.jsonl", *exported(settings, strict=True))

    assert [(block.role, block.text) for block in indexed(new_host("laptop").settings, strict)] == before


def test_a_check_names_each_bad_line_and_field_and_writes_nothing(settings, home):
    good = {"session_id": "s", "turn_uuid": "t", "seq": 0, "ts": at(0), "role": "user", "harness": "mine"}
    good["blocks"] = [{"block_type": "text", "text": "Hello"}]
    faults = [{"ts": "01/02/2026"}, {"harness": "Hunter 2"}, {"blocks": [{"block_type": "hunter2", "text": ""}]}]
    path = write(home / "a.funes.jsonl", good, *(good | fault for fault in faults), {"turn_uuid": "t"})
    path.write_bytes(path.read_bytes() + b'{"turn_uuid": ')

    report = check(settings, paths=[path])

    assert report.turns == 1
    assert sorted(loss.reason for loss in report.skipped) == [
        "line 2: `ts` is not a time like 2026-10-19T09:00:00Z",
        "line 3: `harness` is missing or invalid",
        "line 4: `block_type` is missing or invalid",
        "line 5: `session_id` is missing or invalid",
        "line 6: broken JSON",
    ]
    assert not settings.memory_dir.exists()


def test_a_later_export_of_the_same_chats_adds_only_what_is_new(case, settings, home):
    [archive] = case("chatgpt-export")["paths"]
    ingest(settings, paths=[archive])
    zipfile.ZipFile(archive).extractall(home / "unpacked")
    shard = home / "unpacked/conversations-001.json"
    [chat] = json.loads(shard.read_text())
    message = {"author": {"role": "user"}, "content": {"content_type": "text", "parts": ["Thanks"]}}
    chat["mapping"]["new"] = {"parent": chat["current_node"], "message": message}
    shard.write_text(json.dumps([chat | {"current_node": "new"}]))

    report = ingest(settings, paths=[home / "unpacked"])

    assert (report.sources_read, report.blocks_added) == (2, 1)


def test_an_array_reads_the_same_wherever_the_buffer_ends(monkeypatch):
    chance = random.Random(3)
    values = [1.5e-7, None, False, '{"}]\\', "é\ud83d", "😀" * 9, {"a": [{}]}]
    records = [{"n": number, "v": chance.choices(values, k=number % 6)} for number in range(40)]
    for step in range(1, 60):
        monkeypatch.setattr(json_array, "_STEP_CHARS", step)
        stream, reading = io.BytesIO(json.dumps(records, indent=step % 3 or None).encode()), Reading()

        assert list(json_array.objects(stream, lambda record: "n" in record, reading)) == records
        assert not reading.skipped


def test_a_zipped_export_is_streamed_in_far_less_memory_than_its_size(home):
    message = {"uuid": "m", "sender": "human", "created_at": at(0), "text": "word " * 20_000}
    archive = zipfile.ZipFile(home / "data.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("data/conversations.json", "w") as member:
        for number in range(1000):
            member.write(
                (b"," if number else b"[") + json.dumps({"uuid": str(number), "chat_messages": [message]}).encode()
            )
        member.write(b"]")
    [source] = registry.recognise(home / "data.zip")

    tracemalloc.start()
    count = sum(1 for _ in registry.readers()[source.reader].read(source, Reading()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert count == 1000
    assert peak < source.size_bytes / 3


@pytest.mark.parametrize(
    ("opening", "filling", "closing"), [('"😀', "word", '"'), ("[", "[],", "[]]")], ids=["text", "lists"]
)
def test_a_conversation_that_dwarfs_its_zip_costs_only_itself_and_little_memory(
    home, monkeypatch, opening, filling, closing
):
    monkeypatch.setattr(chat_export, "ALWAYS_ALLOWED_CHARS", 1 << 18)
    monkeypatch.setattr(json_array, "_STEP_CHARS", 1 << 16)

    def chat(name):
        return json.dumps({"uuid": name, "chat_messages": [{"uuid": "m", "sender": "human", "text": name}]})

    archive = zipfile.ZipFile(home / "data.zip", "w", zipfile.ZIP_DEFLATED)
    with archive, archive.open("conversations.json", "w") as member:
        member.write(f'[{chat("before")}, {{"chat_messages": [], "name": {opening}'.encode())
        member.write(filling.encode() * (2 << 20))
        member.write(f"{closing}}}, {chat('after')}]".encode())
    [source], reading = registry.recognise(home / "data.zip"), Reading()

    tracemalloc.start()
    found = [turn.session_id for turn in turns(source, reading)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert found == ["before", "after"]
    assert [reason.startswith("record") for reason in reading.skipped.elements()] == [True]
    assert peak < 10 << 20


def test_a_zip_whose_method_has_no_bound_is_refused_with_the_remedy(home, settings):
    with zipfile.ZipFile(home / "data.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("conversations.json", '[{"chat_messages": []}]')

    [loss] = ingest(settings, paths=[home / "data.zip"]).skipped

    assert "Unpack it" in loss.reason


class Browsing(Handler):
    """Adds what `datasets` asks of a Hub: one folder's listing, one path's details, and part of a file."""

    def on_tree(self, repo, rest):
        revision, _, folder = rest.partition("/")
        return [entry for entry in super().on_tree(repo, revision) if entry["path"].startswith(folder)]

    def on_paths_info(self, repo, revision):
        return [entry for entry in self.on_tree(repo, revision) if entry["path"] in unquote(self.body.decode())]

    def on_resolve(self, repo, rest):
        content = super().on_resolve(repo, rest)
        first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        return content[int(first) : int(last) + 1 if last else None]


@pytest.fixture
def laptop(hub, new_host, tmp_path):
    hub.RequestHandlerClass = Browsing
    return new_host("laptop", HF_ENDPOINT=hub.url, HF_HOME=str(tmp_path / "hf"), HF_HUB_CACHE=str(tmp_path / "hf/hub"))


@pytest.mark.slow
def test_a_dataset_on_the_hub_is_read_once_for_each_revision(hub, laptop):
    def downloads():
        return sum(request.startswith("GET") and request.endswith(".parquet") for request in hub.requests)

    repo = hub.repos["acme/traces"] = Repo()
    repo.commit({"default/train/0000.parquet": (CASES / "traces-parquet/home/traces.parquet").read_bytes()})
    expect = json.loads((CASES / "traces-parquet/expect.json").read_text())

    laptop.run("index", "acme/traces", "--no-embed")
    first, stored = downloads(), exported(laptop.settings)
    laptop.run("index", "acme/traces", "--no-embed")
    unchanged = downloads()
    repo.commit({"README.md": b"Traces"})
    laptop.run("index", "acme/traces", "--no-embed")

    assert all(want["word"] in json.dumps(stored) for want in expect["present"])
    assert 0 < first == unchanged < downloads()
    assert exported(laptop.settings) == stored


def test_a_name_that_is_neither_a_path_nor_a_dataset_says_so(laptop):
    done = laptop.attempt("index", "acme/nothing")

    assert done.returncode == 1
    assert "no file or folder here, and no dataset on the Hub" in done.stderr
