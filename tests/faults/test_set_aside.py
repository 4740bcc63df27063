"""A table that a repair has set aside is no way around `forget` and `scrub`, and keeps what exists nowhere else."""

import lance
import pytest

from funes_assets.curate.scrub import scrub
from funes_assets.health.repair import repair_memory
from recall_service.store.set_aside import REMAINS, readable_batches
from tests.remote.test_forget import forget_on
from tests.support.fleet import spelt_out
from tests.support.scanner_fixtures import trufflehog_only


def damage(host, word):
    """Change one chunk on disk, so that a repair cannot save its block."""
    lance.dataset(host.memory.table_path("chunks")).update({"text": "'noise'"}, f"contains(text, '{word}')")
    table = lance.dataset(host.memory.table_path("chunks"))
    table.optimize.compact_files(materialize_deletions_threshold=0.0)
    table.cleanup_old_versions(retain_versions=1, delete_unverified=True)
    return repair_memory(host.settings).set_aside


def text_in(table):
    files = [(file.name, file.read_bytes()) for file in table.rglob("*") if file.is_file()]
    return spelt_out(files) + str(list(readable_batches(table)))


def broken(start):
    return f"{start}\n\n{'filler ' * 400}\n\nrotten"


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_forget_reaches_it_also_from_another_host(peer, folder, elsewhere):
    desk = peer("desk").write("zanzibar", broken("timbuktu"), "last").write(broken("samarkand"), session_id="s2")
    desk.bind(folder).push()
    table = damage(desk, "rotten")
    assert all(word in text_in(table) for word in ("zanzibar", "timbuktu", "samarkand"))

    (forgetter := peer("laptop").bind(folder) if elsewhere else desk).pull()
    forget_on(forgetter, "s1")
    desk.pull()

    assert not table.exists() or not any(word in text_in(table) for word in ("zanzibar", "timbuktu"))
    assert broken("samarkand") in desk.texts()


def test_the_pieces_of_other_sessions_stay_until_those_are_forgotten(peer):
    desk = peer("desk").write("zanzibar", broken("timbuktu"), "last").write("ok", broken("samarkand"), session_id="s2")
    table = damage(desk, "rotten")

    forget_on(desk, "s1")

    assert [file.name for file in table.iterdir()] == [REMAINS]
    assert [word in text_in(table) for word in ("zanzibar", "timbuktu", "samarkand")] == [False, False, True]
    forget_on(desk, "s2")
    assert not table.exists()


def test_a_scrub_reaches_it(peer):
    secret, leak = trufflehog_only()
    desk = peer("desk").write(leak, broken(f"it is {secret}"), broken("samarkand"))
    table = damage(desk, "rotten")

    scrub(desk.settings)

    assert (secret in text_in(table), "samarkand" in text_in(table)) == (False, True)
