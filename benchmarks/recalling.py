"""How long a recall takes: over MCP against deja-vu, as a one-shot command, and at a million chunks."""

import statistics
from collections.abc import Callable
from contextlib import ExitStack

import psutil

from benchmarks.harness import FUNES, Bench, Figure, Machine, seconds, side_by_side
from benchmarks.labelled import our_questions
from benchmarks.stdio import call_tool, shake_hands, started

WARM_UP, TIMED = 10, 40


def measure(bench: Bench) -> list[Figure]:
    machine, large = bench.machine(like=bench.indexed.home), bench.million
    queries = [question["query"] for question in our_questions("check")[: WARM_UP + TIMED]]
    with ExitStack() as running:
        servers = {}

        def over_mcp(name: str, on: Machine, command: list) -> Callable[[str], object]:
            shake_hands(server := servers.setdefault(name, running.enter_context(started(on, command))))
            return lambda query: call_tool(server, "recall", {"query": query})

        askers = {"ours": over_mcp("ours", machine, [FUNES, "mcp"]), "large": over_mcp("large", large, [FUNES, "mcp"])}
        if (bench.programs / "deja").exists():
            rival = bench.machine(like=bench.transcripts)
            del rival.env["XDG_CACHE_HOME"]
            rival.call("deja", "index")
            askers["deja-vu over MCP"] = over_mcp("deja", rival, ["deja", "mcp"])
        # Each question is asked once of each, so that nothing answers from a cache of that very question.
        medians = {
            name: 1000 * statistics.median([seconds(lambda: ask(query)) for query in queries][WARM_UP:])  # noqa: B023
            for name, ask in askers.items()
        }
        large_mb = psutil.Process(servers["large"].pid).memory_info().rss / 1e6
    ours, at_scale = medians.pop("ours"), medians.pop("large")
    once, once_large = side_by_side(
        lambda: machine.funes("recall", queries[0]),
        lambda: large.funes("recall", queries[0]),
        rounds=9,
    )
    return [
        *(Figure("warm recall over MCP, median", ours, "ms", *rival) for rival in medians.items()),
        Figure("warm recall at 1M chunks, median", at_scale, "ms", "on the corpus", ours),
        Figure("warm server at 1M chunks: memory", large_mb, "MB"),
        Figure("one-shot funes recall", once, "s"),
        Figure("one-shot funes recall at 1M chunks", once_large, "s", "on the corpus", once),
    ]
