"""Each read that ranks nothing, in a warm process, on the corpus and on a million chunks."""

import re
from functools import partial
from itertools import cycle

from benchmarks.harness import LARGE_CHUNKS, Bench, Figure, Machine, seconds, side_by_side
from recall_service.browse.export import export_turns
from recall_service.browse.notes import list_notes
from recall_service.browse.preparing import prepare_summaries
from recall_service.browse.reads import READS
from recall_service.reports.projects import list_projects
from recall_service.reports.usage import usage_report
from recall_service.search.recall import Recaller
from recall_service.search.request import RecallRequest
from recall_service.store.derived.update import update_derived
from recall_service.store.filters import literal
from recall_service.store.memory import Memory
from recall_service.store.summaries import drop_summaries

ROUNDS = 15
_IDENTIFIER = re.compile(r"\b[a-z]+(?:[A-Z][a-z]+){2,}\b|\b[a-z]+(?:_[a-z]+){2,}\b")


def measure(bench: Bench) -> list[Figure]:
    questions = [question["query"] for question in bench.questions]
    whole = "\0".join(bench.texts)
    # The large memory holds each of them once for every copy of the corpus, so there they are less than rare.
    names = sorted(set(_IDENTIFIER.findall(whole)))
    rare = [name for name in names[:: len(names) // (10 * ROUNDS)] if whole.count(name) <= 3]
    return [
        figure
        for size, machine in (("The corpus", bench.indexed), (f"{LARGE_CHUNKS:,} chunks", bench.million))
        for figure in timings(size, bench.machine(like=machine.home), questions, rare)
    ]


def timings(size: str, machine: Machine, questions: list[str], rare: list[str]) -> list[Figure]:
    recaller = Recaller(machine.settings)
    memory = recaller.memory
    drop_summaries(memory.folder)
    summaries_s = seconds(lambda: prepare_summaries(memory))
    update_derived(memory)
    recaller.warm_up()

    def read(name: str, **arguments: object) -> partial:
        return partial(READS[name].answer, memory, arguments)

    latest = read("sessions")().sessions[0]
    session, asked, sought = {"session_id": latest.session_id}, cycle(questions), cycle(rare)
    works = {
        "scan for a rare name": lambda: read("scan", text=next(sought))(),
        "scan for a string that nothing holds": lambda: read("scan", text=next(sought)[::-1])(),
        "scan of one session": read("scan", text="timeout", **session),
        "sessions": read("sessions"),
        "sessions, in a new process": lambda: READS["sessions"].answer(Memory(memory.folder), {}),
        "sessions of an agent since a day": read("sessions", agent="codex", since="2026-04-01"),
        "get": read("get", **session),
        "sketch": read("sketch", **session),
        "journal of a day": read("journal", until=latest.ended[:10], zone="UTC", limit=20),
        "projects": lambda: list_projects(memory),
        "notes": lambda: list_notes(memory),
        "usage": lambda: usage_report(machine.settings),
        "export of one session": lambda: [*export_turns(memory, f"session_id = {literal(latest.session_id)}")],
    }
    recall_s, *taken_s = side_by_side(
        lambda: recaller.recall(RecallRequest(query=next(asked))), *works.values(), rounds=ROUNDS
    )
    return [
        *(
            Figure(f"{size}: {title}", s * 1000, "ms", "a warm recall", recall_s * 1000)
            for title, s in zip(works, taken_s, strict=True)
        ),
        Figure(f"{size}: scan that counts a common word", seconds(read("scan", text="timeout")) * 1000, "ms"),
        Figure(f"{size}: making the summaries, once", summaries_s, "s"),
    ]
