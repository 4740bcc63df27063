import pytest

from tests.support.histories import unpack_case


@pytest.fixture
def case(home):
    """Put a case into this test's home. Gives its expect.json, with its open `databases` and absolute `paths`."""
    opened = []

    def unpack(name):
        expect, databases = unpack_case(name, home)
        opened.extend(databases.values())
        return expect | {"databases": databases, "paths": [home / path for path in expect.get("paths", [])]}

    yield unpack
    for database in opened:
        database.close()
