"""What the ranking is fitted on: pools of candidates with their answers marked, from memories of every size.

The checking sets and LoCoMo's odd conversations are never asked here.
"""

import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import msgspec
import numpy as np

from benchmarks.harness import Bench, Machine
from benchmarks.labelled import answers, locomo, our_questions, with_statements
from funes_assets.embedding.fill import embed_pending
from recall_service.search.candidates import Pool
from recall_service.search.recall import Recaller
from recall_service.search.words import Term
from recall_service.store.memory import Memory
from recall_service.store.schema import StoredBlock
from recall_service.store.state import read_state, write_state
from recall_service.store.writer import put_blocks

KNOWN_ITEMS_A_KIND = 45
RESPELT = 0.4
SMALL_MEMORIES = {6: 16, 30: 8, 300: 2}
"""By their chunks, how many are made."""
_BLOCK = ["agent", "session_id", "turn_id", "seq", "place", "ts_ms", "role", "block_type", "text", "project", "host"]


@dataclass(frozen=True)
class Example:
    source: str
    question: dict
    query: str
    """With its typos corrected."""
    terms: list[Term]
    pool: Pool
    right: np.ndarray


def examples(bench: Bench) -> list[Example]:
    machine = with_statements(bench.machine(like=bench.indexed.home), "tune-more")
    written = bench.questions + [
        question for name in ("tune", "tune-more", "situations-tune") for question in our_questions(name)
    ]
    found = [*asked(machine, "written", written + our_questions("unanswerable"))]
    found += [*small_memories(bench, found), *asked(machine, "copied", list(known_items(machine, KNOWN_ITEMS_A_KIND)))]
    for conversation, questions in islice(locomo(bench), 0, None, 2):
        found += asked(conversation, "chat", [each | {"conversation": conversation.home.name} for each in questions])
    folder = machine.settings.memory_dir
    write_state(folder, msgspec.structs.replace(read_state(folder), history=()))
    return [*found, *asked(machine, "without vectors", written)]


def asked(machine: Machine, source: str, questions: list[dict]) -> Iterator[Example]:
    recaller = Recaller(machine.settings)
    recaller.memory.hold_rows()
    for question in questions:
        words, pool = recaller.pool(recaller.memory.chunks(), question["query"], None, 8, [])
        if right := [_is_answer(row, question) for row in pool.rows.to_pylist()]:
            yield Example(source, question, words.corrected(question["query"]), words.terms, pool, np.array(right))


def _is_answer(row: dict, question: dict) -> bool:
    if "turns" in question:
        return (row["session_id"], row["seq"]) in question["turns"]
    if "words" in question:
        return all(word.lower() in row["text"].lower() for word in question["words"])
    return "evidence" in question and answers(row["text"], question)


def small_memories(bench: Bench, written: list[Example]) -> Iterator[Example]:
    """A third of each is answers, a third other prose, and a third any chunks. Half of its questions have no answer."""
    rng, foreign = random.Random(0), our_questions("unanswerable")
    rows = Memory(bench.indexed.settings.memory_dir).select(["chunk_id", *_BLOCK]).to_pylist()
    by_id = {row.pop("chunk_id"): row for row in rows}
    prose = sorted(chunk_id for chunk_id, row in by_id.items() if row["block_type"] == "text")
    questions_of = defaultdict(list)
    for example in written:
        for chunk_id in sorted(by_id.keys() & example.pool.rows["chunk_id"].filter(example.right).to_pylist())[:1]:
            questions_of[chunk_id].append(example.question)
    for size in (size for size, count in SMALL_MEMORIES.items() for _ in range(count)):
        machine, answering = bench.machine(), rng.sample(sorted(questions_of), size // 3)
        held = sorted({*answering, *rng.sample(prose, len(answering)), *rng.sample(sorted(by_id), len(answering))})
        blocks = [StoredBlock(block_id=f"{chunk_id:032x}", **by_id[chunk_id]) for chunk_id in held]
        put_blocks(Memory(machine.settings.memory_dir), blocks)
        embed_pending(machine.settings)
        questions = [questions_of[chunk_id][0] for chunk_id in answering] + rng.sample(foreign, len(answering))
        yield from asked(machine, "small", questions)
        yield from asked(machine, "copied", list(known_items(machine, math.isqrt(size) // 2, most_holders=1)))


def known_items(machine: Machine, a_kind: int, most_holders: int = 6) -> Iterator[dict]:
    """A few words copied from a chunk of each kind. Written questions lean to long replies, and these undo that."""
    rng = random.Random(0)
    rows = Recaller(machine.settings).memory.select(["text", "role", "block_type"]).to_pylist()
    words_of = re.compile(r"[A-Za-z_]\w{3,}").findall
    texts = {row["text"] for row in rows}
    holders = Counter(word.lower() for text in texts for word in set(words_of(text)))

    def picks(text: str) -> list[str]:
        rarest = sorted(set(words_of(text)), key=lambda word: (holders[word.lower()], word))
        start = rng.randrange(max(1, len(text.split()) - 5))
        return rng.choice([rarest[:1], rng.sample(rarest[:8], min(3, len(rarest))), text.split()[start : start + 6]])

    for kind in sorted({(row["role"], row["block_type"]) for row in rows}):
        of_kind = sorted({row["text"] for row in rows if (row["role"], row["block_type"]) == kind})
        picked = map(picks, rng.sample(of_kind, len(of_kind)))
        telling = (
            words for words in picked if 0 < sum(all(word in text for word in words) for text in texts) <= most_holders
        )
        for words in islice(telling, a_kind):
            typed = map(_respelt, words) if rng.random() < RESPELT else words
            yield {"query": " ".join(typed)[:200], "words": words}


def _respelt(word: str) -> str:
    """A name in another style, or a long word with two letters swapped."""
    parts = re.findall(r"[A-Z]?[a-z]+", word)
    if len(parts) > 1:
        return "".join(map(str.title, parts)) if "_" in word else "_".join(parts).lower()
    return word[:4] + word[5] + word[4] + word[6:] if len(word) > 7 and word.isalpha() else word
