"""The corpus through a remote in a folder: its size, pushing, pulling, forgetting, and recall from it."""

import json
import statistics
import sys
from collections.abc import Sequence

from benchmarks.harness import Bench, Figure, Machine, seconds

QUERIES = 60
# All in one process and by turns, so that they share the models and any busy moment.
WARM_RECALLS = """
import json, sys, time
from recall_service.search.recall import Recaller
from recall_service.search.request import RecallRequest
from recall_service.settings import load_settings

asked = json.load(sys.stdin)
recallers = [Recaller(load_settings(variables), memory) for variables, memory in asked["readers"]]
for recaller in recallers:
    recaller.warm_up()
timings = [[] for _ in recallers]
for number, query in enumerate(asked["queries"]):
    for turn in range(len(recallers)):
        which = (number + turn) % len(recallers)
        started = time.perf_counter()
        recallers[which].recall(RecallRequest(query=query))
        timings[which].append(time.perf_counter() - started)
print(json.dumps(timings))
"""


def measure(bench: Bench) -> list[Figure]:
    writer = bench.machine(like=bench.indexed.home, FUNES_HOST="writer")
    if not (bench.programs / "trufflehog").exists():
        writer.env["FUNES_GATE_SCANNERS"] = "builtin"
    gate = writer.env.get("FUNES_GATE_SCANNERS", "both scanners")
    remote, reader = bench.machine().home / "remote", bench.machine()
    writer.funes("bind", remote, "--yes")

    first_push_s = seconds(lambda: writer.funes("push"))
    size_kb = sum(file.stat().st_size for file in remote.rglob("*") if file.is_file()) / 1000
    chunks = json.loads(writer.funes("status", "--json"))["chunks"]
    first_pull_s = seconds(lambda: reader.funes("bind", remote, "--read-only"))
    readers = [(bench.indexed, None), (reader, None), (bench.machine(), str(remote))]
    local_ms, bound_ms, other_ms = warm_recall_ms(bench, readers)
    figures = [
        Figure("Remote size", size_kb / chunks, "KB a chunk"),
        Figure(f"First push of the corpus ({gate})", first_push_s, "s"),
        Figure("First pull of the corpus", first_pull_s, "s"),
        Figure("Push with nothing new", seconds(lambda: writer.funes("push")), "s"),
        Figure("Pull with nothing new", seconds(lambda: reader.funes("pull")), "s"),
        Figure("Warm recall on a read-only host", bound_ms, "ms", "local", local_ms),
        Figure("Warm recall with --memory", other_ms, "ms", "local", local_ms),
    ]
    session = json.loads(writer.funes("export").partition("\n")[0])["session_id"]
    return [
        *figures,
        Figure(f"Forgetting a session ({gate})", seconds(lambda: writer.funes("forget", session, "--yes")), "s"),
        Figure("Pull that erases it", seconds(lambda: reader.funes("pull")), "s"),
    ]


def warm_recall_ms(bench: Bench, readers: Sequence[tuple[Machine, str | None]]) -> list[float]:
    """The median of each machine, with its `--memory`."""
    queries = [question["query"] for question in bench.questions[:QUERIES]]
    asked = {"readers": [(machine.env, memory) for machine, memory in readers], "queries": queries}
    timings = json.loads(readers[0][0].call(sys.executable, "-c", WARM_RECALLS, stdin=json.dumps(asked)))
    return [1000 * statistics.median(one) for one in timings]
