"""bind, push, pull, forget and unbind, as a person runs them."""

import stat
from pathlib import Path

import pytest

from recall_service.errors import BadInput
from recall_service.remote.address import canonical
from recall_service.sync.binding import read_bindings


def test_a_binding_that_would_upload_history_lists_it_and_asks(peer, folder):
    desk = peer("desk", FUNES_PUBLISH_EXCLUDE="client").write("one", "two", project="acme/shop")
    desk.write("three", session_id="s2", project="client")

    unanswered = desk.host.attempt("bind", folder.name)

    assert unanswered.returncode == 1
    assert "2 blocks  acme/shop" in unanswered.stderr and "--yes" in unanswered.stderr
    assert "client" not in unanswered.stderr
    assert (read_bindings(desk.settings), Path(folder.name).exists()) == ([], False)

    desk.host.run("bind", folder.name, stdin="y\n")

    assert (folder.files(), stat.S_IMODE(Path(folder.name).stat().st_mode)) == ({}, 0o700)


@pytest.mark.slow
def test_two_hosts_share_forget_and_part(peer, hub, dataset):
    desk = peer("desk").write("the queue lost jobs").write("zanzibar", session_id="doomed").embed().bind(dataset)
    laptop = peer("laptop").write("my own", session_id="s3").bind(dataset)

    assert desk.host.json("push")["blocks"] == 2
    assert laptop.host.json("pull")["blocks"] == 2
    declined = laptop.host.attempt("forget", "doomed", stdin="n\n")
    assert (declined.returncode, "erases 1 block of" in declined.stderr, dataset.holds("zanzibar")) == (1, True, True)
    assert laptop.host.json("forget", "doomed", "--yes", "--purge-history")["purged"]
    assert desk.host.json("pull")["forgotten"] == 1
    parting = laptop.host.attempt("unbind", stdin="y\n")

    assert "drops the 1 block pulled" in parting.stderr
    assert (laptop.texts(), laptop.holds("queue"), read_bindings(laptop.settings)) == (["my own"], False, [])
    assert dataset.texts() == ["the queue lost jobs"]
    assert laptop.bind(dataset).pull().blocks == 1


@pytest.mark.parametrize("command", ["push", "pull", "unbind"])
def test_an_unbound_host_is_told_to_bind(host, command):
    done = host.attempt(command)

    assert (done.returncode, done.stderr) == (
        1,
        "Error: This host is not bound to a remote. Run `funes bind REMOTE` first.\n",
    )


def test_each_remote_has_one_spelling(home, monkeypatch):
    monkeypatch.chdir(home)
    (home / "backups/memory").mkdir(parents=True)
    spellings = {
        "hf://datasets/acme/memory": ["acme/memory", "hf://datasets/acme/memory/", "https://huggingface.co/datasets/acme/memory"],
        f"{home}/backups/memory": ["backups/memory", "./backups/memory/", "~/backups/memory", f"file://{home}/backups/memory"],
        "s3://bucket/team": ["s3://bucket/team/"],
        "hf://buckets/acme/memory": ["hf://buckets/acme/memory"],
    }  # fmt: skip

    for remote, names in spellings.items():
        assert {canonical(name) for name in [remote, *names]} == {remote}


@pytest.mark.parametrize(
    "name",
    ["", " ", "ftp://x/y", "zip::/tmp/x", "hf://datasets/a", "hf://datasets/a/b/c", "s3://b/../c", "a/b..c", "a\0b"],
)
def test_what_is_no_remote_is_refused(name):
    with pytest.raises(BadInput, match="not a remote"):
        canonical(name)
