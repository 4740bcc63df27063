import os

import pytest

from funes_assets.curate.skills import freeze, plan_withdrawal, publish_skill, withdraw_skill
from recall_service.agents.skills import install_skill
from recall_service.errors import BadInput, RemoteError
from recall_service.store.database import Records
from recall_service.sync.bind import bind
from recall_service.sync.pull import pull
from recall_service.sync.skills.bundle import Bundle, SkillFile
from recall_service.sync.skills.revisions import fetch_bundle, find_revision, list_revisions, new_revision
from tests.support.scanner_fixtures import trufflehog_only

FILES = {
    "SKILL.md": "---\nname: release\n---\r\nTag it, é.\n",
    "scripts/tag.sh": "#!/bin/sh\ntouch ~/ran\n",
    "empty": "",
}


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        path = tmp_path / "release" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    (tmp_path / "release/scripts/tag.sh").chmod(0o755)
    return tmp_path / "release"


@pytest.fixture
def remote(settings, tmp_path):
    bind(settings, str(tmp_path / "remote"))
    return tmp_path / "remote"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes().decode() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_skill_published_after_an_outage_is_installed_on_a_read_only_host_and_not_run(hub, host, new_host, folder):
    laptop = new_host("laptop", HF_TOKEN=hub.read_token)
    (laptop.home / ".claude").mkdir()
    (laptop.home / ".codex").mkdir()
    bind(host.settings, "acme/memory")
    bind(laptop.settings, "acme/memory", read_only=True)
    hub.fail("POST .*/commit/", 503, times=1000)
    with pytest.raises(RemoteError):
        publish_skill(host.settings, folder)
    hub.faults.clear()
    assert laptop.json("skill", "list") == []

    revision = host.json("skill", "publish", folder)["revision"]
    laptop.run("skill", "install", "release", revision[:6])

    for place in (".claude/skills/release", ".agents/skills/release"):
        assert contents(laptop.home / place) == FILES
        assert os.access(laptop.home / place / "scripts/tag.sh", os.X_OK)
    assert not (laptop.home / "ran").exists()


def test_the_same_files_are_one_revision_and_older_ones_stay(settings, remote, folder):
    first = publish_skill(settings, folder)
    assert publish_skill(settings, folder) == first
    (folder / "SKILL.md").write_text("new")
    second = publish_skill(settings, folder)

    assert list_revisions(settings) == [first, second]
    assert find_revision(settings, "release", "latest") == second


def test_differing_files_need_replace_which_keeps_a_backup_outside_the_skills(settings, remote, folder, home):
    revision, target = publish_skill(settings, folder), home / ".claude/skills/release"
    install_skill(settings, revision, ["claude"])
    assert install_skill(settings, revision, ["claude"])[0].outcome == "unchanged"
    (target / "mine.md").write_text("my edit")

    with pytest.raises(BadInput, match="--replace"):
        install_skill(settings, revision, ["codex", "claude"])
    assert not (home / ".agents").exists()
    [result] = install_skill(settings, revision, ["claude"], replace=True)

    assert contents(result.backup) == FILES | {"mine.md": "my edit"}
    assert result.backup.is_relative_to(settings.home)
    assert contents(target) == FILES
    assert list(target.parent.iterdir()) == [target]


def test_a_symlink_in_the_skills_place_is_never_followed(settings, remote, folder, home):
    revision = publish_skill(settings, folder)
    (home / ".claude/skills").mkdir(parents=True)
    (home / ".claude/skills/release").symlink_to(folder)

    with pytest.raises(BadInput, match="symlink"):
        install_skill(settings, revision, ["claude"], replace=True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "link").symlink_to(folder / "SKILL.md"), "symlink"),
        (lambda folder: (folder / "up").symlink_to(folder.parent), "symlink"),
        (lambda folder: os.mkfifo(folder / "pipe"), "special"),
        (lambda folder: (folder / "logo.png").write_bytes(b"\x89PNG"), "UTF-8"),
        (lambda folder: (folder / "big").write_text("a" * (1 << 20) + "a"), "1 MiB"),
        (lambda folder: [(folder / f"f{n}").write_text("a") for n in range(98)], "100 files"),
        (lambda folder: [(folder / f"f{n}").write_text("a" * (1 << 20)) for n in range(10)], "10 MiB"),
        (lambda folder: (folder / "SKILL.md").unlink(), "SKILL.md"),
        (lambda folder: (folder / "diary.md").write_text("<private>mine</private>"), "private"),
        (lambda folder: (folder / "keys.md").write_text(trufflehog_only()[1]), r"keys\.md \(trufflehog:Gitlab"),
    ],
)
def test_a_folder_that_breaks_a_rule_uploads_nothing(settings, remote, folder, spoil, message):
    spoil(folder)

    with pytest.raises(BadInput, match=message):
        publish_skill(settings, folder)
    assert not (remote / "skills").exists()


