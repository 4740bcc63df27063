"""`funes ask`."""

from typing import Any

import click

from pipelines.cli.options import asking, filter_options, memory_option
from pipelines.cli.output import json_option, remark, show
from recall_service.search.request import RecallRequest
from recall_service.settings import load_settings
from recall_service.store.filters import Filters


@click.command()
@click.argument("answerer", metavar="AGENT")
@click.argument("question", nargs=-1, required=True, metavar="QUESTION")
@click.option("-k", default=8, show_default=True, help="How many passages the agent is given.")
@filter_options
@memory_option
@json_option
def ask(answerer: str, question: tuple[str, ...], k: int, memory: str | None, as_json: bool, **filters: Any) -> None:
    """Have an agent answer a question from the memory, citing sessions.

    AGENT is claude, codex, pi, omp, opencode or gemini. It runs once with its tools off, on your own account, and
    the recalled passages go to its model. When recall finds nothing good, no agent is started.

    \b
    Example:
      funes ask claude "why did we drop the job queue"
    """
    from recall_service.agents.answer import answer, render_answer

    request = RecallRequest(query=" ".join(question), k=k, filters=Filters(**filters), caller=asking())
    found = answer(load_settings(), answerer, request, memory)
    for message in found.remarks:
        remark(message)
    show(found, as_json, lambda result: render_answer(result, memory))
