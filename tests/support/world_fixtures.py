import pytest


@pytest.fixture(scope="session")
def shared_world(tmp_path_factory, bare_environment):
    from tests.support.scanner_fixtures import StandIn
    from tests.support.world import World

    folder = tmp_path_factory.mktemp("faults")
    with pytest.MonkeyPatch.context() as patch:
        return World(folder, StandIn(folder / "bin", patch).path)


@pytest.fixture
def world(shared_world):
    """See `tests.support.world`. It is built once, and put back for each test."""
    shared_world.reset()
    return shared_world
