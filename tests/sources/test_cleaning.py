"""Who said it: each agent's rules for what its client wrote and for the person's words."""

import json
import random
import time

import pytest

from funes_assets.sources.model import Block
from funes_assets.sources.readers.imported import CopyCleaner

AGENTS = ("claude", "codex", "pi", "gemini", "hermes", "opencode")
REFUSED = "The user doesn't want to proceed with this tool use. The tool use was rejected. "
PLAN_FOOTER = (
    "If you need specific details from before exiting plan mode (like error messages), read the full transcript at: "
    "/home/jo/a.jsonl"
)
STEER = "[OUT-OF-BAND USER MESSAGE — a direct message from the user]\n{}\n[/OUT-OF-BAND USER MESSAGE]"
HERMES_SKILL = '[IMPORTANT: The user has invoked the "ship" skill{}]\n\n'


def cleaned(agent, role, block):
    blocks = CopyCleaner(agent)(role, [block])
    return [((each.labels or {}).get("role") or each.block_type, each.text) for each in blocks if each.text]


@pytest.mark.parametrize(
    ("agent", "sent", "typed"),
    [
        ("claude", "<uploaded_files>a.pdf</uploaded_files>\nSort it", "Sort it"),
        ("claude", "Fix it\n<user-prompt-submit-hook>hint</user-prompt-submit-hook>", "Fix it"),
        ("claude", '<channel source="chat" user="sam">\nDeploy\n</channel>', "Deploy"),
        ("claude", "This session is being continued from a previous conversation that ran out", None),
        ("claude", '<agent-message from="a">done</agent-message>', None),
        ("claude", f"Implement: a cart\n\n\n{PLAN_FOOTER}", "Implement: a cart"),
        ("claude", f"A cart\n\n{PLAN_FOOTER}\n\nUser feedback: be brief", "A cart\n\nUser feedback: be brief"),
        ("claude", "Tool loaded.", None),
        ("claude", "Tool loaded. Why is it slow?", "Tool loaded. Why is it slow?"),
        ("codex", '<hook_prompt hook_run_id="1">Run the tests</hook_prompt>', None),
        ("codex", "<external_goal>ship</external_goal>", None),
        ("codex", "Another language model started to solve this problem and produced a summary.\nIt", None),
        ("codex", "Warning: apply_patch was requested via shell. Use the apply_patch tool instead.", None),
        ("codex", '<in-app-browser-context source="x">tab</in-app-browser-context>\n\n## My request:\nGo', "Go"),
        ("codex", "# Diff comments:\nToo long\n# In app browser:\ntab\n## My request for Codex:\nGo", "Too long\n\nGo"),
        ("codex", '<codex_internal_context source="user_goal">\nUser set the goal: "a \\"b\\""\n</x>', 'a "b"'),
        ("codex", "<realtime_delegation>\n  <input>a &lt; b</input>\n</realtime_delegation>", "a < b"),
        (
            "codex",
            '<send_user_message_question_reply>\n[{"question": "Which?", "answer": "Mine"}]\n'
            "</send_user_message_question_reply>",
            "Mine",
        ),
        ("pi", '<skill name="ship" location="/s.md">\nbody\n</skill>\n\nto staging', "/skill:ship to staging"),
        ("pi", '<file name="/a.txt">\nbody\n</file>\nSum it up', "Sum it up"),
        ("gemini", "See @a\n--- Content from referenced files ---\nbody\n--- End of content ---", "See @a"),
        ("gemini", "Here is the user's editor context as a JSON object.\n{}", None),
        ("gemini", "User steering update:\n<user_input>\nUse tabs\n</user_input>\nInternal instruction", "Use tabs"),
        ("qwen", "\n[User message received during tool execution]: save logs", "save logs"),
        ("hermes", "[System note: Your turn was interrupted.]\n\nGo on", "Go on"),
        ("hermes", "[System: Your previous response was truncated.]", None),
        ("hermes", "Read @a\n\n--- Attached Context ---\n\nbody", "Read @a"),
        ("hermes", HERMES_SKILL.format(".") + "body", "/ship"),
        ("hermes", HERMES_SKILL.format(" bundle,") + "User instruction: now\n\n[Loaded as part of the x", "/ship now"),
        ("hermes", '[The user sent a voice message~ Here\'s what they said: "Stop"]', "Stop"),
        ("hermes", STEER.format("Use tabs"), "Use tabs"),
        ("opencode", "<system-reminder>plan mode</system-reminder>\nPlan it", "Plan it"),
    ],
)
def test_a_prompt_holds_only_what_the_person_typed(agent, sent, typed):
    assert cleaned(agent, "user", Block("text", sent)) == ([("text", typed)] if typed else [])


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(
    "typed",
    [
        "Why does <system-reminder> or <teammate-message> show up?",
        "Improve this prompt:\n<system_instructions>Be brief</system_instructions>",
        "Why is this invalid?\n<external_id>5</external_id>",
        "<click-event> never fires",
        "My template:\n## My request:\nsomething",
        "[IMPORTANT: never push to main]",
        "Our plugin writes this:\n<observed_from_primary_session>\n<a>",
        "<think>is my own tag</think> and it stays",
    ],
)
def test_a_prompt_that_only_looks_like_a_clients_is_kept_whole(agent, typed):
    assert cleaned(agent, "user", Block("text", typed)) == [("text", typed)]


