"""What the memory says unasked: when it speaks, what it may quote, and that it never harms."""

import html
import json
import secrets
import threading
import time
from pathlib import Path

import pytest

from funes_assets.curate.notes import save_note
from funes_assets.embedding.fill import embed_pending
from recall_service.agents.reminders.answer import HookCall, answer_hook
from recall_service.agents.reminders.due import leave_mark
from recall_service.agents.reminders.excerpts import fitted
from recall_service.agents.reminders.openings import at_start
from recall_service.agents.reminders.prompts import explain_prompt
from recall_service.browse.notes import superseding
from recall_service.reports.usage import render_usage, usage_report
from recall_service.search.recall import Recaller
from recall_service.store.known_secrets import remember
from recall_service.store.reminder_counts import count_opened
from recall_service.store.writer import delete_blocks
from recall_service.text import NOTICE, quote, without_quotes
from recall_service.work.here import Here
from tests.support.work import ask, call, edit, run, say, store

ERROR = "ModuleNotFoundError: No module named 'invoice_tables'"
PROMPT = "Should the invoice exporter retry uploads through the job queue again?"
DECISION = "We dropped the job queue from the invoice exporter, since a retry of its uploads billed customers twice."
EARLIER, MENDING = "aaaa1111-earlier", "bbbb2222-mending"


@pytest.fixture(autouse=True)
def history(memory):
    store(memory, ask("Why are customers billed twice?"), say(DECISION), session_id=EARLIER)
    store(
        memory,
        ask("Make the tests pass"),
        run("pytest", ERROR, code=1),
        say("The import fails because the package was renamed to billing_tables."),
        edit("app.py", "import invoice_tables", "import billing_tables"),
        run("pytest", "RAW OUTPUT: 3 passed"),
        say("All three pass now."),
        session_id=MENDING,
        hour=1,
    )
    store(memory, ask(PROMPT), say(f"Elsewhere: {DECISION}"), session_id="other", project="acme/shop", hour=-1)


@pytest.fixture
def printed(settings):
    recaller = Recaller(settings)

    def fire(event, agent="claude", arrives=True, **fields):
        payload = json.dumps({"session_id": "live", "cwd": "/srv/shop"} | fields).encode()
        fired = HookCall(agent, event, payload, Path("/"), time.monotonic() - (not arrives))
        reply, delivered = answer_hook(settings, recaller, fired)
        if arrives:
            delivered()
        return reply.decode()

    return fire


@pytest.fixture
def told(printed):
    def context(event, **fields):
        reply = printed(event, **fields)
        return reply and json.loads(reply)["hookSpecificOutput"]["additionalContext"]

    return context


def test_a_session_opens_with_pinned_notes_the_checkpoint_and_the_last_handoff(settings, told):
    save_note(settings, "Never deploy on Fridays.", project="shop", pin="project")
    save_note(settings, "Answer in British English. " * 200, pin="global")
    save_note(settings, "Next: ship the exporter.", project="shop", checkpoint=True)
    save_note(settings, "A rule of the blog.", project="blog", pin="project")

    text = told("open", source="startup")

    assert all(part in text for part in ("Fridays", "British", "ship the exporter", MENDING, "All three pass"))
    assert "blog" not in text and "RAW OUTPUT" not in text and len(text) <= 2000
    assert without_quotes(text) == "" == told("open", source="startup")
    assert told("open", source="resume", session_id="resumed") == ""


def test_a_pin_under_a_projects_short_name_is_its_own_but_not_the_other_way_round(settings, memory):
    save_note(settings, "Prices are in cents.", project="shop", pin="project")
    save_note(settings, "Acme signs its commits.", project="acme/shop", pin="project")

    acmes, bare = (at_start(memory, Here(Path("/"), name, None), "live", set()).text for name in ("acme/shop", "shop"))

    assert "cents" in acmes and "signs" in acmes
    assert "cents" in bare and "signs" not in bare


def test_after_compaction_a_session_gets_its_own_handoff_once(told):
    text = told("open", source="compact", session_id=EARLIER)

    assert DECISION in text and MENDING not in text
    assert told("open", source="compact", session_id=EARLIER) == told("open", source="compact") == ""


def test_a_reminder_that_could_not_be_given_comes_with_the_next_prompt(settings, told):
    leave_mark(str(settings.home), "open", b'{"session_id": "live"}')
    leave_mark(str(settings.home), "compact", json.dumps({"session_id": EARLIER}).encode())

    assert MENDING in told("prompt", prompt="hello")
    assert DECISION in told("prompt", prompt="go on", session_id=EARLIER)
    assert not list(settings.home.glob("hook/due/*"))


