"""The derived tables: what each agent's calls come to, and that the tables follow the blocks."""

import random
import threading
import time

import lance
import msgspec
import pytest

from recall_service.store.compaction import compact, finish_erasing
from recall_service.store.derived import update
from recall_service.store.derived.folder import drop_derived
from recall_service.store.derived.steps import Block, read_steps
from recall_service.store.derived.todos import find_todos
from recall_service.store.derived.update import derived_tables, update_derived
from recall_service.store.writer import delete_blocks, put_blocks, rechunk
from tests.support.work import ask, call, edit, run, say, scripted, store

TABLES = ("sessions", "standings", "edits", "commands", "commits", "pull_requests", "todos", "failures", "errors")
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n same\n-old\n+new\n*** End Patch"
REPLACEMENT = "------- SEARCH\nsame\nold\n=======\nsame\nnew\n+++++++ REPLACE"
EDITS = [
    ("Edit", "replace_all: false\nfile_path: /srv/shop/a.py\nold_string: same\nold\nnew_string: same\nnew"),
    ("MultiEdit", "file_path: a.py\nedits:\n  old_string: old\n  new_string: new\n  replace_all: true"),
    ("edit", "path: ./a.py\nedits:\n  oldText: old\n  newText: new"),
    ("edit", "filePath: /srv/shop/a.py\noldString: old\nnewString: new"),
    ("edit", "path: a.py\nbefore: old\nafter: new"),
    ("replace", "new_string: new\nold_string: old\nfile_path: a.py\ninstruction: Renew it"),
    ("developer__text_editor", "command: str_replace\npath: a.py\nold_str: old\nnew_str: new"),
    ("multi_replace_string_in_file", "replacements:\n  filePath: /srv/shop/a.py\n  oldString: old\n  newString: new"),
    ("replace_file_content", "TargetFile: /srv/shop/a.py\nTargetContent: old\nReplacementContent: new"),
    ("replace_in_file", f"path: a.py\ndiff: {REPLACEMENT}"),
    ("replace_in_file", f"<path>a.py</path>\n<diff>\n{REPLACEMENT}\n</diff>"),
    ("apply_patch", PATCH),
    ("patch", f"patchText: {PATCH}"),
    ("shell", f"command: bash -lc apply_patch <<'EOF'\n{PATCH}\nEOF\nworkdir: /srv/shop"),
]
TODOS = [
    [("TodoWrite", "todos:\n  content: Tax\n  status: completed\n  content: Ship\n  status: pending")],
    [("update_plan", "explanation: Why\nplan:\n  status: completed\n  step: Tax\n  status: in_progress\n  step: Ship")],
    [("update_todo_list", "todos: [x] Tax\n[-] Ship")],
    [("manage_todo_list", "todoList:\n  id: 1\n  title: Ship\n  description: All of it\n  status: not-started")],
    [("TaskCreate", "subject: Tax"), ("TaskCreate", "subject: Ship"), ("TaskUpdate", "taskId: 1\nstatus: completed")],
    [
        (
            "todo_write",
            "todos:\n  id: a\n  content: Tax\n  status: pending\n  id: b\n  content: Ship\n  status: pending",
        ),
        ("todo_write", "merge: true\ntodos:\n  id: a\n  status: completed"),
    ],
    [
        ("todo_list", "command: create\ntasks:\n  task_description: Tax\n  task_description: Ship"),
        ("todo_list", "command: complete\ncompleted_task_ids: 1"),
    ],
]


def steps(*parts, **labels):
    blocks = scripted(*parts, **{"cwd": "/srv/shop"} | labels)
    return read_steps([Block(*(getattr(one, name) for name in Block._fields[:-1]), [(0, 0)]) for one in blocks])


def contents(memory):
    with derived_tables(memory) as tables:
        rows = {name: map(dict, tables.execute(f"SELECT * FROM {name}")) for name in TABLES}
        return {name: sorted(str(row | {"id": 0}) for row in listed) for name, listed in rows.items()}


def mending(name):
    failing = run("pytest", f"KeyError: '{name}'", 1)
    return [ask(f"Mend {name}"), failing, edit(f"{name}.py", "a", "b"), run("pytest"), say("Mended.")]


