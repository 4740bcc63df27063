"""What is special to S3 and to the Hub's buckets."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from recall_service.errors import BadInput, RemoteMissing, TokenRefused
from tests.support.fleet import View


@pytest.fixture(autouse=True)
def quick_gate(monkeypatch):
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")


def test_the_s3_client_is_told_not_to_ask_a_metadata_address():
    code = "import os, recall_service.remote.s3; print(os.environ['AWS_EC2_METADATA_DISABLED'])"
    assert "AWS_EC2_METADATA_DISABLED" not in os.environ

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "true\n"


def test_a_missing_bucket_and_missing_credentials_are_told_apart(peer, s3, monkeypatch):
    with pytest.raises(RemoteMissing):
        peer("reader").bind(s3, read_only=True)

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(TokenRefused):
        peer("desk").bind(s3)


def test_an_empty_file_on_s3_costs_only_itself(peer, s3):
    import s3fs

    peer("desk").write("one").bind(s3).push()
    s3fs.S3FileSystem(skip_instance_cache=True).pipe_file(f"{s3.name}/blocks/{'0' * 64}.parquet", b"")

    report = peer("laptop").bind(s3).pull()

    assert (report.blocks, len(report.damaged)) == (1, 1)


@pytest.mark.parametrize("prefix", ["", "/team"])
def test_a_bucket_is_made_private_checked_and_shared(peer, hub, monkeypatch, prefix):
    """Uploads travel by Xet, which the stand-in does not speak, so that one call of the client is replaced."""

    def upload(api, bucket_id, *, add=(), delete=()):
        hub.buckets[bucket_id].commit({path: Path(file).read_bytes() for file, path in add}, delete)

    monkeypatch.setattr("huggingface_hub.HfApi.batch_bucket_files", upload)
    bucket = View(f"hf://buckets/acme/memory{prefix}", None)
    desk = peer("desk").write("draft", "stays").embed().bind(bucket)
    desk.push()
    desk.write("scrubbed", scrubbed=1).push()
    laptop = peer("laptop").bind(bucket, read_only=True)

    assert (laptop.pull().blocks, laptop.texts()) == (2, ["scrubbed", "stays"])
    assert hub.buckets["acme/memory"].private
    hub.buckets["acme/memory"].private = False
    with pytest.raises(BadInput, match="is public"):
        desk.write("more", session_id="s2").push()
