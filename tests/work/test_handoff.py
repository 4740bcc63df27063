import json
import random
import subprocess
import sys

import pytest

from funes_assets.curate.notes import save_note
from funes_assets.ingest.run import ingest
from funes_assets.sources.blocks import USER_SHELL
from recall_service.browse.notes import list_notes, pinned_notes
from recall_service.errors import BadInput, NotFound
from recall_service.text import without_quotes
from recall_service.work.handoff import HandoffRequest, render_handoff, write_handoff
from recall_service.work.resume import plan_resumption
from tests.support.work import ask, call, edit, run, say, store

ANSWER = "The totals are right now. " * 9 + "Next comes the tax."


def handoff(memory, folder=None, **arguments):
    return write_handoff(memory, HandoffRequest(**arguments), folder)


def test_a_handoff_quotes_each_part_with_its_turn(settings, memory):
    store(
        memory,
        *(ask("/model opus"), ask("Mend the cart"), say("Using floats."), ask("No, use Decimal instead.")),
        *(edit("cart.py", "a", "b"), edit("tax.py", "a", "b", "Error: no match")),
        call("TodoWrite", "todos:\n  content: Totals\n  status: completed\n  content: Tax\n  status: pending"),
        run("git commit -am Totals", "[main 9fceb02] Totals"),
        *(ask("One"), ask("Two"), say(ANSWER), ask("Three"), say("Running the tests:"), run("pytest", "no", 1)),
    )
    store(memory, edit("docs.md", "a", "b"), session_id="helper", parent_session_id="s1", hour=1)
    note_id = save_note(settings, "Tax waits for legal.", project="shop", checkpoint=True).note_id

    text = render_handoff(handoff(memory))

    for part in (
        "[1] Goal: Mend the cart\n[3] Correction: No, use Decimal instead.\n[12] Request: One\n[13] Request: Two\n",
        f"[14] Last full answer: {ANSWER}\n[15] Request: Three\n[16] Agent: Running the tests:\n",
        "Open todos: Tax [8]\nFiles changed: docs.md [subagent]; cart.py [4]\nCommits: 9fceb02 Totals [10]\n",
        f"[17] Last command (failed): pytest\nCheckpoint {note_id}",
    ):
        assert part in text
    assert not without_quotes(text)


@pytest.mark.parametrize("seed", range(3))
def test_however_long_the_session_the_last_request_and_answer_fit(memory, seed):
    rng = random.Random(seed)

    def words(mark):
        return f"{mark} " + "don't word\n" * rng.choice([30, 50, 3000])

    turns = [[ask(words(f"ask{n}")), edit(f"{'d/' * n}f.py", "a", "b"), say(words(f"answer{n}"))] for n in range(70)]
    store(memory, *(part for turn in turns for part in turn), run(words("make")), session_id="x" * 200, host="h" * 500)

    for max_chars in (1000, 3000):
        text = render_handoff(handoff(memory, max_chars=max_chars))
        assert max_chars - 400 < len(text) <= max_chars
        assert ["ask69 don't" in text, "answer68 don't" in text, "ask0" in text] == [True] * 3


def test_with_no_session_it_takes_the_latest_on_this_project_and_branch_from_any_machine(memory, tmp_path):
    subprocess.run(["git", "init", "-q", "-b", "cents", here := tmp_path / "shop"], check=True)
    store(memory, ask("Old"), session_id="old", branch="cents")
    store(memory, ask("Round"), session_id="wanted", branch="cents", host="laptop", hour=1)
    store(memory, ask("Look"), session_id="helper", branch="cents", subagent=True, hour=2)
    store(memory, ask("Docs"), session_id="on-main", branch="main", hour=3)
    store(memory, ask("Post"), session_id="elsewhere", project="blog", hour=4)

    assert handoff(memory, here).session_id == "wanted"
    subprocess.run(["git", "-C", here, "switch", "-qc", "new"], check=True)
    assert handoff(memory, here).session_id == "on-main"
    for arguments in ({"folder": tmp_path}, {"project": "shop", "branch": "nope"}, {"session_id": "nope"}):
        with pytest.raises(NotFound, match="funes sessions"):
            handoff(memory, **arguments)


def test_a_global_note_is_pinned_everywhere_until_it_is_superseded(settings, memory):
    everywhere = save_note(settings, "Never force-push.", project="blog", pin="global").note_id
    ours = save_note(settings, "Prices are in cents.", project="shop", pin="project").note_id
    save_note(settings, "Posts are in Markdown.", project="blog", pin="project")

    assert [note.note_id for note in pinned_notes(memory, "shop")] == [ours, everywhere]
    assert len(list_notes(memory, "shop")) == 2
    save_note(settings, "Force-push to your own branches.", project="blog", supersedes=everywhere)
    assert [note.note_id for note in pinned_notes(memory, "shop")] == [ours]


