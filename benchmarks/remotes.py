"""The corpus routed over three remotes, against the same corpus on one: pushing, pulling and recall."""

import json
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.harness import Bench, Figure, Machine, seconds
from benchmarks.sharing import warm_recall_ms
from recall_service.reports.leaving import Unsent
from recall_service.sync.approvals import approve
from recall_service.sync.binding import read_bindings
from recall_service.sync.outgoing import APPROVABLE

REMOTES = 3


def measure(bench: Bench) -> list[Figure]:
    (one, one_push_s, one_pull_s), (three, push_s, pull_s) = (_shared(bench, count) for count in (1, REMOTES))
    chunks = [json.loads(reader.funes("status", "--json"))["chunks"] for reader in (one, three)]
    if chunks[0] != chunks[1]:
        raise RuntimeError(f"The two readers hold {chunks[0]} and {chunks[1]} chunks, so they cannot be compared.")
    one_ms, three_ms = warm_recall_ms(bench, [(one, None), (three, None)])
    return [
        Figure("First push of the corpus to three remotes (builtin)", push_s, "s", "to one", one_push_s),
        Figure("First pull of three remotes", pull_s, "s", "of one", one_pull_s),
        Figure("Warm recall over three remotes", three_ms, "ms", "over one", one_ms),
    ]


def _shared(bench: Bench, count: int) -> tuple[Machine, float, float]:
    """A host that reads that many remotes, with the seconds that the push and the pull took."""
    writer = bench.machine(like=bench.indexed.home, FUNES_HOST="writer", FUNES_GATE_SCANNERS="builtin")
    reader, folder = bench.machine(FUNES_RECALL_REFRESH_AFTER_S="1000000"), bench.machine().home
    routes = {folder / str(n): ["--projects", *names] if n else [] for n, names in enumerate(_split(bench, count))}
    for remote, patterns in routes.items():
        writer.funes("bind", remote, *patterns, "--yes")
    _approve_doubts(writer)
    push_s = seconds(lambda: writer.funes("push"))
    pull_s = seconds(lambda: [reader.funes("bind", remote, *words, "--read-only") for remote, words in routes.items()])
    return reader, push_s, pull_s


def _split(bench: Bench, count: int) -> list[list[str]]:
    """The projects, in groups of about the same size."""
    groups: list[Counter[str]] = [Counter() for _ in range(count)]
    for project, turns in Counter(turn["project"] for turn in bench.turns).most_common():
        min(groups, key=Counter.total)[project] = turns
    return [list(group) for group in groups]


def _approve_doubts(writer: Machine) -> None:
    """The corpus's folders do not exist here, so many of its sessions have no sure route. Each goes to one remote."""
    taken: set[str] = set()
    for binding in reversed(read_bindings(writer.settings)):
        unsent = Unsent(writer.settings, binding.remote)
        rows = unsent.waiting(APPROVABLE)
        rows = rows.filter(~pc.field("session_id").isin(pa.array(taken, pa.string())))
        approve(unsent.mirror, rows)
        taken |= set(rows["session_id"].to_pylist())
