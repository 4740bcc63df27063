"""The `funes` entry point. Agents wait for the hook on every turn, so it is dispatched before anything is imported."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["hook"] and "--help" not in sys.argv:
        from pipelines.cli.hook import fire

        fire(sys.argv[2:])
        return

    from pipelines.cli.root import run

    run()
