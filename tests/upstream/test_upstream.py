"""Memories of Hugging Face's funes: read in place, imported, and never written to."""

import random
from collections import Counter
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pytest

from funes_assets.ingest.run import ingest
from recall_service.errors import BadInput
from recall_service.models.embedder import load_embedder
from recall_service.models.resolve import resolve_identity
from recall_service.remote.upstream.table import read_blocks
from recall_service.settings import load_settings
from recall_service.store.memory import Memory
from recall_service.store.patterns import is_excluded
from recall_service.sync.bind import bind
from recall_service.sync.mirror import other_mirror
from recall_service.sync.open import open_memory
from recall_service.sync.others import pull_other
from tests.support.stand_in_hub import Repo

TEXTS = ("id", "text", "session_id", "workdir", "turn_uuid", "parent_uuid", "ts", "role", "block_type", "tool_name")
SCHEMA = pa.schema(
    [(name, pa.string()) for name in (*TEXTS, "source_path", "harness", "repo")]
    + [(name, pa.int64()) for name in ("seq", "block_idx", "split_idx")]
    + [("vector", pa.list_(pa.float32(), 384))]
)
DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LONG = " ".join(f"step{number}" for number in range(700))


def rows(text, seq=0, session_id="s1", **fields):
    """A block as upstream stores it: trimmed pieces of 1,200 characters that overlap by 150."""
    starts = range(0, max(1, len(text) - 150), 1050)
    shared = {
        "session_id": session_id,
        "turn_uuid": f"t{seq}",
        "seq": seq,
        "ts": f"2026-10-19T09:00:{seq % 60:02}.000Z",
        "role": "user",
        "block_type": "text",
        "block_idx": 0,
        "workdir": "-srv-my-shop",
        "harness": "claude_code",
        "repo": "",
        "vector": [1.0] * 384,
    }
    return [shared | fields | {"text": text[at : at + 1200].strip(), "split_idx": n} for n, at in enumerate(starts)]


def write(folder, *blocks, model=DEFAULT_MODEL, drop=()):
    table = pa.Table.from_pylist([row for block in blocks for row in block], SCHEMA).drop_columns(list(drop))
    lance.write_dataset(
        table.replace_schema_metadata({"embedding_model": model}), folder / "chunks.lance", mode="overwrite"
    )
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def theirs(tmp_path):
    return write(
        tmp_path / "theirs",
        rows("Why did the deploy fail?"),
        rows(LONG, 1, role="assistant"),
        rows('[tool_use Bash] {"command": "make zebra"}', 1, block_idx=2, block_type="tool_use", tool_name="Bash"),
        rows("[tool_result Bash] exit 2", 2, block_type="tool_result", tool_name="Bash"),
        rows("Another project", 0, "s2", harness="codex", repo="acme/api acme/fork"),
    )


def test_overlapping_pieces_join_into_the_text_that_was_split(tmp_path):
    pick = random.Random(7)
    texts = [
        "".join(
            f"{pick.randrange(10**9)}é{pick.choice([' ', chr(10), '  '])}" for _ in range(pick.randrange(1, 600))
        ).strip()
        for _ in range(50)
    ]
    pieces = [[row] for seq, text in enumerate(texts) for row in rows(text, seq) * 2]
    pick.shuffle(pieces)

    found = read_blocks(lance.dataset(write(tmp_path, *pieces) / "chunks.lance"), Counter())

    assert [each.block.text for each in found] == texts


@pytest.mark.slow
def test_every_read_command_works_on_one_and_leaves_it_untouched(host, theirs):
    before = contents(theirs)

    assert "zebra" in host.json("recall", "zebra", "--memory", theirs)["hits"][0]["text"]
    assert "step699" in host.run("get", "s1", "--memory", theirs)
    assert "acme/api" in host.run("sessions", "--memory", theirs)
    assert "deploy" in host.run("sketch", "s1", "--memory", theirs)
    assert "exit 2" in host.run("scan", "exit 2", "--memory", theirs)
    assert len(host.run("export", "--memory", theirs).splitlines()) == 4
    assert host.json("status", "--memory", theirs)["vectors_pending"] == 0
    assert contents(theirs) == before


def test_it_is_searched_by_meaning_with_the_model_stamped_on_it(host, new_host, tmp_path, tiny_model):
    texts = ["Rename the logo file.", "The physician prescribed antibiotics.", "Bump the version number."]
    vectors = load_embedder(host.settings, resolve_identity(host.settings)).embed_passages(texts)
    folder = write(tmp_path / "theirs", *(rows(text, n, vector=vectors[n].tolist()) for n, text in enumerate(texts)))
    reader = new_host("reader", FUNES_EMBEDDING_MODEL=tiny_model())

    assert reader.json("recall", "doctor gave medicine", "--memory", folder)["hits"][0]["text"] == texts[1]


def test_without_its_model_it_is_searched_by_words_and_says_so(host, tmp_path):
    folder = write(tmp_path / "theirs", rows("The physician prescribed antibiotics."), model="/no/such/model")

    by_words, by_meaning = (host.attempt("recall", query, "--memory", folder) for query in ("physician", "doctor"))

    assert "antibiotics" in by_words.stdout
    assert "/no/such/model" in by_words.stdout + by_words.stderr
    assert "antibiotics" not in by_meaning.stdout