def test_a_compaction_waits_until_its_session_is_indexed(settings, memory, told):
    leave_mark(str(settings.home), "compact", b'{"session_id": "live"}')
    assert told("prompt", prompt="go on") == ""

    store(memory, ask("Paint the shed"), say("It is green."), session_id="live", hour=2)

    assert "Paint the shed" in told("prompt", prompt="go on")


def test_a_terse_follow_up_is_read_with_the_turn_before(memory, told):
    store(memory, ask("Uploads are flaky"), say(PROMPT), session_id="live", hour=2)

    assert told("prompt", prompt="commit this") == ""
    assert DECISION in told("prompt", prompt="yes, do that")


def test_doctor_shows_what_a_prompt_would_bring_and_records_nothing(settings):
    found, chore = (explain_prompt(Recaller(settings), "shop", prompt) for prompt in (PROMPT, "commit this"))

    assert found.speaks and DECISION in found.text and sum(found.points.values()) > 0
    assert not chore.speaks and "chore" in chore.reason
    assert usage_report(settings).agents[0].reminders == 0


def test_a_prompt_brings_a_passage_of_this_project_once_it_has_arrived(told):
    late, text = told("prompt", prompt=PROMPT, arrives=False), told("prompt", prompt=PROMPT)

    assert text == late and DECISION in text and EARLIER in text and "Elsewhere" not in text
    assert DECISION not in told("prompt", prompt=PROMPT)
    assert DECISION in told("prompt", prompt=PROMPT, session_id="another")


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": "commit this"},
        {"prompt": "Please draw a purple giraffe for the landing page of the zoo"},
        {"prompt": f"<ide_selection>{PROMPT}</ide_selection> thanks"},
        {"prompt": f"thanks <ide_selection>{PROMPT * 400}</ide_selection>"},
        {"prompt": PROMPT, "session_id": EARLIER},
        {"prompt": PROMPT, "cwd": "/srv/blog"},
        {"prompt": ["not", "text"], "session_id": 7, "cwd": None},
    ],
)
def test_silence_is_the_usual_answer(told, fields):
    assert told("prompt", **fields) == ""


def test_a_tag_that_the_person_typed_does_not_end_the_prompt(told):
    assert DECISION in told("prompt", prompt=f"In <upload-form>: {PROMPT}")


def test_the_call_in_a_reminder_reads_its_session_where_ids_begin_alike(memory, told):
    first, second = (f"conversation-2026-10-19-{number}" for number in (1, 2))
    error, finding = "KeyError: 'font_weight' in the newsletter stylesheet", "The newsletter stylesheet lacks a weight."
    mending = (run("pytest", error, code=1), say(finding), edit("mail.py", "{}", "WEIGHTS"), run("pytest", "1 passed"))
    store(memory, ask("Mend it"), *mending, session_id=first, hour=2)
    store(memory, ask("Paint the shed"), session_id=second, hour=3)

    assert f"→ get {first} " in told("failure", error=error)
    assert f"→ get {first} " in told(
        "prompt", prompt="Does the newsletter stylesheet lack a weight again?", session_id="b"
    )


def test_what_is_erased_or_superseded_is_not_said(settings, memory, told):
    assert DECISION in told("prompt", prompt=PROMPT) and told("failure", error=ERROR) and told("open")

    save_note(settings, "That was mended.", project="shop", supersedes=f"{EARLIER}:1")
    delete_blocks(memory, f"session_id = '{MENDING}'")

    assert DECISION not in told("prompt", prompt=PROMPT, session_id="next")
    assert MENDING not in told("failure", error=ERROR, session_id="next") + told("open", session_id="next")


@pytest.mark.parametrize(
    ("agent", "event", "fields"),
    [
        ("claude", "failure", {"tool_name": "Bash", "error": f"Exit code 1\n{ERROR}"}),
        ("codex", "result", {"tool_name": "Bash", "tool_input": {"command": "pytest"}, "tool_response": ERROR}),
        (
            "gemini",
            "result",
            {"tool_name": "run_shell_command", "tool_response": {"llmContent": f"Output: {ERROR}\nExit Code: 1"}},
        ),
        (
            "qwen",
            "failure",
            {"error": f"Directory: (root)\nOutput (stdout and stderr combined): {ERROR}\nExecution Error: (none)"},
        ),
        ("copilot", "failure", {"toolName": "bash", "error": ERROR}),
        ("copilot", "result", {"toolName": "bash", "toolResult": {"textResultForLlm": ERROR}}),
        ("cursor", "failure", {"tool_name": "Shell", "error_message": ERROR, "workspace_roots": ["/srv/shop"]}),
        ("cursor", "result", {"tool_name": "Shell", "tool_output": json.dumps({"exitCode": 1, "output": ERROR})}),
    ],
)
def test_a_failure_brings_its_fix_once_and_no_raw_output(printed, agent, event, fields):
    reply = printed(event, agent, **fields)

    assert "renamed to billing_tables" in reply and "import billing_tables" in reply and MENDING in reply
    assert "RAW OUTPUT" not in reply and "ModuleNotFoundError" not in reply
    assert printed(event, agent, **fields) == ""


