"""What Claude Code adds to prompts, replies and tool results, and where it puts the person's words."""

import re
from dataclasses import replace

from funes_assets.sources import blocks as make
from funes_assets.sources.cleaning import Cleaner, notices, quoted_answers, refusal, reply, spoken, trimmer
from funes_assets.sources.model import Block

WARM_UP, OBSERVER = "warm-up or upkeep", "observer of another session"
_unwrap = make.unwrapper(
    "system-reminder", "local-command-(?:caveat|stdout|stderr)", "ide_opened_file", "ide_selection"
)
_without_reminders = trimmer("system-reminder")
_without_context = trimmer(
    *("system-reminder", "ide_(?:opened_file|selection|diagnostics)", "new-diagnostics", "local-command-[a-z]+"),
    *("(?:user-prompt-submit|session-start|post-tool-use)-hook", "fork-boilerplate"),
)
_without_preamble = make.unwrapper("system_instruction", "uploaded_files", "browser_instruction")
_unless_notice = notices(
    {
        "another agent's message": r"(?:Another Claude session|The coordinator|A peer session) sent a message"
        r"|<(?:teammate|cross-session|agent)-message[ >]",
        "background notice": r"<(?:(?:task|bash|agent)-notification|(?:ci-monitor|side-sessions)-event|tick)[ >]"
        r"|\[SYSTEM NOTIFICATION|A background agent completed a task:",
        "hook output": r"(?:\w*Stop|TeammateIdle|TaskCompleted|\w+ToolUse\S*) hook (?:feedback|blocking error)",
        "compaction summary": r"This session is being continued from a previous conversation",
        "skill body": r"Base directory for this skill: ",
        "client notice": r"\[Request interrupted|\[Your previous response had no visible output"
        r"|Caveat: The messages below were generated|\[Image: (?:source:|original \d)[^\n]*\]\s*\Z"
        r"|(?:Unknown (?:skill|slash command): \S+|Tool loaded\.)\s*\Z",
    }
)
_PLAN_FOOTER = re.compile(r"\n\n\n?If you need specific details from before exiting plan mode \(.*")
_WORDS_IN_TAGS = re.compile(r"\s*<(channel|user-memory-input)(?: [^<>]*)?>(.*)</\1>\s*\Z", re.DOTALL)
_API_ERROR = re.compile(
    r"(?:Please run /login · )?API Error(?::| \()[^\n]*|No response requested\.|Prompt is too long"
    r"|Invalid API key · [^\n]*|Claude AI usage limit reached[^\n]*|You've hit your limit · [^\n]*"
)
_REFUSED = re.compile(
    r"(?:Error: )?(?:The user doesn't want to |Permission for this tool use was denied)[^\n]*?"
    r"(?:the user said:|reason for the rejection:)(?!\s*The user wants to clarify)"
    r"(.*?)(?:\n\nNote: The user's next message.*)?\Z",
    re.DOTALL,
)
_ANSWERED = re.compile(
    r'(?:User has answered your questions|Your questions have been answered|The user answered): (".*?)'
    r"(?:\. (?:You can now continue|Read the answers carefully)[^\n]*|\.)?\Z",
    re.DOTALL,
)
_NOTES = re.compile(r" (?:user )?notes: ")
_INTERJECTION = re.compile(
    r"^<system-reminder>\nThe user sent (?:the following message|a new message while you were working):\n", re.MULTILINE
)
_AFTER_INTERJECTION = re.compile(r"\n\n(?:IMPORTANT: After completing|Please address this message|This is how Claude)")
_SUBAGENT_RECEIPT = re.compile(r"\nagentId: \w+ \([^\n]*\)\n<usage>[^<>]*</usage>\s*\Z")
_OBSERVER = re.compile(
    r"You are a Claude-Mem|Hello memory agent|(?:You .*\n)?<observed_from_primary_session>", re.DOTALL
)
_CHORE = re.compile(
    r"Warmup\Z|\[SUGGESTION MODE:|CRITICAL: Respond with TEXT ONLY|Your task is to create a detailed summary of"
)


def typed(text: str) -> list[Block]:
    """A prompt less its markup. Ids are made from this, so further rules belong in `CLEANER`."""
    text = _unwrap(text)
    while text.rstrip().endswith("</system-reminder>") and (start := text.rfind("\n<system-reminder>")) >= 0:
        text = text[:start].rstrip()
    if text.startswith(("<command-name>", "<command-message>")):
        return [Block("text", f"{make.between(text, 'command-name')} {make.between(text, 'command-args')}".strip())]
    if text.startswith(("<bash-input>", "<bash-stdout>", "<bash-stderr>")):
        output = [make.between(text, "bash-stdout"), make.between(text, "bash-stderr")]
        return make.user_command(make.between(text, "bash-input") if text.startswith("<bash-input>") else "", output)
    return [Block("text", text)]


def chore(first_prompt: str, is_subagent: bool) -> str | None:
    """Why a session is a program's own, where its opening shows that."""
    if _OBSERVER.match(first_prompt):
        return OBSERVER
    return WARM_UP if is_subagent and _CHORE.match(first_prompt) else None


def _prompt(text: str) -> list[Block]:
    if found := _WORDS_IN_TAGS.match(text):
        return [Block("text", found[2].strip())]
    if words := _interjections(text):
        return [*words, Block("text", _without_context(text))]
    pieces = typed(text)
    return (
        [_unless_notice(_without_context(_without_preamble(_PLAN_FOOTER.sub("", pieces[0].text))))]
        if pieces[0].block_type == "text"
        else pieces
    )


def _reply(text: str) -> list[Block]:
    return [make.gap("client notice")] if text == "(no content)" else reply(text)


def _copied_reply(text: str) -> list[Block]:
    return [make.gap("API error")] if _API_ERROR.fullmatch(text.strip()) else _reply(text)


def _result(block: Block) -> list[Block]:
    words = []
    if "<system-reminder>" in block.text:
        text = _without_reminders(block.text)
        words = [] if _INTERJECTION.search(text) else _interjections(block.text)
        block = replace(block, text=text, reason="reminder")
    if block.tool_name in (None, "AskUserQuestion") and (found := _ANSWERED.match(block.text)):
        return [spoken("\n".join(filter(None, map(_answer, quoted_answers(found[1]))))), *words]
    if block.tool_name in ("Agent", "Task"):
        block = replace(block, text=_SUBAGENT_RECEIPT.sub("", block.text))
    return (refusal(block, _REFUSED) or [block]) + words


def _answer(entry: str) -> str:
    """A choice in quotes, perhaps the agent's own preview of it, and the person's notes."""
    choice, *notes = _NOTES.split(entry, maxsplit=1)
    choice = choice.partition(" selected preview:\n")[0].removeprefix("(no option selected)")
    return " ".join(dict.fromkeys([choice.removeprefix('"').removesuffix('"'), *notes])).strip()


def _interjections(text: str) -> list[Block]:
    """Some builds hand the model a prompt that was typed mid-turn inside a reminder."""
    bodies = (rest.partition("</system-reminder>")[0] for rest in _INTERJECTION.split(text)[1:])
    return [spoken(_unless_notice(_AFTER_INTERJECTION.split(body)[0]).text) for body in bodies]


CLEANER = Cleaner(_prompt, _result, _reply)
COPY_CLEANER = Cleaner(_prompt, _result, _copied_reply)
"""For copies, which have lost the flag on an API error."""