@pytest.mark.parametrize(("tool", "text"), EDITS)
def test_each_agents_way_of_editing_gives_the_same_edit(tool, text):
    [step] = steps(call(tool, text))
    assert [(made.path, made.removed, made.added) for made in step.edits] == [("a.py", ["old"], ["new"])]


@pytest.mark.parametrize(
    ("tool", "text", "files"),
    [
        ("write_file", "content: x\npath: not/this\nfile_path: /etc/b", ["/etc/b"]),
        ("Write", "file_path: \\srv\\shop\\src\\a.py\ncontent: x", ["src/a.py"]),
        ("apply_patch", "*** Begin Patch\n*** Delete File: c d\n*** Add File: /srv/shop/b\n+x", ["c d", "b"]),
        ("Bash", "command: cd src && cat > a.py <<'EOF'\nprint(1 > 0)\nEOF", ["src/a.py"]),
        ("bash", "command: sed -i '' 's/a/b/g' a.py b.py", ["a.py", "b.py"]),
        ("Bash", "command: pytest > out.log 2>&1; sed -n 1,5p a.py; echo 'a > b'", []),
        ("Bash", "command: grep '*** Begin Patch' notes.md", []),
        ("str_replace_based_edit_tool", "command: view\npath: a", []),
        ("create_directory", "path: a", []),
        ("TodoWrite", "path: a", []),
    ],
)
def test_only_calls_that_change_a_file_name_it(tool, text, files):
    assert [made.path for made in steps(call(tool, text))[0].edits] == files


def test_a_path_is_the_same_on_a_host_that_only_pulled_it():
    parts = [call("edit", "path: cart.py\nnewText: x", subfolder="src"), edit("src/cart.py", "a", "b")]
    for cwd in ("/srv/shop/src", None):
        assert [step.edits[0].path for step in steps(*parts, cwd=cwd)] == ["src/cart.py"] * 2


def test_aider_has_no_calls_and_its_edits_are_found_all_the_same():
    told = [("Applied edit to a.py  \nCommit 9fceb02 fix: Renew", {"role": "tool", "block_type": "tool_result"})]
    [made] = steps(say("a.py\n<<<<<<< SEARCH\nold\n=======\nnew\n>>>>>>> REPLACE"), told)[-1].edits
    assert (made.path, made.added) == ("a.py", ["new"])


@pytest.mark.parametrize(
    ("output", "flag", "failed"),
    [
        ("Exit code 2\nno", None, True),
        ("Exit code: 0\nWall time: 0 seconds\nOutput:\nExit code 1 is what it printed", None, False),
        ("Chunk ID: 1\nWall time: 1 seconds\nProcess exited with code 1\nOutput:\nno", False, True),
        ("no\n\nCommand exited with code 1", None, True),
        ("output: no\nexit_code: 127", None, True),
        ("no\n<exited with exit code 1>", None, True),
        ("no", True, True),
        ("fine", None, False),
        ("The user doesn't want to proceed with this tool use.", True, None),
    ],
)
def test_a_command_failed_by_its_flag_or_by_what_it_printed(output, flag, failed):
    assert steps(call("bash", "command: make", output, flag))[0].failed is failed


def test_an_output_that_only_resembles_a_header_is_read_at_once():
    output = "Process 7 started\n" * 27 + "done\nOutput: 3 files"
    started = time.process_time()

    assert steps(run("make", output))[0].output == output
    assert time.process_time() - started < 1


def test_a_command_that_is_polled_ends_with_its_last_result():
    started = call("exec_command", "cmd: make", "Wall time: 1 seconds\nProcess running with session ID 7\nOutput:\na")
    ended = call("write_stdin", "session_id: 7", "Wall time: 1 seconds\nProcess exited with code 2\nOutput:\nb")
    assert [(step.command, step.output, step.failed) for step in steps(started, ended)] == [("make", "ab", True)]


@pytest.mark.parametrize("calls", TODOS)
def test_each_agents_todo_list_leaves_the_same_one_open(calls):
    assert [todo.text for todo in find_todos(steps(*(call(*one) for one in calls))) if todo.is_open] == ["Ship"]