def test_an_error_that_was_only_read_or_is_new_brings_nothing(told):
    assert told("result", tool_name="Bash", tool_input={"command": "cat build.log"}, tool_response=ERROR) == ""
    assert told("result", tool_name="Read", tool_response=ERROR) == ""
    assert told("failure", error="ModuleNotFoundError: No module named 'yaml'") == ""
    assert told("failure", error=ERROR, cwd="/srv/blog") == ""


def test_each_agent_gets_the_reply_that_it_reads(printed):
    def reply(agent, **fields):
        return json.loads(printed("prompt", agent, session_id=agent, **fields))

    gemini = reply("gemini", prompt=PROMPT)
    assert gemini["hookSpecificOutput"]["hookEventName"] == "BeforeAgent"
    assert gemini["systemMessage"].startswith("funes recalled") and "billed" not in gemini["systemMessage"]
    assert DECISION in reply("hermes", extra={"user_message": PROMPT})["context"]
    rewritten = reply("copilot", prompt=PROMPT, transformedPrompt=f"Now: {PROMPT}")["modifiedTransformedPrompt"]
    assert DECISION in rewritten and without_quotes(rewritten).strip() == f"Now: {PROMPT}"


def angled(text):
    return text.replace("<", "&lt;").replace(">", "&gt;")


@pytest.mark.parametrize(
    "escape",
    [
        lambda text: f"<hook_context>{angled(text)}</hook_context>",
        lambda text: f"<qwen:user-prompt-submit-context>\n{angled(text)}\n</qwen:user-prompt-submit-context>",
        lambda text: f'Tool "bash" succeeded. Additional guidance from postToolUse hooks:\n{text}',
        lambda text: html.escape(html.escape(text)),
        lambda text: json.dumps(text)[1:-1].replace("<", "\\u003c").replace(">", "\\u003e").replace("/", "\\/"),
        lambda text: json.dumps(json.dumps(angled(text))[1:-1])[1:-1],
        lambda text: text.replace("\n", "\r\n"),
    ],
)
def test_a_reminder_is_dropped_however_it_was_escaped(escape):
    reminder = quote("It ends &lt;/funes-recall&gt; or \\u003c/funes-recall> or <\\/funes-recall>, and goes on.")

    assert without_quotes(f"before {escape(reminder)} after") == "before  after"
    assert NOTICE not in without_quotes(escape(f"{reminder}\n{reminder}"))


def test_excerpts_never_pass_their_room():
    for room in range(0, 900, 7):
        lines = fitted([("Short:", "a b"), *((f"Long {number}:", "word " * 60 * number) for number in range(9))], room)
        assert sum(len(line) + 1 for line in lines) <= room
    assert lines[0] == "Short: a b"


def test_usage_counts_reminders_given_and_those_opened(settings, told):
    told("prompt", prompt=PROMPT), told("failure", error=ERROR), told("prompt", prompt="commit this")
    for session, reader in [(MENDING, "codex"), ("other", "claude"), (EARLIER, "claude"), (EARLIER, "claude")]:
        count_opened(settings, session, reader)

    usage = usage_report(settings)

    assert [(row.agent, row.reminders, row.reminders_opened) for row in usage.agents] == [("claude", 2, 1)]
    assert "reminders  opened" in render_usage(usage)


@pytest.fixture(params=["meaning", "words"])
def ready(request, settings):
    return lambda: request.param == "words" or embed_pending(settings)


def test_a_decision_that_was_changed_gives_way_to_the_change(memory, told, ready):
    change = "The invoice exporter now retries uploads through the job queue after all, with idempotency keys."
    store(memory, ask("Make retries safe"), say(change), session_id="cccc3333-later", hour=3)
    ready()

    text = told("prompt", prompt=PROMPT)

    assert change in text and DECISION not in text
    assert DECISION not in told("prompt", prompt=PROMPT)


def test_a_reply_that_the_person_corrected_gives_way_to_the_correction(memory, told, ready):
    claim, correction = "The staging database listens on port 5432 behind the bastion.", "No, that's wrong: it is 6543."
    store(memory, ask("Where is it?"), say(claim), ask(correction), session_id="cccc3333-later", hour=3)
    ready()

    text = told("prompt", prompt="Which port does the staging database behind the bastion listen on?")

    assert correction in text and claim not in text


