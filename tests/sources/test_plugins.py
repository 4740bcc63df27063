"""The example in the docs, installed as the files that an installer would leave."""

import re
import tomllib
from pathlib import Path

from tests.support.histories import append, lines, write

PAGE = Path(__file__).parents[2] / "docs/writing-a-reader.md"


def install(site, **more_entries):
    code = dict(re.findall(r"```(toml|python)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL))
    project = tomllib.loads(code["toml"])["project"]
    [(group, entries)] = project["entry-points"].items()
    info = site / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    listed = "".join(f"{name} = {target}\n" for name, target in (entries | more_entries).items())
    (info / "entry_points.txt").write_text(f"[{group}]\n{listed}")
    (site / "funes_jotter.py").write_text(code["python"])


def test_the_documented_reader_is_found_and_indexed_beside_a_broken_one(new_host, tmp_path):
    install(tmp_path / "site", broken="no_such_module:READER")
    host = new_host("desk", PYTHONPATH=str(tmp_path / "site"))
    log = write(host.home / ".jotter/monday.jot", {"id": "a1", "at": 1792400400, "who": "user", "say": "Hi"})

    first = host.attempt("index", "--no-embed")
    append(log, lines({"id": "a2", "who": "assistant", "say": "Hello"}))
    host.run("index", "--no-embed", "--agent", "jotter")

    assert first.returncode == 0
    assert "no_such_module" in first.stderr
    assert [(turn["harness"], turn["ts"], turn["blocks"][0]["text"]) for turn in host.exported()] == [
        ("jotter", "2026-10-19T09:00:00Z", "Hi"),
        ("jotter", "2026-10-19T09:00:00Z", "Hello"),
    ]
