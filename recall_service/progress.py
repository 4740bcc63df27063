"""How long jobs report progress, whoever is watching: a terminal, a Dagster run or nobody."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with the work done so far and its total, in one unit of the job's choosing."""


def unwatched(done: int, total: int) -> None:
    """Progress that nobody is looking at."""
