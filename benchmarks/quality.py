"""What recall finds, through the command and with default settings.

BENCH_RECIPE=1 also scores upstream's recipe, which first embeds every chunk in float32: about half an hour.
"""

import os
import statistics
from collections import Counter

from benchmarks.harness import Bench, Figure
from benchmarks.labelled import locomo, our_questions, rank_of_answer, recall_all


def measure(bench: Bench) -> list[Figure]:
    sets = {"corpus questions": bench.questions, "tune": our_questions("tune"), "check": our_questions("check")}
    session_chars: Counter[str] = Counter()
    for turn in bench.turns:
        session_chars[turn["session_id"]] += sum(len(block["text"]) for block in turn["blocks"])
    figures, answered = [], []
    for name, questions in sets.items():
        replies = recall_all(bench.indexed, questions)
        ranks = _ranks(replies, questions)
        figures += _scores(name, ranks, questions)
        answered += [(reply, rank) for reply, rank in zip(replies, ranks, strict=True) if rank]
        figures += _scores(f"{name}, --rerank", _ranks(recall_all(bench.indexed, questions, "--rerank"), questions))
    unanswerable = recall_all(bench.indexed, our_questions("unanswerable"))
    read = statistics.median(sum(len(hit["text"]) for hit in reply["hits"][:rank]) for reply, rank in answered)
    whole = statistics.median(session_chars[reply["hits"][rank - 1]["session_id"]] for reply, rank in answered)
    figures += [
        Figure("weak: of questions never discussed", _weak_share(unanswerable), "share"),
        Figure("weak: of questions answered correctly", _weak_share([reply for reply, _ in answered]), "share"),
        Figure("read to reach the answer, median", read, "characters", "the session that holds it", whole),
        *_locomo(bench),
    ]
    if os.environ.get("BENCH_RECIPE"):
        from benchmarks.upstream_recipe import Recipe, chunked

        recipe = Recipe(chunked(bench.texts), bench.scratch / "embedded-recipe.lance", embed=True)
        for name in ("corpus questions", "check"):
            ranks = [rank_of_answer(recipe.recall(question["query"]), question) for question in sets[name]]
            figures += _scores(f"upstream's recipe, {name}", ranks, sets[name])
    return figures


def _ranks(replies: list[dict], questions: list[dict]) -> list[int]:
    pairs = zip(replies, questions, strict=True)
    return [rank_of_answer([hit["text"] for hit in reply["hits"]], question) for reply, question in pairs]


def _scores(name: str, ranks: list[int], by_kind: list[dict] | None = None) -> list[Figure]:
    figures = [
        Figure(f"{name}: hit@1", ranks.count(1) / len(ranks), "share"),
        Figure(f"{name}: hit@8", statistics.fmean(map(bool, ranks)), "share"),
        Figure(f"{name}: MRR@8", sum(1 / rank for rank in ranks if rank) / len(ranks), ""),
    ]
    for kind in ("paraphrase", "tool") if by_kind else ():
        found = [bool(rank) for rank, question in zip(ranks, by_kind, strict=True) if question["kind"] == kind]
        figures.append(Figure(f"{name}: hit@8 of {len(found)} {kind} questions", statistics.fmean(found), "share"))
    return figures


def _weak_share(replies: list[dict]) -> float:
    return statistics.fmean(reply["confidence"] == "weak" for reply in replies)


def _locomo(bench: Bench) -> list[Figure]:
    """By session, as deja-vu scores it. The weights were fitted on turns of the even conversations only."""
    outcomes: dict[str, list[tuple[bool, bool]]] = {"all": [], "odd conversations": []}
    for number, (machine, questions) in enumerate(locomo(bench)):
        for reply, question in zip(recall_all(machine, questions, "-k", "50", "--brief"), questions, strict=True):
            sessions = list(dict.fromkeys(hit["session_id"] for hit in reply["hits"]))
            gold = {session for session, _ in question["turns"]}
            for name in list(outcomes)[: 1 + number % 2]:
                outcomes[name].append((bool(gold & {*sessions[:1]}), bool(gold & {*sessions[:5]})))
    return [
        Figure(f"LoCoMo, {name} ({len(rows)} questions): hit@{k}", 100 * statistics.fmean(column), "%")
        for name, rows in outcomes.items()
        for k, column in zip((1, 5), zip(*rows, strict=True), strict=True)
    ]
