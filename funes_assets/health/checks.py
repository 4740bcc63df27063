"""What the asset checks measure. It imports polars and lancedb, so only a check that runs may import it."""

from dataclasses import dataclass

import lancedb
import polars as pl

from recall_service.reports.status import find_drift
from recall_service.settings import Settings
from recall_service.store.filters import one_of
from recall_service.store.indexes import SLACK_ROWS
from recall_service.store.ledger import read_sources
from recall_service.store.vectors import embedded_types, pending_chunks
from recall_service.sync.open import open_memory
from recall_service.sync.sharing import sharing_by_remote

LISTED_ROWS = 50


@dataclass(frozen=True)
class Verdict:
    faults: int
    """Zero passes."""
    details: pl.DataFrame

    def markdown(self) -> str:
        def line(cells: tuple[object, ...]) -> str:
            # In code spans, a path cannot become a link or an image.
            return " | ".join(f"`{' '.join(str(cell).replace('`', ' ').replace('|', ' ').split())}`" for cell in cells)

        head = [" | ".join(self.details.columns), " | ".join(["---"] * self.details.width)]
        return "\n".join(f"| {row} |" for row in [*head, *map(line, self.details.head(LISTED_ROWS).rows())])


def duplicate_ids(settings: Settings) -> Verdict:
    rows = pl.DataFrame(open_memory(settings).select(["agent", "block_id", "start"]))
    repeats = pl.len() - pl.struct("block_id", "start").n_unique()
    details = rows.group_by("agent").agg(chunks=pl.len(), duplicates=repeats).sort("agent")
    return Verdict(int(details["duplicates"].sum()), details)


def missing_vectors(settings: Settings) -> Verdict:
    memory, tools = open_memory(settings), settings.embedding.tools
    wanted = pl.DataFrame(memory.select(["agent", "chunk_id"], one_of("block_type", embedded_types(tools=tools))))
    pending = pl.DataFrame(pending_chunks(memory, memory.state.model, tools=tools))["chunk_id"].implode()
    details = wanted.group_by("agent").agg(chunks=pl.len(), pending=pl.col("chunk_id").is_in(pending).sum())
    details = details.with_columns(percent_covered=(100 - 100 * pl.col("pending") / pl.col("chunks")).round(1))
    return Verdict(int(details["pending"].sum()), details.sort("agent"))


def skipped_input(settings: Settings) -> Verdict:
    losses = [(loss.path, loss.reason, loss.count) for source in read_sources(settings) for loss in source.losses]
    details = pl.DataFrame(losses, {"path": pl.String, "reason": pl.String, "count": pl.Int64}, orient="row")
    return Verdict(int(details["count"].sum()), details.sort("count", descending=True))


def withheld_blocks(settings: Settings) -> Verdict:
    """In the words of `funes status`, which hold nothing that was flagged."""
    blocks = [block for sharing in sharing_by_remote(settings) for block in sharing.withheld]
    rows = [(block.agent, block.session_id, block.seq, ", ".join(block.detectors)) for block in blocks]
    return Verdict(len(rows), pl.DataFrame(rows, ["agent", "session", "seq", "detectors"], orient="row"))


def format_drift(settings: Settings) -> Verdict:
    signs = [(drift.reader, drift.path, drift.sign) for drift in find_drift(read_sources(settings))]
    return Verdict(len(signs), pl.DataFrame(signs, ["reader", "path", "sign"], orient="row"))


def lagging_indexes(settings: Settings) -> Verdict:
    """Indexes that leave more rows to be scanned than the store allows itself."""
    memory = open_memory(settings)

    def read() -> list[tuple[str, str, int, int]]:
        found = []
        for name in memory.table_names():
            table = lancedb.connect(memory.folder).open_table(name)
            statistics = {index.name: table.index_stats(index.name) for index in table.list_indices()}
            found += [(name, index, one.num_indexed_rows, one.num_unindexed_rows) for index, one in statistics.items()]
            found += [] if statistics else [(name, "none", 0, table.count_rows())]
        return found

    schema = {"table": pl.String, "index": pl.String, "indexed": pl.Int64, "unindexed": pl.Int64}
    details = pl.DataFrame(memory.reading(read), schema, orient="row")
    return Verdict(len(details.filter(pl.col("unindexed") > SLACK_ROWS)), details)
