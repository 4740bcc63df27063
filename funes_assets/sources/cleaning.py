"""Who said it: taking what a client wrote out of prompts, replies and results, and finding the person's words there."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from funes_assets.sources.blocks import gap, unwrapper
from funes_assets.sources.model import Block

_REASONING = re.compile(r"\s*<(think|thinking|thought|reasoning|REASONING_SCRATCHPAD)>")
# OpenAI's models cite with private-use characters, or with a dagger between lenticular brackets.
_CITATION = re.compile(r" ?(?:\ue200(?:file)?cite\ue202[^\ue200\ue201]*\ue201|【[^【】†\n]{1,200}†[^【】\n]{0,200}】)")


def spoken(words: str) -> Block:
    """The person's words, found in a turn that may be another's."""
    return Block("text", words.strip(), labels={"role": "user"}, reason="no answer")


def reply(text: str) -> list[Block]:
    """A model's reply less its citation marks, then any reasoning that it opened with in tags."""
    if "\ue200" in text or "†" in text:
        text = _CITATION.sub("", text)
    # Some servers put the opening tag in the prompt, so that the reply has only the closing one.
    before, closed, _ = text.partition("\n</think>\n")
    if closed and "<think>" not in before and "```" not in before:
        text = f"<think>{text}"
    thoughts, start = [], 0
    while (found := _REASONING.match(text, start)) and (end := text.find(f"</{found[1]}>", found.end())) >= 0:
        thoughts.append(text[found.end() : end].strip())
        start = end + len(f"</{found[1]}>")
    if not thoughts:
        return [Block("text", text)]
    blocks = [Block("text", text[start:].strip()), Block("thinking", "\n\n".join(thoughts).strip())]
    return [block for block in blocks if block.text] or [gap()]


def trimmer(*tags: str) -> Callable[[str], str]:
    """Make a function that takes `<tag>…</tag>` off the start of a text, and off its end where it begins a line."""
    unwrap, closing = unwrapper(*tags), re.compile(rf"</({'|'.join(tags)})>\Z")

    def trim(text: str) -> str:
        text = unwrap(text)
        end = len(text.rstrip())
        while found := closing.search(text, max(end - 80, 0), end):
            if (start := text.rfind(f"\n<{found[1]}", 0, end)) < 0:
                break
            end = start
            while end and text[end - 1].isspace():
                end -= 1
        return text[:end] if text[end:].strip() else text

    return trim


def prompt_less(trim: Callable[[str], str]) -> Callable[[str], list[Block]]:
    """Make the `Cleaner.prompt` of an agent whose injected context all goes with one `trimmer`."""
    return lambda text: [Block("text", trim(text), reason="injected context")]


def notices(openings: Mapping[str, str]) -> Callable[[str], Block]:
    """Make a function that gives a text's block, or a gap if it opens with a pattern. The keys are the reasons."""
    patterns = {reason: re.compile(rf"\s*(?:{opening})") for reason, opening in openings.items()}

    def block(text: str) -> Block:
        reason = next((reason for reason, pattern in patterns.items() if pattern.match(text)), None)
        return gap(reason) if reason else Block("text", text, reason="injected context")

    return block


@dataclass(frozen=True)
class Cleaner:
    """One agent's rules. They need only text, so they serve its own files and other programs' copies alike.

    Each rule gives at least one block. The first takes the place of the original, so that what was forgotten there
    stays forgotten, and the rest go to the turn's end.
    """

    prompt: Callable[[str], list[Block]] = lambda text: [Block("text", text)]
    result: Callable[[Block], list[Block]] = lambda block: [block]
    reply: Callable[[str], list[Block]] = reply

    def __call__(self, role: str, blocks: list[Block]) -> list[Block]:
        cleaned = [self._pieces(role, block) for block in blocks]
        return [pieces[0] for pieces in cleaned] + [piece for pieces in cleaned for piece in pieces[1:] if piece.text]

    def _pieces(self, role: str, block: Block) -> list[Block]:
        if not block.text or block.labels:
            return [block]
        if block.block_type == "tool_result":
            return self.result(block)
        if block.block_type == "text" and role in ("user", "assistant"):
            return self.prompt(block.text) if role == "user" else self.reply(block.text)
        return [block]


def refusal(result: Block, pattern: re.Pattern[str]) -> list[Block] | None:
    """The reason that the person gave for refusing a call, which is the pattern's first group, then the refusal."""
    if not (found := pattern.match(result.text)) or not found[1].strip():
        return None
    return [spoken(found[1]), replace(result, text=result.text[: found.start(1)].strip(), failed=True)]


def quoted_answers(pairs: str) -> list[str]:
    """The answers in `"question"="answer", "question"="answer"`, where no quote is escaped.

    Where the two cannot be told apart, part of a question is taken for the answer, so that none of an answer is lost.
    """
    *earlier, last = re.split(r'"=(?=["(])', pairs)[1:] or [""]
    return [answer.rpartition(', "')[0] or answer for answer in earlier] + [last]