@pytest.mark.parametrize(
    ("agent", "tool", "output", "words"),
    [
        ("claude", "Edit", f"{REFUSED}The user provided the following reason for the rejection:  Not yet", "Not yet"),
        (
            "claude",
            "AskUserQuestion",
            'The user answered: "Is "a" so?"="No, "b"", "Form?"=(no option selected) notes: cheap, '
            '"Look?"="Grid" selected preview:\n[ ]. Read the answers carefully.',
            'No, "b"\ncheap\nGrid',
        ),
        (
            "claude",
            "Bash",
            "ok\n<system-reminder>\nThe user sent the following message:\nStop\n\nPlease address this message and "
            "continue.\n</system-reminder>",
            "Stop",
        ),
        ("omp", "ask", "User selected: JWT\nUser added note: for now", "JWT\nfor now"),
        ("gemini", "ask_user", json.dumps({"answers": {"0": "Mine"}}), "Mine"),
        ("gemini", "exit_plan_mode", "Plan rejected. User feedback: Less\n\nThe plan is stored at: /p\nRevise", "Less"),
        ("qwen", "ask_user_question", "User has provided the following answers:\n\n**Color**: Blue", "Blue"),
        ("hermes", "clarify", "question: Which?\nchoices_offered: a b\nuser_response: Mine\nonly", "Mine\nonly"),
        ("hermes", "terminal", '{"output": "ok", "exit_code": 0}\n\n' + STEER.format("Stop"), "Stop"),
        (
            "opencode",
            "question",
            'User has answered your questions: "A?"="Yes", "B?"="Unanswered". You can now continue',
            "Yes",
        ),
        ("opencode", "bash", "The user rejected permission to use this call with the following feedback: No", "No"),
    ],
)
def test_the_persons_words_in_a_result_become_theirs_and_only_theirs(agent, tool, output, words):
    found = cleaned(agent, "assistant", Block("tool_result", output, tool))

    assert [text for kind, text in found if kind == "user"] == [words]
    assert not [text for kind, text in found if kind != "user" and words in text]


def test_an_answer_takes_its_results_place_so_that_one_forgotten_there_stays_forgotten():
    blocks = [Block("tool_result", f"{REFUSED}the user said:\nNo"), Block("tool_result", "ok")]

    reason, other, refusal = CopyCleaner("claude")("user", blocks)

    assert (reason.text, other.text, refusal.failed) == ("No", "ok", True)


@pytest.mark.parametrize(
    ("agent", "sent", "kept"),
    [
        ("hermes", "<think>a</think>\n<think>b</think>\nDone", [("text", "Done"), ("thinking", "a\n\nb")]),
        ("qwen", "a\n</think>\nDone", [("text", "Done"), ("thinking", "a")]),
        ("pi", "<thinking>a</thinking>", [("thinking", "a")]),
        ("pi", "Strip <think>a</think> first", [("text", "Strip <think>a</think> first")]),
        ("codex", "So \ue200cite\ue202turn0search1\ue201.【F:a.py†L1-L2】", [("text", "So.")]),
        ("codex", "Done\n<oai-mem-citation>\nMEMORY.md:1\n</oai-mem-citation>", [("text", "Done")]),
        ("codex", 'Done\n::git-push{cwd="/a"}', [("text", "Done")]),
        ("claude", "API Error: 529 overloaded", []),
    ],
)
def test_a_reply_holds_no_reasoning_citation_marks_or_errors(agent, sent, kept):
    assert cleaned(agent, "assistant", Block("text", sent)) == kept


def test_a_copy_of_a_warm_up_is_left_out_but_not_a_session_that_it_was_merged_into():
    clean = CopyCleaner("claude")
    turns = [("user", "Warmup"), ("assistant", "Ready"), ("user", "Fix it"), ("assistant", "Fixed")]

    assert [clean(role, [Block("text", text)])[0].text for role, text in turns] == ["", "", "Fix it", "Fixed"]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_heap_of_markup_neither_raises_nor_takes_long(agent):
    pieces = ["<system-reminder>", "\n</system-reminder>\n", "<think>", '"="', "[System: ", "]\n", "【", "†", "\n", " "]
    chance, started = random.Random(agent), time.process_time()

    for size in [*range(200), 50_000]:
        text = "".join(chance.choices(pieces, k=size))
        for role, kind in [("user", "text"), ("assistant", "text"), ("user", "tool_result")]:
            assert CopyCleaner(agent)(role, [Block(kind, text)])

    assert time.process_time() - started < 5
