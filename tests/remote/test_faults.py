"""Whatever the network or the other hosts do, nothing is lost and nothing is doubled."""

import random
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from funes_assets.curate.forget import forget
from funes_assets.publish.merging import merge_group
from funes_assets.publish.push import merge_remote
from recall_service.errors import Offline, RemoteError, RemoteMissing, TokenRefused
from recall_service.store.ledger import read_outcomes
from recall_service.store.tombstones import Selector
from recall_service.sync.freshness import staleness
from recall_service.sync.mirror import bound_mirrors
from recall_service.sync.sharing import sharing_status
from tests.support.scanner_fixtures import trufflehog_only

QUICK = {"FUNES_GATE_SCANNERS": "builtin"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["folder", "dataset"])
def test_eight_hosts_at_once_lose_and_double_nothing(peer, request, kind):
    remote = request.getfixturevalue(kind)
    hosts = [peer(f"host{n}", **QUICK).write(f"by {n}", session_id=f"s{n}").bind(remote) for n in range(8)]
    for host in hosts[:2]:
        host.write("in both", "twice", session_id="shared")
    for host in hosts:
        host.embed()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda host: host.push(), hosts))

    everything = sorted([*(f"by {n}" for n in range(8)), "in both", "twice"])
    hosts[3].pull()
    assert remote.texts() == hosts[3].texts() == everything
    assert hosts[3].pending() == 0


@pytest.mark.parametrize(
    ("request_", "fault"),
    [
        *(("POST .*/commit", fault) for fault in (409, 412, 429, 500, 503, "drop", "stall")),
        ("GET /api/datasets/acme/memory$", 502),
        ("GET .*/resolve", 500),
        ("GET .*/resolve", "drop"),
    ],
)
def test_a_passing_fault_is_retried(peer, hub, dataset, request_, fault):
    timeout_s = "2" if fault == "stall" else "60"
    desk = peer("desk", FUNES_HUB_TIMEOUT_S=timeout_s, **QUICK).write("one", "two").embed().bind(dataset)
    hub.fail(request_, fault, times=2 if isinstance(fault, int) else 1)

    desk.push()

    assert hub.faults[0].times == 0
    assert (dataset.texts(), len(dataset.rows("vectors/"))) == (["one", "two"], 2)
    assert dataset.manifest()["model"]["name"] == "made/up"


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (401, TokenRefused, "HF_TOKEN"),
        (403, TokenRefused, "write token"),
        (429, RemoteError, "limiting"),
        (500, RemoteError, "500"),
        ("stall", Offline, "offline"),
    ],
)
def test_a_lasting_fault_is_explained_and_the_next_push_finishes(peer, hub, dataset, fault, error, words):
    desk = peer("desk", **QUICK).write("one", "two").bind(dataset)
    desk.host.variables["FUNES_HUB_TIMEOUT_S"] = "1" if fault == "stall" else "60"
    hub.fail("POST .*/commit", fault, times=100)

    with pytest.raises(error, match=words):
        desk.push()
    assert words in read_outcomes(desk.settings)["push"].error
    assert sharing_status(desk.settings).unpublished == 2
    hub.faults.clear()
    desk.push()

    assert dataset.texts() == ["one", "two"]
    assert read_outcomes(desk.settings)["push"].error is None


def test_a_commit_that_landed_unbeknown_is_not_sent_again(peer, hub, dataset):
    desk = peer("desk", **QUICK).write("one").bind(dataset)
    hub.fail("POST .*/commit", lambda: hub.fail("GET", 403, times=100))
    with pytest.raises(TokenRefused):
        desk.push()
    hub.faults.clear()
    bound_mirrors(desk.settings)[0].keys.clear()  # As if it was killed before it could note the commit.

    assert desk.write("two", session_id="s2").push().blocks == 1
    assert dataset.texts() == ["one", "two"]


