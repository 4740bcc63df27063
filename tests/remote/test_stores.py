"""What is special to S3 and to the Hub's buckets."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from recall_service.errors import BadInput, RemoteMissing, TokenRefused
from recall_service.remote.transports import open_remote
from tests.support.fleet import View, spelt_out


@pytest.fixture(autouse=True)
def quick_gate(monkeypatch):
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")


@pytest.fixture
def ask_s3(s3):
    """Make a request about the bucket, as its owner."""
    import s3fs

    store = s3fs.S3FileSystem(skip_instance_cache=True)
    return lambda operation, **arguments: store.call_s3(operation, Bucket=s3.name.split("/")[2], **arguments)


def let_anyone_read(ask_s3, resource):
    statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{resource}"}
    ask_s3("put_bucket_policy", Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}))


@pytest.mark.slow
@pytest.mark.parametrize("opened_by", ["policy", "ACL"])
def test_a_public_bucket_is_refused_unless_the_owner_says_so(peer, s3, ask_s3, opened_by):
    ask_s3("create_bucket", ACL="public-read" if opened_by == "ACL" else "private")
    if opened_by == "policy":
        let_anyone_read(ask_s3, s3.name.split("/")[2] + "/*")
    desk = peer("desk").write("one")

    with pytest.raises(BadInput, match="is public"):
        desk.bind(s3)
    desk.bind(s3, public=True).push()

    assert s3.texts() == ["one"]


@pytest.mark.slow
def test_a_bucket_that_becomes_public_gets_nothing_more(peer, s3, ask_s3):
    desk = peer("desk").write("one").bind(s3)
    let_anyone_read(ask_s3, s3.name.split("/")[2] + "/website/*")
    desk.push()

    let_anyone_read(ask_s3, s3.name.removeprefix("s3://") + "/blocks/*")
    with pytest.raises(BadInput, match="is public"):
        desk.write("two", session_id="s2").push()

    assert s3.texts() == ["one"]


@pytest.mark.slow
def test_a_public_bucket_is_known_before_it_holds_any_file_of_ours(settings, s3, ask_s3):
    ask_s3("create_bucket")
    let_anyone_read(ask_s3, s3.name.split("/")[2] + "/*")

    assert open_remote(settings, s3.name).head().public


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["AWS_REGION", "AWS_DEFAULT_REGION"])
def test_a_bucket_is_made_in_the_region_that_is_set(settings, s3, ask_s3, monkeypatch, variable):
    monkeypatch.setenv(variable, "eu-west-1")

    open_remote(settings, s3.name).create()

    assert ask_s3("get_bucket_location")["LocationConstraint"] == "eu-west-1"


@pytest.mark.slow
def test_a_store_is_found_at_its_endpoint_without_the_variable(settings, s3, monkeypatch):
    first = open_remote(settings, s3.name)
    first.create()
    address = os.environ["AWS_ENDPOINT_URL"]
    monkeypatch.delenv("AWS_ENDPOINT_URL")

    again = open_remote(settings, s3.name, first.endpoint)

    assert again.endpoint == address
    assert again.head() == first.head()


@pytest.mark.slow
def test_a_purge_deletes_the_old_versions_that_a_bucket_keeps(peer, settings, s3, ask_s3):
    def every_version():
        for version in ask_s3("list_object_versions")["Versions"]:
            path = f"{s3.name.split('/')[2]}/{version['Key']}"
            yield path, store.cat_file(path, version_id=version["VersionId"], start=0, end=1 << 20)

    import s3fs

    store = s3fs.S3FileSystem(skip_instance_cache=True, version_aware=True)
    desk = peer("desk").write("draftword", "stays").bind(s3)
    ask_s3("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"})
    desk.push()
    desk.write("scrubbed", scrubbed=1).push()
    assert "draftword" in spelt_out(every_version())

    assert open_remote(settings, s3.name).purge_history().verified

    assert "draftword" not in spelt_out(every_version())
    assert s3.texts() == ["scrubbed", "stays"]


def test_the_s3_client_is_told_not_to_ask_a_metadata_address():
    code = "import os, recall_service.remote.s3; print(os.environ['AWS_EC2_METADATA_DISABLED'])"
    assert "AWS_EC2_METADATA_DISABLED" not in os.environ

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "true\n"


@pytest.mark.slow
def test_a_missing_bucket_and_missing_credentials_are_told_apart(peer, s3, monkeypatch):
    with pytest.raises(RemoteMissing):
        peer("reader").bind(s3, read_only=True)

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(TokenRefused):
        peer("desk").bind(s3)


@pytest.mark.slow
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
