"""`funes recall`."""

import functools
import sys
from typing import Any

import click
import msgspec

from pipelines.cli.options import asking, filter_options, memory_option
from pipelines.cli.output import json_option, remark, show
from recall_service.errors import BadInput
from recall_service.search.request import RecallRequest, Reply
from recall_service.server.callers import shell_caller
from recall_service.settings import load_settings
from recall_service.store.filters import Filters

DEFAULTS = RecallRequest()


@click.command()
@click.argument("words", metavar="QUERY", nargs=-1)
@click.option("-k", default=DEFAULTS.k, show_default=True, help="How many passages.")
@click.option("--file", metavar="PATH", help="Only what was done and said about this file. QUERY is then optional.")
@click.option("--session", "--session-id", "session_id", metavar="SESSION", help="Only this session.")
@click.option("--brief", is_flag=True, help="One line a hit.")
@click.option("--full", is_flag=True, help="Every passage whole, with the turns beside it.")
@click.option("--timeline", is_flag=True, help="The same hits, oldest first.")
@filter_options
@click.option("--neighbors", type=int, help="Turns to give on each side of a hit: 1 unless set. Implies --full.")
@click.option("--rerank/--no-rerank", default=None, help="Blend in the cross-encoder: slower, and a little more exact.")
@click.option("--candidates", type=int, help="How many passages the cross-encoder reads. Implies --rerank.")
@click.option(
    "--half-life",
    type=float,
    default=DEFAULTS.half_life_days,
    show_default=True,
    metavar="DAYS",
    help="How fast the small bonus for being recent fades. 0 turns it off.",
)
@memory_option
@json_option
def recall(
    words: tuple[str, ...],
    k: int,
    file: str | None,
    session_id: str | None,
    brief: bool,
    full: bool,
    timeline: bool,
    neighbors: int | None,
    rerank: bool | None,
    candidates: int | None,
    half_life: float,
    memory: str | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """Find the passages of earlier sessions that answer a question.

    With - as the QUERY, each line of stdin is a query and is answered in turn.

    \b
    Examples:
      funes recall "why did we drop the job queue"
      funes recall "which queue do we use" --project . --timeline
      funes recall --file src/cart.py --since 2026-10-01 --brief
    """
    request = RecallRequest(
        query=" ".join(words).encode(errors="replace").decode(),
        k=k,
        filters=Filters(**filters),
        session_id=session_id,
        file=file,
        neighbors=DEFAULTS.neighbors if neighbors is None else neighbors,
        rerank=rerank,
        candidates=candidates,
        half_life_days=half_life,
        brief=brief,
        timeline=timeline,
        caller=asking(),
    )
    request.check()

    from recall_service.search.recall import Recaller
    from recall_service.search.render import render_recall
    from recall_service.store.calls import count_call

    settings = load_settings()
    recaller = Recaller(settings, memory)
    render = functools.partial(render_recall, brief=brief, full=full or bool(neighbors))

    def counted_recall(request: RecallRequest) -> Reply:
        reply = recaller.recall(request)
        if settings.memory_dir.exists():  # A read creates no home.
            count_call(settings, shell_caller())
        return reply

    if words != ("-",):
        show(counted_recall(request), as_json, render)
        return
    for line in sys.stdin.buffer:
        if query := line.decode("utf-8-sig", errors="replace").strip():
            try:
                reply = counted_recall(msgspec.structs.replace(request, query=query))
            except BadInput as refusal:  # One bad line costs only itself, and replies stay in step with queries.
                remark(str(refusal))
                reply = Reply(query=query, confidence="weak", hits=[], remarks=[str(refusal)])
            show(reply, as_json, render)
