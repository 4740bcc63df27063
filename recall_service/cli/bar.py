"""A job's progress as a bar with the time left, on a terminal only."""

from collections.abc import Iterator
from contextlib import contextmanager

from recall_service.progress import Progress


@contextmanager
def progress_bar(title: str, unit: str) -> Iterator[Progress]:
    from tqdm import tqdm

    with tqdm(desc=title, unit=f" {unit}", disable=None, leave=False, delay=0.5) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show
