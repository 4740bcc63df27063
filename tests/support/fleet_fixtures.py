import secrets

import pytest


@pytest.fixture
def peer(new_host):
    """Make a machine that is driven through the library."""
    from tests.support.fleet import Peer

    return lambda name, **variables: Peer(new_host(name, **variables))


@pytest.fixture
def folder(tmp_path):
    from tests.support.fleet import View

    root = tmp_path / "remote"

    def files():
        return {file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()}

    return View(str(root), files)


@pytest.fixture
def dataset(hub):
    from tests.support.fleet import View

    return View("acme/memory", lambda: hub.repos["acme/memory"].files)


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def s3(request, monkeypatch):
    """A prefix in a bucket that does not exist yet, on a real S3 server on loopback."""
    from tests.support.fleet import View

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", secrets.token_hex(8))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secrets.token_hex(16))
    monkeypatch.setenv("AWS_ENDPOINT_URL", request.getfixturevalue("s3_server"))
    root = f"bucket-{secrets.token_hex(4)}/team/memory"

    def files():
        import s3fs

        store = s3fs.S3FileSystem(skip_instance_cache=True)
        return {path.removeprefix(f"{root}/"): store.cat_file(path) for path in store.find(root)}

    return View(f"s3://{root}", files)


@pytest.fixture(params=["folder", "dataset", "s3"])
def any_remote(request):
    return request.getfixturevalue(request.param)
