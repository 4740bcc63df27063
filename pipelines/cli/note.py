"""`funes note`: writing down what matters. Listing, searching and reading work on the base install."""

from typing import TYPE_CHECKING, Any, BinaryIO

import click

from pipelines.cli.forget import everyone_option, forget, purge_option, remote_only_option
from pipelines.cli.options import author_option, mine_option, project_option, project_option_for
from pipelines.cli.output import json_option, remark, show, yes_option
from recall_service.browse.replies import day_of
from recall_service.errors import BadInput, FunesError
from recall_service.settings import load_settings
from recall_service.sync.binding import read_bindings
from recall_service.sync.freshness import staleness
from recall_service.sync.pull import pull_all
from recall_service.text import JSON_MARK, byline, quote

if TYPE_CHECKING:
    from recall_service.settings import Settings

offline_option = click.option("--offline", is_flag=True, help="Use this host's copy, and ask the remote nothing.")
_fresh_option = click.option("--fresh", is_flag=True, help="Fail unless the remote has just been pulled.")
_limit_option = click.option("--limit", type=click.IntRange(1, 500), default=50, show_default=True)


def pull_if_bound(settings: "Settings", *, fresh: bool = False, offline: bool = False) -> None:
    """Pull if this host is bound. Unless `fresh`, a failure is a remark, and this host's copy answers."""

    if fresh and offline:
        raise click.UsageError("Pass --fresh or --offline, not both.")
    if not offline and read_bindings(settings):
        try:
            pull_all(settings, wait=fresh).require()
        except TimeoutError:
            remark("A pull or push is under way, so this is the remote as it was before that.")
        except (FunesError, OSError):  # A home that cannot be written still answers.
            if fresh:
                raise
    if stale := staleness(settings):
        remark(stale)


@click.group()
def note() -> None:
    """Write, find and delete notes. Recall finds them too.

    \b
    Example:
      echo "Deploys need the VPN since October." | funes note save
      funes note search VPN
    """


@note.command()
@click.argument("file", type=click.File("rb"), default="-")
@project_option_for("The project it is about. Default: the current folder's.")
@click.option("--checkpoint", is_flag=True, help="Mark it as the state of the project's work.")
@click.option("--pin", is_flag=True, help="Mark it as a standing rule of its project.")
@click.option("--global", "is_global", is_flag=True, help="Pin it for every project.")
@click.option("--supersedes", metavar="SESSION:SEQ", help="A passage, or a note's id, that no longer holds.")
@click.option("--remote", help="Approve it for this remote, which its project must be routed to.")
@json_option
def save(
    file: BinaryIO,
    project: str | None,
    checkpoint: bool,
    pin: bool,
    is_global: bool,
    supersedes: str | None,
    remote: str | None,
    as_json: bool,
) -> None:
    """Save Markdown from FILE or stdin, here first and then on its project's remote.

    \b
    Example:
      funes note save handover.md --checkpoint --project acme/shop
    """
    from funes_assets.curate.notes import SavedNote, save_note
    from recall_service.browse.notes import GLOBAL_PIN, MAX_NOTE_BYTES, PROJECT_PIN

    content = file.read(MAX_NOTE_BYTES + 4)
    try:
        text = content.decode("utf-8-sig", "strict" if len(content) <= MAX_NOTE_BYTES else "replace")
    except UnicodeDecodeError:
        raise BadInput("A note must be UTF-8 text. Save the file as that, and try again.") from None
    scope = GLOBAL_PIN if is_global else PROJECT_PIN if pin else None
    saved = save_note(
        load_settings(), text, project=project, checkpoint=checkpoint, supersedes=supersedes, pin=scope, remote=remote
    )
    show(saved, as_json, SavedNote.summary)


@note.command()
@click.option("--redirect", is_flag=True, help="Also send those that were written for another remote.")
@click.option("--remote", help="Only those for this remote.")
@json_option
def retry(redirect: bool, remote: str | None, as_json: bool) -> None:
    """Upload the notes that are pending. Exits 1 if any still is.

    \b
    Example:
      funes note retry
    """
    from funes_assets.curate.notes import retry_notes

    notes = retry_notes(load_settings(), remote=remote, redirect=redirect)
    show(notes, as_json, lambda _: "\n".join(saved.summary() for saved in notes) or "No note is pending.")
    if any(saved.state != "uploaded" for saved in notes):
        raise click.exceptions.Exit(1)


@note.command("list")
@project_option
@author_option
@mine_option
@_limit_option
@_fresh_option
@offline_option
@json_option
def list_(**options: Any) -> None:
    """List notes, newest first.

    \b
    Example:
      funes note list --project shop
    """
    _show_notes(**options)


@note.command()
@click.argument("text")
@project_option
@author_option
@mine_option
@_limit_option
@_fresh_option
@offline_option
@json_option
def search(text: str, **options: Any) -> None:
    """List the notes that contain TEXT, literally and in any case.

    \b
    Example:
      funes note search "retry(3)"
    """
    _show_notes(containing=text, **options)


@note.command()
@click.argument("note_id", metavar="ID")
@_fresh_option
@offline_option
@json_option
def read(note_id: str, fresh: bool, offline: bool, as_json: bool) -> None:
    """Print a note. The start of its id is enough.

    \b
    Example:
      funes note read note-3f9a --offline
    """
    from recall_service.browse.notes import find_note
    from recall_service.sync.open import open_memory

    settings = load_settings()
    pull_if_bound(settings, fresh=fresh, offline=offline)
    found = find_note(open_memory(settings), note_id)
    header = f"{found.note_id}  {found.ts}  {found.kind}  {found.project}  {found.host}{byline(found.author)}"
    show(JSON_MARK | {"note": found}, as_json, lambda _: quote(f"{header}\n\n{found.text}"))


@note.command()
@click.argument("note_id", metavar="ID")
@everyone_option
@remote_only_option
@purge_option
@yes_option
@json_option
@click.pass_context
def delete(context: click.Context, /, note_id: str, **options: bool) -> None:
    """Erase a note here, on the remote, and on other hosts at their next pull.

    \b
    Example:
      funes note delete note-3f9a --yes
    """
    from recall_service.browse.notes import id_prefix

    context.invoke(forget, session=id_prefix(note_id), **options)


def _show_notes(*, limit: int, fresh: bool, offline: bool, as_json: bool, **filters: Any) -> None:
    from recall_service.browse.notes import list_notes
    from recall_service.sync.open import open_memory
    from recall_service.sync.outbox import destinations

    settings = load_settings()
    pull_if_bound(settings, fresh=fresh, offline=offline)
    notes, waiting = list_notes(open_memory(settings), limit=limit, **filters), destinations(settings)
    pending = {one.note_id: waiting[one.block_id] for one in notes if one.block_id in waiting}
    lines = [
        f"{one.note_id}  {day_of(one.ts)}  {one.kind:10}  {one.project}{byline(one.author)}  {one.title}"
        + (f"  (pinned: {one.pin})" if one.pin else "")
        + (f"  (pending for {pending[one.note_id]})" if one.note_id in pending else "")
        for one in notes
    ]
    nothing = "No note matches." if any(filters.values()) else "No notes yet. `funes note save` writes one."
    show(
        JSON_MARK | {"notes": notes, "pending": pending},
        as_json,
        lambda _: quote("\n".join(lines)) if notes else nothing,
    )
