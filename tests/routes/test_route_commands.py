"""The commands, as a person types them."""

import json
import shutil

import pytest
from click.testing import CliRunner

from pipelines.cli.bind import bind, unbind
from pipelines.cli.forget import forget
from pipelines.cli.push import pull, push
from recall_service.errors import BadInput, FunesError, NotFound
from recall_service.settings import load_settings
from recall_service.sync.binding import read_bindings
from recall_service.sync.claims import UNSURE
from recall_service.sync.consent import WITHHELD
from recall_service.sync.routes import UNCLAIMED
from tests.routes.test_routing import DIARY, SHOP
from tests.support.fleet import Peer
from tests.support.scanner_fixtures import trufflehog_only


def run(command, *words, stdin=None):
    return CliRunner().invoke(command, words, input=stdin, catch_exceptions=False)


def test_bind_takes_several_patterns_and_sets_the_author_without_touching_the_rest(settings, team, home):
    settings.create_home()
    settings.config_file.write_text('# Mine\n[publish]\nexclude = ["bank"]  # Never\n')

    told = run(bind, team.name, "--projects", "acme/*", "~/work", "https://example.org/oss/lib.git", "--as", "ann")

    assert read_bindings(settings)[0].projects == ("acme/*", f"{home}/work", "oss/lib")
    assert (load_settings().author, load_settings().publish.exclude) == ("ann", ("bank",))
    assert "# Never" in settings.config_file.read_text() and "matches no project" in told.stderr


@pytest.mark.parametrize("words", [["--projects", "acme/a", "acme/b", "./team"], ["./team", "--projects", "--yes"]])
def test_a_pattern_is_never_taken_for_the_remote_nor_an_option_for_a_pattern(settings, words):
    assert (run(bind, *words).exit_code, read_bindings(settings)) == (2, [])


def test_a_dry_run_says_what_goes_what_is_withheld_and_what_stays_and_sends_nothing(host, team):
    secret, sentence = trufflehog_only()
    desk = Peer(host).bind(team, patterns=["acme/*"]).write("fix the cart", **SHOP)
    desk.write(sentence, session_id="leaky", **SHOP).write("dear diary", session_id="private", **DIARY)
    desk.write("long ago", session_id="old", project="tool", cwd="/no/such/tool")

    found, text = json.loads(run(push, "--dry-run", "--json").stdout), run(push, "--dry-run").stdout

    sessions = [*found["remotes"][0]["sessions"], *found["at_home"]]
    reasons = {session["session_id"]: session["reason"] for session in sessions}
    assert reasons == {"s1": None, "leaky": WITHHELD, "private": UNCLAIMED, "old": UNSURE}
    assert "s1  claude  1 block  fix the cart" in text and secret not in text + json.dumps(found)
    assert team.files() == {}


@pytest.mark.usefixtures("no_indexes_or_scanners")
def test_a_yes_alone_approves_nothing_and_a_review_asks_about_each_session(host, team, monkeypatch):
    desk = Peer(host).bind(team, review=True).write("good").write("rough", session_id="s2")
    monkeypatch.setattr("pipelines.runs.run_job", _stop_before_dagster)

    for words, answers, sent in ((["--yes"], "", []), (["--review"], "y\nn\n", ["good"])):
        with pytest.raises(_Stopped):
            run(push, *words, stdin=answers)
        assert desk.push() and team.texts() == sent
    with pytest.raises(NotFound, match="waits for approval"):
        run(push, "--approve", "s1")


@pytest.mark.usefixtures("no_indexes_or_scanners")
def test_pull_and_unbind_work_on_all_or_on_the_one_that_is_named(host, peer, own, team):
    desk = Peer(host).bind(own).bind(team, patterns=["acme/*"])
    peer("bob").bind(team).write("his", **SHOP).push()
    shutil.rmtree(own.name)

    with pytest.raises(FunesError, match=own.name):
        run(pull)
    assert (desk.texts(), run(pull, team.name).exit_code) == (["his"], 0)

    with pytest.raises(BadInput, match="Nothing was changed"):
        run(unbind, stdin="n\n")
    run(unbind, own.name)
    assert ([binding.remote for binding in read_bindings(desk.settings)], desk.texts()) == ([team.name], ["his"])


class _Stopped(Exception):
    pass


def _stop_before_dagster(*_):
    raise _Stopped


@pytest.mark.usefixtures("no_indexes_or_scanners")
def test_forget_says_which_read_only_remote_keeps_what_this_host_once_published(host, own, team):
    desk = Peer(host).bind(own).bind(team, patterns=["acme/*"])
    desk.write("fix the cart", **SHOP).write("dear diary", session_id="s2", **DIARY).push_all()
    desk.bind(team, read_only=True)

    shared, private = (run(forget, session, "--yes").stderr for session in ("s1", "s2"))

    assert f"{team.name} and the other hosts keep their copies" in shared and team.texts() == ["fix the cart"]
    assert team.name not in private and own.texts() == []
