"""Every test runs in a scratch home, with no agent's variables and no agent on the PATH."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from recall_service.reports.service import stop_service
from recall_service.settings import load_settings
from tests.support.host import TELEMETRY_SWITCHES, Host

pytest_plugins = [f"tests.support.{path.stem}" for path in (Path(__file__).parent / "support").glob("*_fixtures.py")]

# Anything else could point a reader at a real agent's folder, or a client at a real account.
KEPT = ("LANG", "LC_", "HF_HUB_", "SSL_", "REQUESTS_CA", "CURL_CA", "TMP", "PYTEST_", "OPENBLAS", "RUN_", "UV_", "PIP_")
KEPT_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
PROGRAMS = ("sh", "env", "git", "uname")
# Models and compiled rules take a while to fetch and build, so runs share them.
CACHE = Path(os.environ.get("FUNES_TEST_CACHE") or Path(sys.prefix) / "test-cache")
OUTER_PATH = os.environ["PATH"]


@pytest.fixture(scope="session")
def find_program():
    """Look a program up on the PATH that the test run was started with."""
    return lambda name: shutil.which(name, path=OUTER_PATH)


@pytest.fixture(scope="session", autouse=True)
def bare_environment(tmp_path_factory, find_program):
    programs = tmp_path_factory.mktemp("bin")
    for name in PROGRAMS:
        (programs / name).symlink_to(find_program(name))
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if not name.startswith(KEPT) and name.upper() not in (*KEPT_PROXIES, *TELEMETRY_SWITCHES):
                patch.delenv(name)
        patch.setenv("PATH", str(programs))
        patch.setenv("HOME", str(tmp_path_factory.mktemp("session-home")))
        patch.setenv("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin in every process that imports numpy.
        patch.setenv("XDG_CACHE_HOME", str(CACHE))
        patch.setenv("HF_HUB_CACHE", str(CACHE / "huggingface" / "hub"))
        yield
    stop_services(tmp_path_factory.getbasetemp())


def stop_services(top):
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if not name.endswith(".lance")]
        if "lock" in files and Path(folder).name == "service":
            stop_service(Path(folder).parent)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """This test's HOME. No resident service that the test has started outlives it."""
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("FUNES_HOME", str(folder / "funes-home"))
    monkeypatch.setenv("FUNES_HOST", "desk")
    yield folder
    stop_services(tmp_path)


@pytest.fixture
def settings(home):
    return load_settings()


@pytest.fixture
def host(home):
    """The installed command, run in this test's home."""
    return Host(home, "desk")


@pytest.fixture
def new_host(tmp_path):
    """Make another machine."""
    return lambda name, **variables: Host(tmp_path / name, name, **variables)