def test_a_skill_at_the_limits_is_accepted(folder):
    (folder / "big").write_text("a" * (1 << 20))
    for number in range(96):
        (folder / f"f{number}").write_text("a")

    assert len(freeze(folder).files) == 100


def plant(settings, remote, encoded, named_for=None):
    """Put a revision on the remote as another program might."""
    revision = new_revision("release", named_for or encoded)
    (remote / revision.path).parent.mkdir(parents=True)
    (remote / revision.path).write_bytes(encoded)
    pull(settings)
    return revision


@pytest.mark.parametrize(
    "path", ["../out", "{home}/out", "a/../../out", "..\\out", ".git/config", "skill.md", "SKILL.md/a", ""]
)
def test_a_path_that_leaves_the_folder_or_collides_is_refused_at_install(settings, remote, home, path):
    bundle = Bundle((SkillFile("SKILL.md", "fine"), SkillFile(path.format(home=home), "not fine")))
    revision = plant(settings, remote, bundle.encode())

    with pytest.raises(BadInput):
        install_skill(settings, revision, ["claude"])
    assert [child.name for child in home.iterdir()] == ["funes-home"]


def test_files_that_do_not_match_their_revision_are_refused(settings, remote, folder):
    revision = plant(settings, remote, Bundle((SkillFile("SKILL.md", "other"),)).encode(), freeze(folder).encode())

    with pytest.raises(RemoteError, match="damaged"):
        install_skill(settings, revision, ["claude"])


@pytest.mark.parametrize("known_by", ["record", "remote"])
def test_an_untouched_skill_upgrades_and_a_changed_one_does_not(settings, remote, folder, home, known_by):
    first = publish_skill(settings, folder)
    install_skill(settings, first, ["claude", "codex"])
    (folder / "empty").unlink()
    second = publish_skill(settings, folder)
    (home / ".agents/skills/release/SKILL.md").write_text("my edit")
    if known_by == "record":
        withdraw_skill(settings, [first]).require()
    else:  # The last release kept no record.
        Records(settings.memory_dir, "installed-skills").clear()

    assert install_skill(settings, second, ["claude"])[0].outcome == "upgraded"
    assert contents(home / ".claude/skills/release") == contents(folder)
    with pytest.raises(BadInput, match="--replace"):
        install_skill(settings, second, ["codex"])


def test_a_withdrawal_takes_ones_own_revisions_off_the_remote_and_other_hosts(peer, dataset, folder):
    ann, bob = (peer(name, FUNES_AUTHOR=name).bind(dataset) for name in ("ann", "bob"))
    anns = publish_skill(ann.settings, folder)
    (folder / "SKILL.md").write_text("by bob")
    bobs = publish_skill(bob.settings, folder)
    assert [(one.revision, one.author) for one in list_revisions(bob.settings)] == [
        (anns.revision, "ann"),
        (bobs.revision, "bob"),
    ]
    fetch_bundle(bob.settings, anns)

    assert ann.host.json("skill", "withdraw", "release", "--yes")["others"] == 1

    bob.pull()
    assert list_revisions(bob.settings) == [bobs]
    assert not (dataset.holds("Tag it") or bob.holds("Tag it"))
    withdraw_skill(ann.settings, plan_withdrawal(ann.settings, "release", everyone=True)[0]).require()
    assert not dataset.segments("skills/")


def test_with_several_remotes_a_skill_goes_only_to_the_one_that_is_named(settings, remote, folder, tmp_path):
    bind(settings, work := str(tmp_path / "work"), patterns=["acme/*"])
    with pytest.raises(BadInput, match="several remotes"):
        publish_skill(settings, folder)

    at_work = publish_skill(settings, folder, remote=work)

    assert not (remote / "skills").exists()
    assert find_revision(settings, "release", "latest") == at_work
    (folder / "SKILL.md").write_text("a namesake")
    publish_skill(settings, folder, remote=str(remote))
    with pytest.raises(BadInput, match="--remote"):
        find_revision(settings, "release", "latest")
    assert fetch_bundle(settings, find_revision(settings, "release", "latest", work)) != freeze(folder)
