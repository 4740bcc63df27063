"""Markdown, code and diffs as the web page gets them."""

import random
import re

import pytest

from recall_service.server.page.calls import call_line, call_tree, output_tree
from recall_service.server.page.trees import highlighted, inline, markdown


def text_of(tree):
    return tree if isinstance(tree, str) else "".join(text_of(it) for it in tree[1:] if not isinstance(it, dict))


def diff_of(tree):
    if tree[0] == "pre.code.diff":
        return [(line[0], text_of(line).removesuffix("\n")) for line in tree[1:]]
    return [line for child in tree[1:] if isinstance(child, list) for line in diff_of(child)]


@pytest.mark.parametrize(
    "text",
    [
        "2**n + 3**m, then f(**kwargs) and a || b",
        "f(*args, **kwargs) or g(*args, **kwargs)",
        "See __init__.py and _private_ in src/*/tests/*.py",
        "Write &amp; or <b>bold</b> at <https://example.com>",
        r"Open C:\Users\_me\.config and match \d+\.\d+",
        "[note]: https://example.com",
        "| a | b |\n|---|---|\n| `x || y` | kept |",
        ">" * 300 + " deep",
        "*a " * 300 + "b* " * 300,
    ],
)
def test_code_within_prose_is_not_taken_for_markup(text):
    assert text_of(markdown(text)) == text


def test_no_word_is_lost_in_drawing():
    pieces = [
        "*",
        "**",
        "`",
        "\n",
        "\n\n",
        "- ",
        "> ",
        "# ",
        "|",
        " ",
        "[",
        "](",
        ")",
        "!",
        "_",
        "\n|-|-|\n",
        '"',
        "~~",
    ]
    chance = random.Random(20)
    for _ in range(500):
        text = "".join(chance.choice([*pieces, *[f"w{number}x"] * 6]) for number in range(30))
        for tree in (markdown(text), inline(text)):
            assert set(re.findall(r"w\d+x", text_of(tree))) == set(re.findall(r"w\d+x", text)), text
        assert (
            text_of(["pre", *highlighted(text, language=chance.choice(["py", "console", "yaml", "nothing"]))]) == text
        )


@pytest.mark.parametrize(
    ("tool", "text", "lines"),
    [
        ("apply_patch", "*** Begin Patch\n*** Update File: a.go\n x\n-y\n+z\n*** End Patch", " x,-y,+z"),
        ("edit", "path: a.go\nedits:\n  oldText: x\ny\n  newText: x\n  oldText: p\n  newText: q", " x,-y,@⋯,-p,+q"),
        ("Write", "file_path: a.go\ncontent: x\ntext: y", "+x,+text: y"),
        ("write_file", "content: x\nfile_path: a.go", "+x"),
    ],
)
def test_each_agents_edit_is_named_by_its_file_and_drawn_as_a_diff(tool, text, lines):
    signs = {"ins": "+", "del": "-", "span": " ", "span.gap": "@"}

    assert call_line(tool, text, None) == "a.go"
    assert ",".join(signs[name] + line for name, line in diff_of(call_tree(tool, text, "shop"))) == lines


def test_a_list_of_todos_is_named_by_its_steps():
    text = "todos:" + "".join(f"\n  content: {step}\n  status: pending" for step in ("Add the index", "Prune rows"))

    assert call_line("TodoWrite", text, None) == "Add the index; Prune rows"


def test_a_file_printed_through_the_shell_is_code_below_the_clients_header():
    header = "Wall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n"

    def drawn(command):
        return output_tree(f"{header}import os", "exec_command", f"cmd: {command}")[1:]

    assert drawn("nl a.py | sed -n 1,9p") == [["span.comment", header], ["span.keyword", "import"], " os"]
    assert drawn("python a.py") == [["span.comment", header], "import os"]
