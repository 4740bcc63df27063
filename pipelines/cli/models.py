"""`reembed`, `history` and `rollback`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipelines.bars import bar
from pipelines.cli.output import json_option, remark, show
from recall_service.models.files import is_folder
from recall_service.settings import Settings, load_settings
from recall_service.sync.binding import Binding, read_bindings, require_binding
from recall_service.sync.mirror import own_mirror
from recall_service.text import inert

if TYPE_CHECKING:
    from funes_assets.embedding.change import ChangeReport
    from funes_assets.embedding.history import History
    from recall_service.store.state import ModelIdentity

_remote_option = click.option(
    "--remote", "remotes", multiple=True, help="Move this remote to the model too. Only the first follows unnamed."
)


@click.command()
@click.option("--model", metavar="NAME", help="A Hub id or a folder. By default, the model in the settings.")
@_remote_option
@json_option
def reembed(model: str | None, remotes: tuple[str, ...], as_json: bool) -> None:
    """Move the memory to another embedding model, from stored text.

    The old model answers until the new one has every vector. If it is stopped, the same command carries on.

    \b
    Example:
      funes reembed --model intfloat/e5-small-v2
    """
    from funes_assets.embedding import change as model_change

    settings = load_settings()
    named = [require_binding(settings, remote, writing=True) for remote in remotes]
    if model and is_folder(model):
        model = str(Path(model).expanduser().absolute())
    with bar("vectors") as progress:
        report = model_change.reembed(settings, model, progress=progress)
    _show_change(settings, report, named, as_json)


@click.command()
@json_option
def history(as_json: bool) -> None:
    """List the models and chunkings that the memory has had, and its tables.

    \b
    Example:
      funes history
    """
    from funes_assets.embedding.history import read_history

    show(read_history(load_settings()), as_json, _render_history)


@click.command()
@click.argument("state", type=int, required=False)
@_remote_option
@json_option
def rollback(state: int | None, remotes: tuple[str, ...], as_json: bool) -> None:
    """Return to the model and chunking of an earlier state.

    STATE is a number from `funes history`; by default, the state before this one. No block is removed, and nothing
    that was forgotten or scrubbed comes back.

    \b
    Example:
      funes rollback 1
    """
    from funes_assets.embedding import change as model_change

    settings = load_settings()
    named = [require_binding(settings, remote, writing=True) for remote in remotes]
    with bar("vectors") as progress:
        report = model_change.rollback(settings, state, progress=progress)
    _show_change(settings, report, named, as_json)


def _show_change(settings: Settings, report: "ChangeReport", named: list[Binding], as_json: bool) -> None:
    for binding in named:
        own_mirror(settings, binding.remote).ask_for_move(report.model)
    moved = report.model != report.previous
    verb = "now uses" if moved else "already uses"
    show(
        report, as_json, lambda _: f"The memory {verb} {_describe(report.model)}. Texts embedded: {report.embedded:,}."
    )
    bindings = read_bindings(settings)
    if bindings and (moved or named):
        remark(
            "This host is read-only, so the next pull returns it to the remote's model."
            if bindings[0].read_only and moved
            else "Run `funes push` to send the vectors. Other hosts follow at their next pull."
        )
    for binding in bindings[1:] if moved else ():
        if binding not in named and not binding.read_only:
            remark(f"{binding.remote} keeps its model. To move it too, run this again with --remote.")


def _describe(model: "ModelIdentity") -> str:
    return inert(f"{model.name}@{model.revision[:8]} ({model.dimension} wide, chunks of {model.chunk_chars})")


def _render_history(found: "History") -> str:
    if not found.tables:
        return "The memory is empty. Run `funes index` first."
    lines = [] if found.states else ["No model has been used yet. `funes index` embeds with the one in the settings."]
    for state in found.states:
        marked = f"{'*' if state.active else ' '} {state.number:<2} {state.at[:19]}Z  {state.reason:<8}"
        lines.append(f"{marked}  {_describe(state.model)}, {state.vectors_pending:,} pending")
    users = {state.table: f"state {state.number}" for state in found.states} | {"chunks": "all states"}
    lines.append(f"\n{'table':<26}{'rows':>11}{'MB':>9}{'version':>9}{'kept':>6}  {'last written':<22}used by")
    for table in found.tables:
        figures = f"{table.rows:>11,}{table.size_bytes / 1e6:>9.1f}{table.version:>9}{table.versions_kept:>6}"
        user = users.get(table.name, "a change that is not finished")
        lines.append(f"{table.name:<26}{figures}  {table.written_at[:19]}Z  {user}")
    return "\n".join(lines)
