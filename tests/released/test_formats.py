"""A home and its remote in each released format. Every release must open them, so they are never made again.

They hold the demo's samples with the default model's vectors, a note, and the tombstone of one forgotten session.
In format 2 they also have an author, titles and branches, and the note is pinned.
"""

import json
import shutil
from pathlib import Path

import pytest

from funes_assets.embedding.fill import embed_pending
from funes_assets.ingest.run import ingest
from pipelines.demo import SAMPLES
from recall_service.browse.export import export_turns
from recall_service.browse.notes import list_notes
from recall_service.remote.layout import FORMAT_VERSION
from recall_service.search.recall import Recaller
from recall_service.search.request import RecallRequest
from tests.support.stand_in_hub import Repo

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
FORGOTTEN = "e25a7605-aec6-4024-9bd8-6d40fc891b4a"


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def frozen(request):
    return request.param


@pytest.fixture
def turns(frozen):
    return [json.loads(line) for line in (frozen / "export.funes.jsonl").read_bytes().splitlines()]


@pytest.fixture
def desk(peer, hub, dataset, frozen):
    files = (file for file in (frozen / "remote").rglob("*") if file.is_file())
    hub.repos[dataset.name] = Repo()
    hub.repos[dataset.name].commit(
        {file.relative_to(frozen / "remote").as_posix(): file.read_bytes() for file in files}
    )
    desk = peer("desk", FUNES_RECALL_REFRESH_AFTER_S="1e12")
    shutil.copytree(frozen / "home", desk.settings.home)
    return desk


def assert_whole(peer, turns):
    exported = list(export_turns(peer.memory))
    assert len(exported) == len(turns)
    assert [{name: now.get(name) for name in then} for now, then in zip(exported, turns, strict=True)] == turns
    assert peer.pending() == 0
    assert [note.title for note in list_notes(peer.memory)] == ["Deploys"]
    for query, answer in {"VPN": "Deploys need", "daylight saving bug": "tide"}.items():
        reply = Recaller(peer.settings).recall(RecallRequest(query=query, k=1))
        assert answer in f"{reply.hits[0].project} {reply.hits[0].text}"
        assert not reply.remarks  # One would say that the vectors went unused.


def test_every_format_up_to_the_present_one_is_frozen():
    assert [folder.name for folder in FORMATS] == [f"format-{number + 1}" for number in range(FORMAT_VERSION)]


def test_the_memory_opens_whole(desk, turns):
    assert_whole(desk, turns)
    status = desk.host.json("status")
    assert (status["sessions"], status["model"]) == (5, "sentence-transformers/all-MiniLM-L6-v2")


def test_the_remote_is_pulled_whole_into_a_new_host(desk, peer, dataset, turns):
    laptop = peer("laptop").bind(dataset, read_only=True)

    assert laptop.pull().damaged == {}
    assert_whole(laptop, [turn | {"cwd": None} for turn in turns])


def test_both_take_further_writes_and_nothing_comes_twice_or_comes_back(desk, peer, dataset):
    before = desk.texts()
    ingest(desk.settings, paths=[SAMPLES], own=True)
    desk.push()  # What newer readers corrected.
    desk.write("written by a later release", session_id="later")
    embed_pending(desk.settings)

    assert desk.push().blocks == 1
    laptop = peer("laptop").bind(dataset)
    laptop.pull()
    assert desk.texts() == laptop.texts() == dataset.texts() == sorted([*before, "written by a later release"])
    assert (laptop.pending(), desk.memory.count(f"session_id = '{FORGOTTEN}'")) == (0, 0)