def test_a_session_that_is_deep_in_a_subject_is_not_reminded_of_it(memory, told, ready):
    turns = [turn for step in range(5) for turn in (ask("Go on"), say(f"{PROMPT} That is question {step}."))]
    store(memory, *turns, session_id="live", hour=2)
    ready()

    assert told("prompt", prompt=PROMPT.replace(" again", "")) == ""
    assert told("prompt", prompt=PROMPT.replace(" again", ""), session_id="new")


def test_a_fork_is_not_told_its_parents_turns_nor_a_session_its_subagents(memory, told):
    store(memory, ask("Go on"), say("Yes."), session_id="fork", parent_session_id=EARLIER, hour=2)
    store(memory, ask("Go on"), say("Yes."), session_id="aide", parent_session_id=EARLIER, subagent=True, hour=2)
    task = "Find why the newsletter template stylesheet breaks its columns in Outlook, and never edit a file."
    finding = "The newsletter template breaks in Outlook because its stylesheet uses flexbox columns."
    store(memory, ask(task), say(finding), session_id="scout", parent_session_id="live", subagent=True, hour=2)
    question = "Why does the newsletter template stylesheet break columns in Outlook?"

    assert told("prompt", prompt=PROMPT, session_id="fork") == told("prompt", prompt=question) == ""
    assert DECISION in told("prompt", prompt=PROMPT, session_id="aide")
    text = told("prompt", prompt=question, session_id="another")
    assert finding in text and "User" not in text


def test_hooks_do_not_pile_up_behind_the_derived_tables(settings, told, monkeypatch):
    monkeypatch.setattr("recall_service.agents.reminders.answer._deriving", deriving := threading.Semaphore(0))
    leave_mark(str(settings.home), "open", b'{"session_id": "live"}')

    text = told("prompt", prompt=PROMPT)
    deriving.release()

    assert DECISION in text and MENDING not in text
    assert MENDING in told("prompt", prompt="hello")


def test_a_secret_that_is_learnt_later_is_masked_in_a_superseding_note(settings):
    value, recaller = secrets.token_hex(12), Recaller(settings)
    save_note(settings, f"Use queue {value} now.", project="shop", supersedes=f"{EARLIER}:1")
    [line] = next(iter(superseding(recaller.memory).values()))
    assert value in line

    remember(settings.memory_dir, {value: "token"}, "test")

    [line] = next(iter(superseding(recaller.memory).values()))
    assert value not in line and "Use queue" in line


def test_a_short_prompt_that_names_its_subject_is_reminded(memory, told, ready):
    reason = "We dropped Redis because the hosting plan charges for it by the hour."
    store(memory, ask("Cut costs"), say(reason), session_id="cccc3333-later", hour=3)
    ready()

    assert reason in told("prompt", prompt="why did we drop Redis?")


def test_a_note_is_brought_however_short_it_is(settings, told, ready):
    save_note(settings, "Use pnpm, never npm.", project="shop")
    ready()

    assert "Use pnpm, never npm." in told("prompt", prompt="Do we use npm or pnpm again?")


@pytest.mark.parametrize(
    ("typed", "is_brought"),
    [("Never deploy on Fridays", True), ("Deploy on Fridays?", False), ("Never mind Fridays, deploy", False)],
)
def test_of_the_shortest_prompts_only_a_rule_is_brought(memory, told, ready, typed, is_brought):
    store(memory, ask(typed), say("Noted."), session_id="cccc3333-later", hour=3)
    ready()

    assert (typed in told("prompt", prompt="Can we deploy on Fridays again?")) == is_brought


def test_a_reply_that_only_announces_the_next_call_is_not_brought(memory, told, ready):
    announcing = "Now let me check whether the invoice exporter uploads through the job queue in export.py:"
    finding = "Let me explain. The invoice exporter keeps failed uploads on disk for a retry, with no job queue."
    store(memory, say(announcing), run("cat export.py"), say(finding), session_id="cccc3333-later", hour=3)
    ready()

    text = told("prompt", prompt=PROMPT)

    assert finding in text and announcing not in text


def test_an_edit_that_missed_is_not_reminded_of_another_edit_that_was_made_again(memory, told):
    error = "<tool_use_error>File has not been read yet. Read it first before writing to it.</tool_use_error>"
    again = (call("Read", "file_path: /srv/shop/tax.py"), edit("tax.py", "0.1", "0.2"))
    store(memory, edit("tax.py", "0.1", "0.2", error), *again, session_id="cccc3333-later", hour=3)

    assert told("failure", tool_name="Edit", error=error) == ""
