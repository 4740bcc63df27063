"""A remote that is unmounted or lost is never taken for an empty one, and the last copy of a block is kept."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from recall_service.errors import RemoteError, RemoteMissing
from recall_service.sync.bind import bind, plan_binding
from recall_service.sync.consent import agree
from recall_service.sync.outgoing import LOST
from recall_service.sync.sharing import sharing_status
from recall_service.sync.unbind import unbind
from tests.remote.test_forget import WORD, forget_on


@pytest.fixture(autouse=True)
def quick_gate(monkeypatch):
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")


@pytest.fixture
def heir(peer, folder):
    """A host that has pulled all that a retired one wrote."""
    peer("retired").write("the only copy", session_id="old").embed().bind(folder).push()
    heir = peer("heir").bind(folder)
    heir.pull()
    return heir


def unmount(folder):
    drive = Path(folder.name).rename(f"{folder.name}-drive")
    Path(folder.name).mkdir()
    return drive


def test_a_bare_mount_point_takes_no_push_and_no_forget(peer, folder):
    desk = peer("desk").write(WORD, session_id="doomed").write("stays").bind(folder)
    desk.push()
    drive = unmount(folder)

    with pytest.raises(RemoteError, match="not yet on the remote"):
        forget_on(desk, "doomed")
    with pytest.raises(RemoteMissing):
        desk.push()

    assert folder.files() == {}
    drive.replace(folder.name)
    desk.push()
    assert folder.texts() == ["stays"]


@pytest.mark.parametrize("part", ["blocks", "vectors/*"])
def test_a_subfolder_that_cannot_be_listed_is_not_taken_for_an_empty_one(peer, folder, monkeypatch, part):
    desk = peer("desk").write(WORD, session_id="doomed").write("stays").embed().bind(folder)
    desk.push()
    scandir = os.scandir

    def failing(path):
        if str(path).startswith(folder.name) and Path(path).match(part):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", failing)
        with pytest.raises(RemoteError, match="not yet on the remote"):
            forget_on(desk, "doomed")

    desk.push()
    assert folder.texts() == ["stays"]


def test_a_drive_that_goes_during_the_first_push_gets_nothing(peer, folder):
    desk = peer("desk").write("one").bind(folder)

    with pytest.raises(RemoteMissing):
        desk.push(progress=lambda done, _: done or unmount(folder))

    assert folder.files() == {}


def test_a_lost_remote_is_restored_after_a_yes(heir, folder):
    shutil.rmtree(folder.name)

    plan = plan_binding(heir.settings, folder.name)
    heir.bind(folder).push()

    assert (plan.lost, plan.restores) == (True, {"shop": 1})
    assert (folder.texts(), len(folder.rows("vectors/"))) == (["the only copy"], 1)


def test_what_a_remote_has_lost_is_offered_by_whoever_pulled_it(heir, folder):
    Path(folder.name, *folder.segments()).unlink()

    heir.push()
    assert (folder.texts(), sharing_status(heir.settings).stays) == ([], {LOST: {"shop": 1}})
    agree(heir.settings, LOST, None)
    heir.push()

    assert folder.texts() == ["the only copy"]


@pytest.mark.parametrize("lost", [".", "blocks"])
def test_leaving_keeps_the_last_copy_and_takes_it_to_no_other_remote(heir, folder, tmp_path, lost):
    shutil.rmtree(Path(folder.name, lost))

    bind(heir.settings, str(tmp_path / "second"))
    agree(heir.settings, LOST, None)

    assert (heir.push().blocks, unbind(heir.settings).drops, heir.texts()) == (0, 0, ["the only copy"])


def test_a_forget_that_could_not_read_a_segment_does_not_claim_success(heir, folder):
    segment = Path(folder.name, *folder.segments())
    whole = segment.read_bytes()
    segment.write_bytes(whole[:100])

    done = heir.host.attempt("forget", "old", "--yes")

    assert (done.returncode, "syncing" in done.stderr, "delete" in done.stderr.lower()) == (1, True, False)
    segment.write_bytes(whole)
    heir.push()
    assert folder.texts() == []
