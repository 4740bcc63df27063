import pytest


@pytest.fixture
def own(new_folder):
    return new_folder("own")


@pytest.fixture
def team(new_folder):
    return new_folder("team")


@pytest.fixture
def ann(peer, own, team, monkeypatch):
    """She sends acme's projects to the team, and the rest to a remote of her own."""
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")
    return peer("ann-desk", FUNES_AUTHOR="ann").bind(own).bind(team, patterns=["acme/*"])


@pytest.fixture
def bob(peer, team, ann):
    return peer("bob-desk", FUNES_AUTHOR="bob").bind(team)
