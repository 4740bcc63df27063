"""Every text that a person or a model wrote in the corpus: stored once, or left out for a named reason.

The raw JSON is walked here with rules of its own and none of the readers' code, so that each checks the other.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import Bench, Figure, json_lines
from funes_assets.redaction.redactor import load_redactor
from recall_service.settings import Settings

OPENINGS = {
    "editor or environment context": r"<ide_\w+>.*</ide_\w+>\s*\Z|<environment_context>|# AGENTS\.md instructions",
    "notice of background work": r"<task-notification>|<subagent_notification>",
    "notice of an interruption": r"\[Request interrupted|<turn_aborted>",
    "notice of a loaded tool": r"Tool loaded\.\Z",
    "output of a slash command": r"<local-command-stdout>",
    "shell command, kept as a tool call": r"<bash-(?:input|stdout)>",
    "directive to the app": r"::git-\w+\{",
    "label of an image": r"<image name=[^>]*>\Z|</image>\Z",
}
MARKUP = (
    (r"\A.*\n## My request for Codex:\n", ""),
    (r"\A(?=<command-).*?<command-name>(.*?)</command-name>(?:.*<command-args>(.*)</command-args>)?.*", r"\1 \2"),
    (r"If you need specific details from before exiting plan mode [^\n]*", ""),
    (r"</?proposed_plan>|\n::git-\w+\{[^\n]*", ""),
)
Json = dict[str, Any]


class Text(NamedTuple):
    role: str
    words: str
    identity: object
    """Equal for the copies that an agent makes."""
    reason: str | None = None


def measure(bench: Bench) -> list[Figure]:
    machine = bench.machine(like=bench.transcripts)
    machine.funes("index", "--no-embed")
    turns = json_lines(machine.funes("export"))
    counts = account(machine.home, turns, machine.settings)
    return [*(Figure(name, count, "texts") for name, count in counts.items()), _branches(machine.home, turns)]


def account(home: Path, turns: list[Json], settings: Settings) -> Counter[str]:
    texts = [*_claude(home), *_codex(home), *_pi(home), *_gemini(home), *_amp(home)]
    texts = [text for text in texts if text.words.strip()]
    counts = Counter({"Written by a person or a model": len(texts), "Stored": 0, "Lost": 0})
    expected: defaultdict[tuple[str, str], set[object]] = defaultdict(set)
    cleaned = load_redactor(settings).redact([_without_markup(text.words) for text in texts])
    for text, words in zip(texts, cleaned, strict=True):
        opening = (name for name, pattern in OPENINGS.items() if re.match(pattern, text.words.lstrip(), re.DOTALL))
        copies = expected[text.role, _spaced(words)]
        if reason := text.reason or next(opening, None) or (text.identity in copies and "a fork's copy"):
            counts[f"Left out: {reason}"] += 1
        else:
            copies.add(text.identity)
    blocks = ((turn["role"], block) for turn in turns for block in turn["blocks"])
    stored = Counter((role, _spaced(block["text"])) for role, block in blocks if block["block_type"] == "text")
    wanted = Counter({key: len(copies) for key, copies in expected.items()})
    counts["Stored"], counts["Lost"] = (stored & wanted).total(), (wanted - stored).total()
    counts["Stored twice, or written by nobody"] = (stored - wanted).total()
    return counts


def _claude(home: Path) -> Iterator[Text]:
    for path in sorted(home.glob(".claude/projects/**/*.jsonl")):
        records = _records(path)
        messages = [record for record in records if record.get("type") in ("user", "assistant")]
        opening = _texts(messages[0]["message"]["content"]) if messages else []
        is_warm_up = path.name.startswith("agent-") and (opening == ["Warmup"] or len(messages) == 1)
        prompts = [
            r["attachment"]["prompt"] for r in records if r.get("attachment", {}).get("type") == "queued_command"
        ]
        yield from (Text("user", words, (path, words)) for prompt in prompts for words in _texts(prompt))
        for record in messages:
            message, reason = record["message"], "warm-up" if is_warm_up else None
            if record.get("isMeta") or record.get("isCompactSummary") or message.get("model") == "<synthetic>":
                reason = "flagged as the client's"
            for words in [*_texts(message["content"]), *_claude_answers(record)]:
                yield Text(record["type"], words, record["uuid"], reason)
        sent = {_spaced(_without_markup(words)) for r in messages for words in _texts(r["message"]["content"])}
        sent |= {_spaced(words) for prompt in prompts for words in _texts(prompt)}
        queue = [record for record in records if record.get("type") == "queue-operation"]
        for record, following in zip(queue, [*queue[1:], {}], strict=False):
            for words in _texts(record.get("content")) if record["operation"] == "enqueue" else ():
                reason = "queued, then sent as a prompt" if _spaced(words) in sent else None
                reason = "queued, then taken back" if following.get("operation") == "popAll" else reason
                yield Text("user", words, record["timestamp"], reason)


def _claude_answers(record: Json) -> list[str]:
    """Answers come from the structured copy of a result, which the reader does not use."""
    result, content = record.get("toolUseResult"), record["message"]["content"]
    if isinstance(content, list) and content[0].get("is_error"):
        return re.split("the user said:|reason for the rejection:", str(content[0]["content"]))[1:]
    if not isinstance(result, dict) or "answers" not in result:
        return []
    notes = {question: note.get("notes", "") for question, note in result.get("annotations", {}).items()}
    entries = (dict.fromkeys([answer, notes.get(question, "")]) for question, answer in result["answers"].items())
    return [" ".join(words for entry in entries for words in entry)]


def _codex(home: Path) -> Iterator[Text]:
    for path in sorted(home.glob(".codex/**/rollout-*.jsonl")):
        turn, seen = str(path), Counter[tuple[str, str]]()
        for record in _records(path):
            item = record["payload"]
            turn = item["turn_id"] if item.get("type") == "task_started" else turn
            role, texts = item.get("role"), _texts(item.get("content")) if item.get("type") == "message" else []
            if str(item.get("output")).startswith('{"answers"'):
                answers = json.loads(item["output"])["answers"].values()
                role, texts = "user", [" ".join(words for answer in answers for words in answer["answers"])]
            for words in texts if role in ("user", "assistant") else ():
                seen[turn, words] += 1
                yield Text(role, words, (turn, seen[turn, words]))


def _pi(home: Path) -> Iterator[Text]:
    for path in sorted(home.glob(".pi/**/*.jsonl")):
        for number, record in enumerate(_records(path)):
            if (message := record.get("message", {})).get("role") in ("user", "assistant"):
                for place, words in enumerate(_texts(message["content"])):
                    yield Text(message["role"], words, (record.get("id", number), record["timestamp"], place))


def _gemini(home: Path) -> Iterator[Text]:
    for path in sorted(home.glob(".gemini/tmp/*/chats/*.json")):
        for message in json.loads(path.read_bytes())["messages"]:
            if role := {"user": "user", "gemini": "assistant"}.get(message["type"]):
                sent = _texts(message["content"])
                typed = "".join(_texts(message.get("displayContent"))) or sent[0]
                for place, words in enumerate([typed, *sent[1:]]):
                    yield Text(role, words, message["id"], "contents of a mentioned file" if place else None)


def _amp(home: Path) -> Iterator[Text]:
    for path in sorted(home.glob(".local/share/amp/threads/*.json")):
        for number, message in enumerate(json.loads(path.read_bytes())["messages"]):
            yield from (Text(message["role"], words, (path, number)) for words in _texts(message["content"]))


def _branches(home: Path, turns: list[Json]) -> Figure:
    """A detached HEAD counts as recorded, though it names no branch and none is listed for it."""
    stored, listed = {turn["session_id"] for turn in turns}, {turn["session_id"] for turn in turns if "branch" in turn}
    paths = (path for path in home.glob(".claude/projects/**/*.jsonl") if path.stem in stored)
    recorded = {path.stem for path in paths if any(record.get("gitBranch") for record in _records(path))}
    return Figure(
        "Claude Code sessions that list the branch they record", 100 * len(recorded & listed) / len(recorded), "%"
    )


def _records(path: Path) -> list[Json]:
    """Some lines hold two records."""
    text, decoder, records, end = path.read_text(encoding="utf-8"), json.JSONDecoder(), [], 0
    while (start := text.find("{", end)) >= 0:
        record, end = decoder.raw_decode(text, start)
        records.append(record)
    return records


def _texts(content: object) -> list[str]:
    parts = content if isinstance(content, list) else [{"text": content or ""}]
    return [part["text"] for part in parts if "text" in part]


def _without_markup(words: str) -> str:
    for pattern, kept in MARKUP:
        words = re.sub(pattern, kept, words, flags=re.DOTALL)
    return words


def _spaced(words: str) -> str:
    return " ".join(words.split())
