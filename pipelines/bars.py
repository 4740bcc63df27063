"""Progress bars with time left, on stderr and only where that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from recall_service.progress import Progress, unwatched

# Asset -> what its bar says, and the unit that its work counts in.
BARS = {
    "pulled_segments": ("Pulling", " segments"),
    "amp_threads": ("Exporting Amp threads", " threads"),
    "chunks": ("Reading", "B"),
    "vectors": ("Embedding", " texts"),
    "gated_segments": ("Scanning", " blocks"),
    "published_memory": ("Publishing", " blocks"),
}
SHOWN_AFTER_S = 0.5


@contextmanager
def bar(asset: str) -> Iterator[Progress]:
    if asset not in BARS or not sys.stderr.isatty():
        yield unwatched
        return
    from tqdm import tqdm

    title, unit = BARS[asset]
    with tqdm(desc=title, unit=unit, unit_scale=unit == "B", leave=False, delay=SHOWN_AFTER_S, smoothing=0.05) as shown:

        def progress(done: int, total: int) -> None:
            shown.total = total
            shown.update(done - shown.n)

        yield progress
