"""Reading a remote never waits for it, once there is a cache."""

import subprocess
import sys
import time

import pytest

from pipelines.cli.bind import bind_with_confirmation
from recall_service.errors import BadInput, RemoteMissing, TokenRefused
from recall_service.sync.freshness import refresh_in_background, staleness
from recall_service.sync.mirror import LastPull, bound_mirrors
from recall_service.sync.open import open_memory
from recall_service.times import DAY_MS, now_ms


@pytest.fixture
def desk(peer, dataset, monkeypatch):
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")
    desk = peer("desk").write("the queue lost jobs").embed().bind(dataset)
    desk.push()
    return desk


def texts(memory):
    return sorted(block.text for block in memory.blocks())


def imported_by(host, code):
    listing = f"import sys; from recall_service.settings import load_settings; {code}; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", listing], env=host.env, capture_output=True, text=True, check=True)
    return set(done.stdout.split())


def test_another_memory_has_a_cache_of_its_own_and_then_needs_no_request(desk, peer, hub):
    reader = peer("reader").write("my own")
    assert texts(open_memory(reader.settings, "acme/memory")) == ["the queue lost jobs"]
    hub.requests.clear()

    again = open_memory(reader.settings, "hf://datasets/acme/memory")
    refresh_in_background(reader.settings, "acme/memory")

    assert (texts(again), reader.texts()) == (["the queue lost jobs"], ["my own"])
    assert (hub.requests, staleness(reader.settings, "acme/memory")) == ([], None)


def test_a_name_that_holds_no_memory_leaves_no_cache(peer, hub, tmp_path):
    reader = peer("reader")

    for name in ("acme/nothing", str(tmp_path / "absent"), str(tmp_path / "home")):
        with pytest.raises(RemoteMissing):
            open_memory(reader.settings, name)

    assert not list(reader.settings.home.glob("others/*"))


@pytest.mark.parametrize("bound", [True, False])
def test_an_old_cache_refreshes_behind_the_querys_back(desk, peer, hub, dataset, bound):
    reader, name = peer("reader", FUNES_RECALL_REFRESH_AFTER_S="0"), None if bound else "acme/memory"
    if bound:
        reader.bind(dataset, read_only=True).pull()
    memory = open_memory(reader.settings, name)
    desk.write("news", session_id="s2").push()

    refresh_in_background(reader.settings, name)
    assert "news" not in texts(memory)

    deadline = time.monotonic() + 120
    while "news" not in texts(memory):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_new_reader_of_a_large_memory_answers_from_part_of_it_and_says_so(desk, peer, dataset, monkeypatch):
    for number in range(4):
        desk.write(f"queue {number}", session_id=f"s{number + 2}").push()
    monkeypatch.setattr("pipelines.cli.bind.READER_WAITS_S", 0)
    monkeypatch.setattr("recall_service.sync.download.BATCH_BLOCKS", 0)
    monkeypatch.setattr("pipelines.cli.bind.refresh_in_background", lambda *_: started.append(True))
    reader, started = peer("reader"), []

    bind_with_confirmation(reader.settings, dataset.name, read_only=True)

    assert (len(reader.texts()), started, "Only part of" in staleness(reader.settings)) == (2, [True], True)
    reader.pull()
    assert (reader.texts(), reader.pending(), staleness(reader.settings)) == (desk.texts(), 4, None)


def test_an_old_cache_says_its_age(desk):
    bound_mirrors(desk.settings)[0].records.write("last-pull", LastPull(succeeded_ms=now_ms() - 3 * DAY_MS))

    assert "pulled 3 days ago" in staleness(desk.settings)


def test_a_query_and_an_idle_pull_import_nothing_heavy(desk):
    query = "from recall_service.sync.freshness import *; s = load_settings(); refresh_in_background(s); staleness(s)"
    idle = "from recall_service.sync.pull import pull; pull(load_settings())"

    assert not imported_by(desk.host, query) & {"pyarrow", "huggingface_hub", "fsspec", "filelock"}
    assert not imported_by(desk.host, idle) & {"pyarrow", "lance"}


def test_a_read_only_host_needs_a_read_token_and_the_base_install_and_never_writes(desk, peer, hub, dataset):
    reader = peer("reader", HF_TOKEN=hub.read_token).write("my own", session_id="s3")
    hub.requests.clear()

    modules = imported_by(
        reader.host,
        "from pipelines.cli.bind import bind_with_confirmation as bind;"
        "bind(load_settings(), 'acme/memory', read_only=True)",
    )

    assert reader.texts() == ["my own", "the queue lost jobs"]
    assert not modules & {"funes_assets", "polars", "dagster", "datasets", "kingfisher_sdk"}
    with pytest.raises(BadInput, match="read-only"):
        reader.push()
    assert all(request.startswith("GET") for request in hub.requests)


def test_a_private_remote_needs_a_token(desk, peer, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")

    with pytest.raises(TokenRefused):
        open_memory(peer("stranger").settings, "acme/memory")
