"""Against Hugging Face's funes, when its program is on the PATH as `funes-upstream`.

`BENCH_UPSTREAM_HF_HOME` names a Hugging Face cache that holds its two models. It embeds every chunk in float32, so the
input is a small part of the corpus.
"""

import os
import random
import shutil
import statistics

from benchmarks.harness import FUNES, Bench, Figure, seconds
from benchmarks.stdio import call_tool, shake_hands, started

RIVAL = "Hugging Face's funes"
SAMPLE_BYTES = 3_000_000
QUERIES = 5


def measure(bench: Bench) -> list[Figure]:
    if not (bench.programs / "funes-upstream").exists():
        return []
    ours, theirs = bench.machine(), bench.machine(HF_HOME=os.environ["BENCH_UPSTREAM_HF_HOME"], HF_HUB_OFFLINE="1")
    transcripts, room = sorted(bench.transcripts.glob(".claude/projects/*/*.jsonl")), SAMPLE_BYTES
    for path in random.Random(1).sample(transcripts, len(transcripts)):
        if path.stat().st_size <= room:
            room -= path.stat().st_size
            for machine in (ours, theirs):
                target = machine.home / path.relative_to(bench.transcripts)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, target)
    bench.indexed.funes("status")  # By now our model is downloaded and converted, as theirs is.
    index_s = [
        seconds(lambda: ours.funes("index")),
        seconds(lambda: theirs.call("funes-upstream", "index", "--yes", theirs.home / ".claude/projects")),
    ]
    recall_ms = []
    for machine, program in ((ours, FUNES), (theirs, "funes-upstream")):
        with started(machine, [program, "mcp"]) as server:
            shake_hands(server)
            asked = [{"query": question["query"]} for question in bench.questions[: QUERIES + 1]]
            _, *warm_s = (seconds(lambda: call_tool(server, "recall", arguments)) for arguments in asked)  # noqa: B023
        recall_ms.append(1000 * statistics.median(warm_s))
    return [
        Figure("fully indexed, 3 MB", index_s[0], "s", RIVAL, index_s[1]),
        Figure("warm recall over MCP, 3 MB", recall_ms[0], "ms", RIVAL, recall_ms[1]),
    ]
