"""The jobs: which assets each command, the schedule and the sensor run."""

from collections.abc import Collection

import dagster as dg

from funes_assets.assets import chunks, gated_segments, published_memory, search_indexes, vectors
from funes_assets.sources.registry import READER_NAMES

index = dg.define_asset_job(
    "index",
    dg.AssetSelection.assets(chunks, vectors, search_indexes).without_checks(),
    description="Read what changed on this machine, and embed it.",
)
index_words = dg.define_asset_job(
    "index_words",
    dg.AssetSelection.assets(chunks, search_indexes).without_checks(),
    description="Read what changed on this machine, and leave the vectors for later.",
)
push = dg.define_asset_job(
    "push", dg.AssetSelection.assets(gated_segments, published_memory), description="Scan what is new, and publish it."
)
nightly = dg.define_asset_job(
    "nightly", description="Pull, export Amp's threads, index, embed, check, scan and publish."
)


def covering(agents: Collection[str] = READER_NAMES) -> dict[str, str]:
    """The tags of one run over these agents' partitions. A run takes a range, and each partition costs it a little."""
    keys = [name for name in READER_NAMES if name in agents] or READER_NAMES[:1]
    return {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}
