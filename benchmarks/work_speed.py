"""What deriving costs, and `handoff`, `blame` and `fix` beside a warm recall, on the corpus and on a large memory."""

import statistics
from collections.abc import Callable, Sequence

from benchmarks.harness import LARGE_CHUNKS, Bench, Figure, Machine, seconds
from benchmarks.labelled import our_questions
from recall_service.search.recall import Recaller
from recall_service.search.request import RecallRequest
from recall_service.store.derived.folder import drop_derived
from recall_service.store.derived.update import derived_tables, update_derived
from recall_service.work.blame import BlameRequest, blame
from recall_service.work.fix import FixRequest, fix
from recall_service.work.handoff import HandoffRequest, write_handoff

ASKED = 20


def measure(bench: Bench) -> list[Figure]:
    corpus = bench.machine(like=bench.transcripts)
    index_s = seconds(lambda: corpus.funes("index"))
    return [
        *timings("The corpus", corpus, index_s),
        *timings(f"{LARGE_CHUNKS:,} chunks", bench.machine(like=bench.million.home)),
    ]


def timings(name: str, machine: Machine, index_s: float | None = None) -> list[Figure]:
    recaller = Recaller(machine.settings)
    memory = recaller.memory
    drop_derived(memory.derived_folder)
    derive_s = seconds(lambda: update_derived(memory))
    recaller.warm_up()
    with derived_tables(memory) as tables:
        longest = f"SELECT session_id FROM sessions ORDER BY last_seq DESC LIMIT {ASKED}"
        most_edited = f"SELECT path FROM edits WHERE applied GROUP BY path ORDER BY count(*) DESC LIMIT {ASKED}"
        sessions, paths = ([value for (value,) in tables.execute(query)] for query in (longest, most_edited))
    questions, errors = ([one["query"] for one in our_questions(half)[:ASKED]] for half in ("check", "errors-check"))
    recall_ms = _median_ms(lambda query: recaller.recall(RecallRequest(query=query)), questions)
    answers = {
        "handoff of the longest": _median_ms(
            lambda one: write_handoff(memory, HandoffRequest(session_id=one)), sessions
        ),
        "blame of the most edited": _median_ms(lambda path: blame(memory, BlameRequest(path=path)), paths),
        "fix": _median_ms(lambda error: fix(recaller, FixRequest(error=error)), errors),
    }
    return [
        Figure(f"{name}: deriving it all", derive_s, "s", index_s and "a full index", index_s),
        *(Figure(f"{name}: {title}", ms, "ms", "a warm recall", recall_ms) for title, ms in answers.items()),
    ]


def _median_ms(answer: Callable[[str], object], asked: Sequence[str]) -> float:
    answer(asked[0])
    return 1000 * statistics.median(seconds(lambda one=one: answer(one)) for one in asked)
