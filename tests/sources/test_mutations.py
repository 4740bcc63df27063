"""Seeded damage to every case: no reader crashes, yields a malformed turn, or loses what was left intact."""

import json
import random
import zipfile
from datetime import datetime

import pytest

from funes_assets.sources import registry
from funes_assets.sources.model import Reading
from tests.support.histories import CASE_NAMES, CASES, turns

ROUNDS = 60
ODD_VALUES = [None, True, -1, 1e308, 10**30, "", "\ud83d", "x" * 300, [], [None], [[]], [{}], {}, {"type": {}}]
SPREAD_OUT = ("cursor-editor", "claude-large-output-read-grep")
"""Cases whose words do not lie in the lines of a transcript."""
GARBAGE = [b"\0" * 9, b"\xff\xfe", b'{"', b'"', b"\\", b"}", b"]", b"[" * 5000, b'{"a":' * 3000, b"\xe2\x80\xa8", b"\r"]


def cases_with(*patterns):
    small = (name for name in CASE_NAMES if name not in ("claude-huge-line", "amp-export-shape"))
    return [name for name in small if any(any((CASES / name / "home").rglob(pattern)) for pattern in patterns)]


def sources_of(expect):
    return list(registry.recognise(expect["paths"][0]) if expect["paths"] else registry.discover())


def text_of(sources):
    found = [turn for source in sources for turn in turns(source)]
    for turn in found:
        assert all(isinstance(name, str) for name in (turn.agent, turn.session_id, turn.turn_id, turn.role))
        assert all(isinstance(name, str | None) for name in (turn.cwd, turn.git_remote, turn.parent_session_id))
        assert isinstance(turn.ts, datetime)
        assert 0 <= turn.seq < 1 << 62
        assert abs(turn.revision) < 1 << 63
        assert all(isinstance(block.text, str) for block in turn.blocks)
        assert all(isinstance(name, str | None) for b in turn.blocks for name in (b.tool_name, b.tool_use_id))
    return "\n".join(block.text for turn in found for block in turn.blocks)


def assert_intact(expect, sources, damaged):
    text = text_of(sources)
    intact = [want["word"] for want in expect["present"] if want["word"] not in damaged]
    assert [word for word in intact if word not in text] == []


