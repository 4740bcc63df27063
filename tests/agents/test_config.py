"""Splicing entries into configs, however they are laid out."""

import io
import json
import random
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from recall_service.agents.config import Config

ENTRY = {"command": '/a b/it\'s "é" #1: x', "args": ["mcp", "on"], "env": {"A": "1"}}


def random_value(rng, depth):
    kind = rng.randrange(4 if depth else 2)
    if kind == 2:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    if kind == 3:
        return {f"k{n}": random_value(rng, depth - 1) for n in range(rng.randrange(3))}
    return rng.choice([1, True, "http://x/*y*/", 'a",]', "# b", "{", "\\"])


def commented(rng, text, mark):
    lines = (
        rng.choice([f"{line}  {mark} note{n},", f'{mark} note{n} "\n{line}', f"\n{line}", line, line])
        for n, line in enumerate(text.splitlines())
    )
    return "\n".join(lines) + rng.choice(["", "\n"])


def as_jsonc(rng, data):
    text = json.dumps(data, indent=rng.choice([None, 2, 4, "\t"]))
    if rng.random() < 0.3:
        text = re.sub(r"(?<![\[{,])(\n\s*[\]}])", r",\1", text)
    return commented(rng, text, "//")


def as_yaml(rng, data):
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = rng.choice([False, False, None, True]), 9999
    yaml.indent(**rng.choice([{}, {"mapping": 4, "sequence": 6, "offset": 4}]))
    yaml.dump(data, text)
    return commented(rng, text.getvalue(), "#")


@pytest.mark.parametrize(("name", "write"), [("a.json", as_jsonc), ("a.yaml", as_yaml)])
def test_an_entry_goes_in_and_out_of_any_layout_and_no_comment_is_lost(name, write):
    for seed in range(150):
        rng = random.Random(seed)
        data = {
            "a": random_value(rng, 2),
            "list": rng.choice([None, [], [random_value(rng, 2), {"x": 1}]]),
            "table": rng.choice([None, {}, {"x": random_value(rng, 2)}]),
        } | rng.choice([{}, {"z": 1}])
        text = write(rng, data)
        config, length = Config(Path(name), text), len(data["list"] or [])

        config.put(("table", "funes"), ENTRY)
        config.append(("list",), ENTRY)
        config.put(("new", "funes"), ENTRY)
        assert config.get(("table", "funes")) == config.get(("list", length)) == config.get(("new", "funes")) == ENTRY
        for keys in rng.sample([("table", "funes"), ("list", length), ("new",)], 3):
            config.delete(keys)

        assert config.get(()) == data | {"list": data["list"] or [], "table": data["table"] or {}}, seed
        assert re.findall(r"note\d+", config.text) == re.findall(r"note\d+", text), seed


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[servers]\n",
        'servers = { other = { command = "x" } }  # inline\n',
        'servers.other.command = "x"\n',
        '[[a]]\nx = 1\n[servers.other]\ncommand = "x"\n\n# about a\n[[a]]\nx = 2\n',
    ],
)
def test_a_table_goes_in_and_out_of_toml(text):
    config = Config(Path("a.toml"), text)

    config.put(("servers", "funes"), ENTRY)
    assert config.get(("servers", "funes")) == ENTRY
    config.delete(("servers", "funes"))

    assert config.text.replace(" ", "") == text.replace(" ", "")


def test_json_keeps_its_indentation_and_a_comment_keeps_its_line():
    config = Config(Path("a.json"), '{\n\t"a": 1 // one\n}\n')

    config.put(("b", "c"), 2)

    assert config.text == '{\n\t"a": 1, // one\n\t"b": {\n\t\t"c": 2\n\t}\n}\n'