def test_offline_refused_and_missing_differ_and_the_cache_says_its_age(peer, hub, dataset, monkeypatch):
    peer("desk", **QUICK).write("kept").bind(dataset).push()
    laptop = peer("laptop").bind(dataset, read_only=True)
    laptop.pull()
    assert staleness(laptop.settings) is None

    def told(error):
        with pytest.raises(error):
            laptop.pull()
        return staleness(laptop.settings)

    monkeypatch.setenv("HF_TOKEN", hub.read_token[::-1])
    assert "refused the token" in told(TokenRefused)
    monkeypatch.setenv("HF_TOKEN", hub.read_token)
    hub.repos.clear()
    assert "does not exist" in told(RemoteMissing)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("FUNES_HUB_ENDPOINT", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        assert "pulled just now. Cannot reach" in told(Offline)
    assert laptop.texts() == ["kept"]


def test_a_folder_that_is_not_mounted_is_not_made_again(peer, folder):
    desk = peer("desk", **QUICK).write("one").bind(folder)
    shutil.rmtree(folder.name)

    with pytest.raises(RemoteMissing):
        desk.push()

    assert not Path(folder.name).exists()


def test_a_lost_segment_deletes_nothing_and_its_writer_sends_it_again(peer, folder):
    desk, laptop = peer("desk", **QUICK).write("one").bind(folder), peer("laptop", **QUICK).bind(folder)
    desk.push()
    laptop.pull()
    Path(folder.name, *folder.segments()).unlink()

    laptop.push()
    assert (laptop.texts(), folder.texts()) == (["one"], [])
    desk.push()

    assert folder.texts() == ["one"]


@pytest.mark.slow
def test_pushes_merge_small_segments_and_a_reader_loses_nothing(peer, hub, dataset, monkeypatch):
    monkeypatch.setattr("funes_assets.publish.push.MAX_SMALL_SEGMENTS", 3)
    desk, laptop = peer("desk", **QUICK).bind(dataset), peer("laptop").bind(dataset, read_only=True)

    for number in range(8):
        desk.write(f"turn {number}", session_id=f"s{number}").embed().push()
        assert max(len(dataset.segments()), len(dataset.segments("vectors/"))) <= 3
        if number % 3 == 1:
            laptop.pull()

    assert dataset.texts() == laptop.texts() == desk.texts()
    assert (len(dataset.rows("vectors/")), laptop.pending()) == (8, 0)


def test_a_pull_starts_again_when_a_merge_takes_its_segments_away(peer, hub, dataset, monkeypatch):
    monkeypatch.setattr("funes_assets.publish.push.MAX_SMALL_AFTER_UPKEEP", 1)
    desk = peer("desk", **QUICK).bind(dataset)
    for number in range(2):
        desk.write(f"turn {number}", session_id=f"s{number}").push()
    repo, laptop = hub.repos["acme/memory"], peer("laptop").bind(dataset)

    def merge_and_squash():
        assert merge_remote(desk.settings).removed_segments == 2
        repo.history = {repo.head: repo.files}

    hub.fail("GET .*/resolve/.*/README.md", merge_and_squash)
    laptop.pull()

    assert len(dataset.segments()) == 1
    assert laptop.texts() == ["turn 0", "turn 1"]


def test_a_merge_neither_uploads_nor_drops_a_row_that_is_now_flagged(peer, hub, dataset, monkeypatch):
    monkeypatch.setattr("funes_assets.publish.push.MAX_SMALL_AFTER_UPKEEP", 1)
    lax, texts = peer("lax", **QUICK).bind(dataset), ["one", trufflehog_only()[1], "two"]
    for number, text in enumerate(texts):
        lax.write(text, session_id=f"s{number}").push()

    merge_remote(peer("strict").bind(dataset).settings)

    assert (dataset.texts(), len(dataset.segments())) == (sorted(texts), 2)
    assert len(hub.repos["acme/memory"].large_files) == 4


@pytest.mark.slow
def test_a_store_with_no_lock_is_never_merged(peer, s3, monkeypatch):
    monkeypatch.setattr("funes_assets.publish.push.MAX_SMALL_AFTER_UPKEEP", 1)
    desk = peer("desk", **QUICK).bind(s3)
    for number in range(2):
        desk.write(f"turn {number}", session_id=f"s{number}").push()

    assert merge_remote(desk.settings).removed_segments == 0
    assert len(s3.segments()) == 2


def test_years_of_pushes_keep_few_files_and_rewrite_each_row_few_times():
    rng, loads, added, rewritten = random.Random(1), {}, 0, 0
    for push in range(8 * 365 * 3):
        loads[f"push {push}"] = load = rng.expovariate(1 / 0.002)
        added += load
        while group := merge_group(loads, 32):
            loads[f"merge {push} {len(loads)}"] = merged = sum(loads.pop(path) for path in group)
            rewritten += merged
            assert merged <= 1

    assert len(loads) <= 32 + 2 * added
    assert rewritten < 10 * added


@pytest.mark.slow
def test_a_push_and_a_pull_that_are_killed_anywhere_are_finished_by_the_next(peer, folder):
    rng = random.Random(4)
    desk, laptop = peer("desk", **QUICK).bind(folder), peer("laptop", **QUICK).bind(folder)
    # It dies at the nth file that it renames or deletes, which is where its state changes.
    doomed = """if True:
        import os, sys
        from funes_assets.curate.forget import forget, Selector
        from funes_assets.publish.push import publish
        from recall_service.settings import load_settings
        left = int(sys.argv[1])
        def count(event, _):
            global left
            if event in ("os.rename", "os.remove") and (left := left - 1) < 0:
                os.kill(os.getpid(), 9)
        sys.addaudithook(count)
        publish(load_settings()) if sys.argv[2] == "" else forget(load_settings(), Selector(session_id=sys.argv[2]))
    """

    def killed(host, session=""):
        command = [sys.executable, "-c", doomed, str(rng.randrange(45)), session]
        done = subprocess.run(command, env=host.host.env, capture_output=True, text=True)
        assert done.returncode in (0, -9), done.stderr
        return done.returncode == -9

    kills, kept = 0, []
    for number in range(8):
        kept.append(f"kept {number}")
        desk.write(kept[-1], session_id=f"k{number}").write("zanzibar", session_id=f"z{number}").embed()
        kills += killed(desk) + killed(laptop) + killed(desk, f"z{number}")
        forget(desk.settings, Selector(session_id=f"z{number}"))
        desk.push(), laptop.push()

        assert folder.texts() == desk.texts() == laptop.texts() == kept
        assert (len(folder.rows("vectors/")), laptop.pending()) == (len(kept), 0)
        assert not any(place.holds("zanzibar") for place in (folder, desk, laptop))
    assert kills > 8