def test_resume_gives_the_agents_own_command_only_while_the_transcript_is_here(settings, memory, home):
    (folder := home / "my shop").mkdir()
    session_id = "55d470da-269e-4d37-b2a7-4de452e6b438"
    transcript = home / f".claude/projects/shop/{session_id}.jsonl"
    transcript.parent.mkdir(parents=True)
    record = {
        "type": "user",
        "uuid": "u1",
        "sessionId": session_id,
        "cwd": str(folder),
        "timestamp": "2026-10-19T09:00:00Z",
    }
    transcript.write_text(json.dumps(record | {"message": {"role": "user", "content": "Mend the cart"}}) + "\n")
    ingest(settings)

    assert plan_resumption(memory, "55d4", None, home).command == f"cd '{folder}' && claude --resume {session_id}"
    assert plan_resumption(memory, "55d4", "gemini", home).arguments[:2] == ["gemini", "--prompt-interactive"]
    transcript.unlink()
    [program, prompt] = plan_resumption(memory, "55d4", None, home).arguments
    assert (program, "Goal: Mend the cart" in prompt) == ("claude", True)
    with pytest.raises(BadInput, match="Pass --in"):
        plan_resumption(memory, "55d4", "rm", home)


def test_stored_text_stays_text_whether_the_command_is_pasted_or_run(memory, new_host, tmp_path):
    (agent := tmp_path / "bin" / "pi").parent.mkdir()
    agent.write_text(f"#!{sys.executable}\nimport json, sys\nprint(json.dumps(sys.argv[1:]))")
    agent.chmod(0o755)
    host = new_host("desk", PATH=str(agent.parent), FUNES_HOME=str(memory.folder.parent))
    words = "it's $(echo no) `echo no` \"; echo no # \\"
    store(memory, ask(f"{words} @notes.md"), agent="pi", cwd="/gone; echo no", session_id="-x; echo no")

    printed = host.run("resume", "--", "-x")
    pasted = subprocess.run(["/bin/sh", "-c", printed], env=host.env, capture_output=True, text=True).stdout

    [prompt] = json.loads(pasted)
    assert [words in prompt, "@" in prompt] == [True, False]
    assert json.loads(host.run("resume", "--run", "--", "-x")) == [prompt]


@pytest.mark.parametrize(
    "refusal",
    [
        "<tool_use_error>Cancelled: parallel tool call Bash(make) errored</tool_use_error>",
        "This command requires approval",
        "Permission to use Bash with command make deploy has been denied.",
    ],
)
def test_a_command_that_the_client_never_ran_is_not_the_last_one(memory, refusal):
    store(memory, ask("Ship it"), run("make test"), call("Bash", "command: make deploy", refusal, True))

    assert write_handoff(memory, HandoffRequest(session_id="s1")).last_command.text == "make test"


def test_the_files_of_a_subagents_own_subagent_are_handed_off_too(memory):
    store(memory, ask("Ship it"))
    store(memory, ask("Split it"), session_id="child", parent_session_id="s1", subagent=True)
    store(memory, ask("Mend"), edit("a.py", "x", "y"), session_id="leaf", parent_session_id="child", subagent=True)

    assert [file.text for file in write_handoff(memory, HandoffRequest(session_id="s1")).files.shown] == ["a.py"]


@pytest.mark.parametrize(("command", "failed"), [("npm run build | head -30", True), ("cat build.log | head", False)])
def test_a_build_that_fails_behind_a_pipe_has_not_passed(memory, command, failed):
    store(memory, ask("Ship it"), run(command, "src/a.ts(1,2): error TS2304: Cannot find name 'join'."))

    assert write_handoff(memory, HandoffRequest(session_id="s1")).last_command.failed is failed


def test_a_slash_command_that_set_the_agent_to_work_is_a_request(memory):
    store(memory, ask("/model opus"), ask("/fix-issue 42"), edit("cart.py", "a", "b"), say(ANSWER))

    reply = handoff(memory)

    assert (reply.title, reply.goal.text, reply.requests) == ("/fix-issue 42", "/fix-issue 42", [])


def test_slash_commands_around_the_work_neither_set_its_goal_nor_pass_for_requests(memory):
    own_command = call(USER_SHELL, "pytest")
    store(
        memory,
        *(ask("/init"), say("Written."), ask("Mend the cart"), run("ls"), ask("/model opus"), say(ANSWER)),
        *(ask("/clear"), own_command, ask("/simplify"), say("Simplified."), ask("/exit")),
    )

    reply = handoff(memory)

    assert reply.title == reply.goal.text == "Mend the cart"
    assert [request.text for request in reply.requests] == ["/simplify"]
