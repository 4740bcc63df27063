import os

import pytest

from recall_service.settings import load_settings


@pytest.fixture
def configured(tmp_path):
    """Settings with a cache of their own, and `section_key=value` overrides."""

    def make(**overrides):
        variables = {f"FUNES_{name.upper()}": str(value) for name, value in overrides.items()}
        return load_settings(os.environ | {"FUNES_CACHE_DIR": str(tmp_path / "cache")} | variables)

    return make
