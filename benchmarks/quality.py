"""What recall finds, through the command and with default settings."""

import statistics
from collections import defaultdict

import msgspec

from benchmarks.baselines import Baselines
from benchmarks.harness import Bench, Figure, Machine
from benchmarks.labelled import answers, locomo, our_questions, rank_of_answer, recall_all, with_statements
from recall_service.search.render import render_recall
from recall_service.search.request import Reply


def measure(bench: Bench) -> list[Figure]:
    machine = with_statements(bench.machine(like=bench.indexed.home))
    sets = {"corpus questions": bench.questions, "tune": our_questions("tune"), "check": our_questions("check")}
    sets["recheck"] = our_questions("recheck")
    figures = [figure for name, questions in sets.items() for figure in written(machine, name, questions)]
    figures += _scores("check, --rerank", _ranks(recall_all(machine, sets["check"], "--rerank"), sets["check"]))
    figures += [*situations(machine, "situations-tune"), *situations(machine, "situations-check")]
    for name in ("unanswerable", "unanswerable-check"):
        figures.append(Figure(f"{name}: weak", _weak_share(recall_all(machine, our_questions(name))), "share"))
    figures += _locomo(bench)
    return figures


def written(machine: Machine, name: str, questions: list[dict]) -> list[Figure]:
    replies = recall_all(machine, questions)
    ranks = _ranks(replies, questions)
    figures = _scores(name, ranks, questions)
    rankings = Baselines(machine.settings).rankings([question["query"] for question in questions])
    for baseline, passages in rankings.items():
        figures += _scores(f"{name}, {baseline}", list(map(rank_of_answer, passages, questions)))
    texts = [render_recall(msgspec.convert(reply, Reply)) for reply in replies]
    answered, missed = (
        [reply for reply, rank in zip(replies, ranks, strict=True) if bool(rank) == found] for found in (True, False)
    )
    return [
        *figures,
        Figure(f"{name}: text reply, median", statistics.median(map(len, texts)), "characters"),
        Figure(f"{name}: text reply holds the answer", statistics.fmean(map(answers, texts, questions)), "share"),
        Figure(f"{name}: weak, of {len(answered)} answered", _weak_share(answered), "share"),
        Figure(f"{name}: weak, of {len(missed)} missed", _weak_share(missed), "share"),
    ]


def situations(machine: Machine, name: str) -> list[Figure]:
    questions = our_questions(name)
    replies = recall_all(machine, questions)
    by_kind: defaultdict[str, list[int]] = defaultdict(list)
    current_first = []
    for question, reply, rank in zip(questions, replies, _ranks(replies, questions), strict=True):
        by_kind[question["kind"]].append(rank)
        if "stale" in question:
            stale = rank_of_answer([hit["text"] for hit in reply["hits"]], question, "stale")
            current_first.append(0 < rank <= (stale or rank))
    return [
        Figure(f"{name}: the current passage is found, above any stale one", statistics.fmean(current_first), "share"),
        *(figure for kind, ranks in by_kind.items() for figure in _scores(f"{name}, {len(ranks)} {kind}", ranks)),
    ]


def _ranks(replies: list[dict], questions: list[dict]) -> list[int]:
    pairs = zip(replies, questions, strict=True)
    return [rank_of_answer([hit["text"] for hit in reply["hits"]], question) for reply, question in pairs]


def _scores(name: str, ranks: list[int], by_kind: list[dict] | None = None) -> list[Figure]:
    measures = {
        "hit@1": [float(rank == 1) for rank in ranks],
        "hit@8": [float(rank > 0) for rank in ranks],
        "MRR@8": [1 / rank if rank else 0.0 for rank in ranks],
    }
    figures = [
        Figure(f"{name}: {measure} (± {_margin(values):.2f})", statistics.fmean(values), "")
        for measure, values in measures.items()
    ]
    for kind in ("paraphrase", "tool") if by_kind else ():
        found = [bool(rank) for rank, question in zip(ranks, by_kind, strict=True) if question["kind"] == kind]
        if found:
            figures.append(Figure(f"{name}: hit@8 of {len(found)} {kind} questions", statistics.fmean(found), "share"))
    return figures


def _margin(values: list[float]) -> float:
    """Half of the 95% interval of their mean, by the normal approximation."""
    return 1.96 * statistics.stdev(values) / len(values) ** 0.5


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
