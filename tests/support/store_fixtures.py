import pytest


@pytest.fixture
def memory(settings):
    from recall_service.store.memory import Memory

    return Memory(settings.memory_dir)
