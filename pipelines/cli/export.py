"""`funes export`."""

import sys
from typing import Any

import click
import msgspec

from pipelines.cli.options import filter_options, memory_option
from recall_service.settings import load_settings
from recall_service.store.filters import Filters
from recall_service.text import inert_json


@click.command()
@click.option("--strict", is_flag=True, help="Leave out hosts, projects and block ids, for Hugging Face's funes.")
@filter_options
@memory_option
def export(strict: bool, memory: str | None, **filters: Any) -> None:
    """Write every stored turn to stdout as .funes.jsonl.

    \b
    Example:
      funes export > backup.funes.jsonl
    """
    from recall_service.browse.export import export_turns
    from recall_service.sync.open import open_memory

    for turn in export_turns(open_memory(load_settings(), memory), Filters(**filters).where(), strict=strict):
        sys.stdout.buffer.write(inert_json(msgspec.json.encode(turn)) + b"\n")