def test_the_cache_follows_what_upstream_adds_rewrites_and_removes(settings, tmp_path):
    folder = write(tmp_path / "theirs", rows("kept"), rows("before", 1), rows("removed", 2))
    cached = open_memory(settings, str(folder))
    write(folder, rows("kept"), rows("after", 1), rows("added", 3))

    pull_other(settings, other_mirror(settings, str(folder)))

    assert [block.text for block in cached.blocks()] == ["kept", "after", "added"]
    assert cached.vectors(cached.state.model).count_rows() == 3


def test_bad_rows_and_missing_columns_cost_only_themselves(settings, tmp_path):
    blocks = [rows("sound"), rows("no time", 1, ts="", vector=None), rows("no direction", 2, vector=[np.nan] * 384)]
    broken = [[rows("x", 3)[0] | {"text": None}], rows("x", 4, None), rows("x", 5, block_idx=1 << 40)]
    folder = write(tmp_path / "theirs", *blocks, *broken, drop=["harness", "repo"])

    report, cached = ingest(settings, paths=[folder]), open_memory(settings, str(folder))

    assert (report.blocks_added, report.counts()["skipped"]) == (3, 3)
    assert (cached.count(), cached.vectors(cached.state.model).count_rows()) == (3, 1)


def test_some_other_lance_table_is_refused(settings, tmp_path):
    lance.write_dataset(pa.table({"a": [1]}), tmp_path / "other" / "chunks.lance")

    with pytest.raises(BadInput, match="is not a memory of Hugging Face's funes"):
        open_memory(settings, str(tmp_path / "other"))


def test_importing_keeps_whole_blocks_once(settings, memory, theirs):
    ingest(settings, paths=[theirs], own=True)
    again = ingest(settings, paths=[theirs / "chunks.lance"], own=True)

    assert [(b.agent, b.project, b.role, b.tool_name, b.text, b.origin) for b in memory.blocks()] == [
        ("claude", "srv/my/shop", "user", None, "Why did the deploy fail?", "local"),
        ("claude", "srv/my/shop", "assistant", None, LONG, "local"),
        ("claude", "srv/my/shop", "assistant", "Bash", '{"command": "make zebra"}', "local"),
        ("claude", "srv/my/shop", "tool", "Bash", "exit 2", "local"),
        ("codex", "acme/api", "user", None, "Another project", "local"),
    ]
    assert again.sources_read == 0


@pytest.mark.parametrize("transcript_first", [True, False])
def test_a_session_that_has_a_transcript_too_is_stored_once(host, memory, tmp_path, transcript_first):
    session = host.write_session("both have this")
    shared = rows("both have this", 0, session, source_path=str(host.transcript(session)))
    folder = write(tmp_path / "theirs", shared, rows("only upstream has this", 0, "lost"))
    if transcript_first:
        ingest(host.settings)
        host.transcript(session).unlink()

    ingest(host.settings, paths=[folder], own=True)
    ingest(host.settings)

    assert sorted(block.text for block in memory.blocks()) == ["both have this", "only upstream has this"]


@pytest.mark.parametrize("pattern", ["my-shop", "/srv/my.shop", "my-*"])
def test_exclusions_hold_although_upstream_lost_the_folders_punctuation(theirs, monkeypatch, pattern):
    monkeypatch.setenv("FUNES_PUBLISH_EXCLUDE", pattern)
    settings = load_settings()

    ingest(settings, paths=[theirs], own=True)

    assert all(is_excluded([pattern], block.project, block.cwd) for block in Memory(settings.memory_dir).blocks())


def test_bind_refuses_one_and_says_how_to_migrate(settings, theirs):
    before = contents(theirs)

    with pytest.raises(BadInput, match="funes index --own"):
        bind(settings, str(theirs))

    assert contents(theirs) == before


def test_one_on_the_hub_is_read_imported_and_refused_without_a_commit(hub, memory, theirs):
    repo = hub.repos["acme/theirs"] = Repo(private=True)
    repo.commit({path.relative_to(theirs).as_posix(): content for path, content in contents(theirs).items()})
    settings, before = load_settings(), repo.head

    cached = open_memory(settings, "acme/theirs")
    ingest(settings, paths=[Path("acme/theirs")], own=True)
    with pytest.raises(BadInput, match="funes index --own acme/theirs"):
        bind(settings, "acme/theirs")

    assert LONG in [block.text for block in cached.blocks()]
    assert [block.text for block in memory.blocks()] == [block.text for block in cached.blocks()]
    assert repo.head == before


def test_an_import_gets_its_agents_cleaning(settings, memory, tmp_path):
    refused = "[tool_result Edit] The user doesn't want to proceed. To tell you how to proceed, the user said:\nNot yet"
    folder = write(
        tmp_path / "theirs",
        rows("<task-notification>done</task-notification>"),
        rows("<ide_selection>x</ide_selection>\nFix it", 1),
        rows(refused, 2, block_type="tool_result", tool_name="Edit"),
    )

    ingest(settings, paths=[folder], own=True)

    assert [block.text for block in memory.blocks("role = 'user'")] == ["Fix it", "Not yet"]
