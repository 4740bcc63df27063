"""The manual against the product. UPDATE_DOCS=1 rewrites the command reference."""

import os
import re
import typing
from pathlib import Path

import click
import pytest

from pipelines.cli.root import COMMANDS, MODULES, funes
from recall_service.settings import Section, Settings

ROOT = Path(__file__).parents[2]
UPDATE = bool(os.environ.get("UPDATE_DOCS"))
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def helps(command, context):
    yield context.command_path, command.get_help(context)
    if isinstance(command, click.Group):
        for name, child in command.commands.items():
            yield from helps(child, click.Context(child, context, name))


def every_help(names):
    root = click.Context(funes, info_name="funes", terminal_width=110, help_option_names=["--help"])
    for name in names:
        command = funes.get_command(root, name)
        yield from helps(command, click.Context(command, root, name))


def test_the_command_reference_is_the_commands_own_help():
    parts = ["# Commands", "This page is `funes COMMAND --help` for every command."]
    for group, names in COMMANDS.items():
        parts.append(f"## {group}")
        parts += [f"### {path}\n\n```text\n{text}\n```" for path, text in every_help(names)]
    page, wanted = ROOT / "docs" / "commands.md", "\n\n".join(parts) + "\n"
    if UPDATE:
        page.write_text(wanted, encoding="utf-8")
    assert page.read_text(encoding="utf-8") == wanted


def test_every_command_s_help_has_an_example():
    assert [path for path, text in every_help(MODULES) if "Example" not in text] == []


def test_every_setting_is_documented():
    keys = []
    for name, kind in typing.get_type_hints(Settings).items():
        is_section = isinstance(kind, type) and issubclass(kind, Section)
        keys += [f"{name}.{key}" for key in kind.__struct_fields__] if is_section else [name]
    page = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert [key for key in keys if f"`{key}`" not in page] == ["home"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        if not linked.exists() or (anchor and anchor not in anchors(linked)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "commands.md"], ids=lambda page: page.name)
def test_the_commands_and_options_that_a_page_shows_exist(page):
    known = dict(every_help(MODULES))
    shown = re.findall(r"(?:^|`|\$ |\| |&& )(?:funes|ops/run) ([a-z]+)([^`#|&\n]*)", page.read_text("utf-8"), re.M)
    unknown = []
    for name, rest in shown:
        text = known.get(f"funes {name} {next(iter(rest.split()), '')}") or known.get(f"funes {name}", "")
        options = re.findall(r"(?<!\S)--?[a-z][a-z-]*", rest)
        if name not in ("test", "setup") and not (text and set(options) <= set(re.findall(r"--?[a-z-]+", text))):
            unknown.append(name + rest)
    assert unknown == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_source_and_units_name_only_pages_that_exist():
    files = [path for top in ("recall_service", "funes_assets", "pipelines", "ops") for path in (ROOT / top).rglob("*")]
    texts = (path.read_text(encoding="utf-8") for path in files if path.suffix in (".py", ".service", ".plist", ".yml"))
    named = {page for text in texts for page in re.findall(r"\bdocs/[a-z-]+\.md", text)}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_no_summary_is_cut_short_in_the_list_of_commands():
    listed = funes.get_help(click.Context(funes, info_name="funes")).splitlines()[1:]

    assert [line for line in listed if line.endswith("...")] == []
