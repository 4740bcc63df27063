import secrets
from types import SimpleNamespace

import pytest


@pytest.fixture
def peer(new_host):
    """Make a machine that is driven through the library."""
    from tests.support.fleet import Peer

    return lambda name, **variables: Peer(new_host(name, **variables))


@pytest.fixture
def new_folder(tmp_path):
    """Make a remote in a folder."""
    from tests.support.fleet import folder_view

    return lambda name: folder_view(tmp_path / name)


@pytest.fixture
def folder(new_folder):
    return new_folder("remote")


@pytest.fixture
def clock(monkeypatch):
    """Every host's, set through `now_ms`."""
    from tests.support.blocks import MORNING_MS

    clock = SimpleNamespace(now_ms=MORNING_MS)
    monkeypatch.setattr("recall_service.times.time", SimpleNamespace(time_ns=lambda: clock.now_ms * 1_000_000))
    return clock


@pytest.fixture
def no_indexes_or_scanners(monkeypatch):
    """They have their own tests, and would take nine tenths of the time of one that is about who sends what."""
    for module in ("indexes", "writer", "vectors"):
        for name in ("build_indexes", "index_new_rows"):
            monkeypatch.setattr(f"recall_service.store.{module}.{name}", lambda *_, **__: None, raising=False)
    monkeypatch.setattr("funes_assets.gate.scan.Gate._screen", lambda *_: {})
    monkeypatch.setattr("funes_assets.publish.session.rescan", lambda *_: 0)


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


@pytest.fixture(params=["folder", "dataset", pytest.param("s3", marks=pytest.mark.slow)])
def any_remote(request):
    return request.getfixturevalue(request.param)