def test_tables_kept_in_steps_equal_fresh_ones_whatever_happens_to_the_blocks(memory):
    rng = random.Random(3)
    for step in range(8):
        name = f"s{rng.randrange(3)}"
        blocks = scripted(*mending(f"v{step}"), session_id=name, revision=step)
        if step % 4 == 3:
            delete_blocks(memory, f"session_id = '{name}' AND seq > {rng.choice([-1, 3])}")
        else:
            put_blocks(memory, blocks[: rng.randrange(3, 12)])
        if step == 5:
            rechunk(memory, 20)
        kept = contents(memory)
        drop_derived(memory.derived_folder)
        assert kept == contents(memory)
    assert kept["edits"]


def test_only_what_changed_is_derived_and_the_latest_comes_first(memory, monkeypatch):
    for hour in (3, 13, 5):
        store(memory, *mending("cart"), session_id=f"s{hour}", hour=hour)
    assert update_derived(memory).sessions_derived == 3
    compact(memory, thorough=True)
    assert lance.dataset(memory.table_path("chunks")).optimize.compact_files().fragments_removed == 3
    assert update_derived(memory).sessions_derived == 0
    store(memory, *mending("cart"), ask("More"), session_id="s3", hour=3)
    assert update_derived(memory).sessions_derived == 1

    drop_derived(memory.derived_folder)
    monkeypatch.setattr(update, "GROUP_SESSIONS", 1)
    with derived_tables(memory, deadline=time.monotonic()) as tables:
        assert [row[0] for row in tables.execute("SELECT session_id FROM sessions")] == ["s13"]


def test_a_huge_session_is_read_in_parts_and_gives_the_same_rows(memory, monkeypatch):
    store(memory, call(*TODOS[0][0]), ask("Go"), say("Yes"), *mending("cart"), *mending("tax"))
    whole = contents(memory)
    drop_derived(memory.derived_folder)
    monkeypatch.setattr("recall_service.store.derived.reading.PART_ROWS", 10)

    assert contents(memory) == whole


def test_an_erasure_in_the_middle_of_a_step_leaves_nothing_of_its_text(memory, monkeypatch):
    store(memory, *mending("zeppelin"))
    store(memory, *mending("cart"), session_id="s2")
    add_rows = update.add_rows
    erasing = threading.Thread(target=finish_erasing, args=[memory])

    def add_after_it_was_forgotten(*arguments):
        if erasing.ident is None:
            delete_blocks(memory, "session_id = 's1'")
            erasing.start()
            erasing.join(0.5)
        add_rows(*arguments)

    monkeypatch.setattr(update, "add_rows", add_after_it_was_forgotten)
    update_derived(memory)
    erasing.join()

    assert len(contents(memory)["sessions"]) == 1
    assert not any(b"zeppelin" in path.read_bytes() for path in memory.derived_folder.iterdir())


def test_damaged_tables_are_made_afresh_and_a_folder_that_cannot_be_made_still_answers(memory):
    store(memory, *mending("cart"))
    whole = contents(memory)
    for path in memory.derived_folder.iterdir():
        path.write_bytes(b"\0" * 5000)
    assert contents(memory) == whole

    drop_derived(memory.derived_folder)
    memory.derived_folder.touch()
    assert contents(memory) == whole


def test_no_text_breaks_deriving(memory):
    rng = random.Random(11)
    seeds = [
        *EDITS,
        *(one for calls in TODOS for one in calls),
        ("Bash", "command: git commit -q -m 'a' && gh pr edit"),
    ]
    outputs = ["Exit code 1\nerror: no", "[main 9fceb02] a", "fatal: x", "ok", "Process running with session ID 1"]

    def mangled(text):
        cut = sorted(rng.choices(range(len(text) + 1), k=2))
        return text[: cut[0]] + rng.choice(["", "\n", "'", "<<", "\\", ": ", "é²"]) + text[cut[1] :] or "x"

    parts = [call(tool, mangled(text), mangled(rng.choice(outputs))) for tool, text in rng.choices(seeds, k=600)]
    parts += [run(text * 20_000, text * 20_000, 1) for text in ("'", "<<a\n", "a/", "error:", "(", " ", '\\"')]
    blocks = scripted(*parts, *[ask("error: no"), say("undo")] * 3)
    put_blocks(
        memory, [msgspec.structs.replace(one, seq=rng.randrange(9)) if one.seq % 7 == 0 else one for one in blocks]
    )

    started = time.process_time()
    assert update_derived(memory).edits > 50
    assert time.process_time() - started < 5
