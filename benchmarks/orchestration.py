"""What running under Dagster adds to `funes index`."""

import shutil

from benchmarks.harness import Bench, Figure, side_by_side

WITHOUT_DAGSTER = """
from funes_assets.health.census import tidy_if_changed
from funes_assets.ingest.run import ingest
from pipelines.cli.index import spare_the_collector
from recall_service.settings import load_settings
spare_the_collector()
ingest(load_settings())
tidy_if_changed(load_settings())
"""


def measure(bench: Bench) -> list[Figure]:
    idle = bench.machine(like=bench.indexed.home)
    idle.funes("index")  # A copy's files are new to it.
    idle_s, import_s = side_by_side(lambda: idle.funes("index"), lambda: idle.python("import dagster"), rounds=9)

    empty = bench.machine(like=bench.transcripts)

    def first_index(with_dagster: bool) -> None:
        shutil.rmtree(empty.settings.home, ignore_errors=True)
        empty.funes("index", "--no-embed") if with_dagster else empty.python(WITHOUT_DAGSTER)

    command_s, library_s = side_by_side(lambda: first_index(True), lambda: first_index(False), rounds=3)
    return [
        Figure("`funes index` with nothing new", idle_s, "s", "`import dagster`", import_s),
        Figure("`funes index --no-embed` into an empty home", command_s, "s", "the same without Dagster", library_s),
    ]
