"""Making Dagster's storage quicker to open in the tests' own process."""

import pytest
from alembic.script import ScriptDirectory


@pytest.fixture(scope="session", autouse=True)
def migrations_loaded_once():
    """Each database that Dagster opens runs all of its migration scripts again, just to learn the last one's name."""
    load, loaded = ScriptDirectory.from_config, {}

    def from_config(config):
        if (location := config.get_main_option("script_location")) not in loaded:
            loaded[location] = load(config)
        return loaded[location]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ScriptDirectory, "from_config", from_config)
        yield
