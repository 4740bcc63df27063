import pytest

from funes_assets.ingest.run import check
from pipelines.demo import SAMPLES, render_demo, run_demo
from tests.support.runs import texts


@pytest.fixture(autouse=True)
def quick_model():
    """The demo's answers are the point, so it gets the real models."""


def test_the_samples_are_read_without_loss(settings):
    report = check(settings, paths=[SAMPLES])

    assert (report.sources, report.skipped) == (6, [])


def test_the_demo_recalls_on_two_hosts_and_leaves_nothing_behind(host, tmp_path, scanner):
    host.write_session("my own history")
    (tmp_path / "tmp").mkdir()
    host.variables["TMPDIR"] = str(tmp_path / "tmp")

    demo = host.json("demo")

    assert "outbox table" in demo["recall"]["hits"][0]["text"]
    assert demo["second_recall"]["hits"][0].items() >= {"host": "desktop", "agent": "codex"}.items()
    assert demo["published_blocks"] == demo["pulled_blocks"] > 0 and scanner.runs
    assert not host.settings.home.exists() and not list((tmp_path / "tmp").glob("funes*"))


def test_without_trufflehog_the_demo_works_and_says_what_scanned(tmp_path, scanner, new_host):
    scanner.break_with("missing")

    demo = run_demo(tmp_path / "kept")

    assert "Only the embedded scanner ran" in render_demo(demo)
    assert len(texts(new_host("reader", FUNES_HOME=str(tmp_path / "kept/laptop")).settings)) == demo.pulled_blocks > 0


def test_keep_refuses_a_folder_that_is_in_use(host):
    host.write_session("my own history")

    done = host.attempt("demo", "--keep", host.home)

    assert done.returncode == 1 and "not empty" in done.stderr