def with_odd_value(value, chance):
    """A copy in which one value somewhere is of another kind, or gone."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.1:
        return chance.choice(ODD_VALUES)
    copy = value.copy()
    key = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if chance.random() < 0.15:
        del copy[key]
    else:
        copy[key] = with_odd_value(copy[key], chance)
    return copy


def with_bad_bytes(data, chance):
    start = chance.randrange(len(data))
    end = chance.choice([start, start + 1, chance.randint(start, len(data)), len(data)])
    return data[:start] + chance.choice([b"", chance.randbytes(3), *GARBAGE]) + data[end:]


def damaged_json(data, chance):
    try:
        value = json.loads(data)
    except ValueError:
        return with_bad_bytes(data, chance)
    return json.dumps(with_odd_value(value, chance)).encode() if chance.random() < 0.7 else with_bad_bytes(data, chance)


@pytest.mark.parametrize("name", [name for name in cases_with("*.jsonl") if name not in SPREAD_OUT])
def test_a_damaged_line_costs_only_itself(name, case):
    expect, chance = case(name), random.Random(name)
    sources = sources_of(expect)
    for _ in range(ROUNDS):
        path = chance.choice([source.path for source in sources if source.path.suffix == ".jsonl"])
        original = path.read_bytes()
        lines = original.splitlines(keepends=True)
        index = chance.randrange(len(lines))
        line = lines[index]
        # With no newline, the damaged line runs into the next one.
        lines[index] = damaged_json(line.rstrip(b"\n"), chance) + chance.choice([b"\n", b"\n", b"\n", b""])
        path.write_bytes(b"".join(lines))

        assert_intact(expect, sources, line.decode(errors="replace"))
        path.write_bytes(original)


@pytest.mark.parametrize("name", ["cline-ordinary", "roo-ordinary", "claude-ai-export", "chatgpt-export"])
def test_a_damaged_element_of_an_array_costs_only_itself(name, case):
    expect, chance = case(name), random.Random(name)
    if name == "chatgpt-export":
        with zipfile.ZipFile(expect["paths"][0]) as archive:
            shards = [json.loads(archive.read(f"conversations-00{number}.json")) for number in range(2)]
        expect["paths"] = [expect["paths"][0].with_name("conversations.json")]
        expect["paths"][0].write_text(json.dumps(shards[0] + shards[1]))
    sources = sources_of(expect)
    path = sources[0].path
    elements = [json.dumps(element).encode() for element in json.loads(path.read_bytes())]
    for _ in range(ROUNDS * 3):
        index = chance.randrange(len(elements))
        changed = [*elements[:index], damaged_json(elements[index], chance), *elements[index + 1 :]]
        path.write_bytes(b"[" + b", ".join(changed) + b"]")

        assert_intact(expect, sources, elements[index].decode())


def test_an_odd_value_in_a_thread_costs_only_its_message(case):
    expect, chance = case("amp-ordinary"), random.Random(1)
    [source] = sources_of(expect)
    thread = json.loads(source.path.read_bytes())
    for _ in range(ROUNDS * 3):
        messages, index = list(thread["messages"]), chance.randrange(len(thread["messages"]))
        messages[index] = with_odd_value(messages[index], chance)
        key = chance.choice([key for key in thread if key != "messages"])
        source.path.write_text(json.dumps(thread | {"messages": messages, key: with_odd_value(thread[key], chance)}))

        assert_intact(expect, [source], json.dumps(thread["messages"][index]))


@pytest.mark.parametrize("name", cases_with("*.sql"))
def test_a_damaged_cell_costs_only_its_message(name, case):
    expect, chance = case(name), random.Random(name)
    sources = sources_of(expect)
    cells = [
        (database, table, column, row)
        for database in expect["databases"].values()
        for (table,) in database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'sqlite_sequence'"
        )
        for (column,) in database.execute("SELECT name FROM pragma_table_info(?)", [table])
        if column not in ("id", "key", "session_id", "message_id")
        for (row,) in database.execute(f"SELECT rowid FROM {table} WHERE {column} IS NOT NULL")
    ]
    for database, table, column, row in chance.choices(cells, k=ROUNDS * 2):
        database.execute("PRAGMA synchronous = OFF")
        whole_row = database.execute(f"SELECT * FROM {table} WHERE rowid = ?", [row]).fetchone()
        [original] = database.execute(f"SELECT {column} FROM {table} WHERE rowid = ?", [row]).fetchone()
        damage = damaged_json(str(original).encode() or b" ", chance)
        update = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
        database.execute(update, [chance.choice([damage, damage.decode(errors="replace"), 7, 1.5]), row])
        # opencode 1.x keeps a message's role in one row and its parts in others.
        parts = (
            database.execute("SELECT data FROM part WHERE message_id = ?", whole_row[:1]) if table == "message" else []
        )

        assert_intact(expect, sources, str([whole_row, *parts]))
        database.execute(update, [original, row])


def test_damaged_markdown_costs_only_its_session(case):
    expect, chance = case("aider-ordinary"), random.Random(2)
    [source] = sources_of(expect)
    first, mark, rest = source.path.read_bytes().partition(b"\n\n# aider chat started at 2026-10-19 10")
    for _ in range(ROUNDS * 3):
        source.path.write_bytes(with_bad_bytes(first, chance) + mark + rest)

        assert_intact(expect, [source], first.decode())


def test_what_is_lost_is_counted_without_being_quoted(host):
    path = host.transcript(host.write_session("one", "two"))
    first, second = path.read_bytes().splitlines(keepends=True)
    odd = [b'{"type":"user","message":7}', b'{"type":"user","mess', b'{"a":' * 200_000, b'{"type":"hologram"}']
    path.write_bytes(first + b"\n".join([*odd, b'{"type":"my password is hunter2"}', second]))
    [source], reading = registry.discover(), Reading()

    assert len(turns(source, reading)) == 2
    assert reading.skipped == {"malformed record": 1, "broken JSON": 1, "JSON nested too deeply": 1}
    assert reading.unknown == {"hologram": 1, "(other)": 1}
    assert reading.records == 5
