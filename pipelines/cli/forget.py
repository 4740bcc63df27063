"""`funes forget`."""

from typing import TYPE_CHECKING

import click

from pipelines.cli.options import project_option_for
from pipelines.cli.output import json_option, remark, show, yes_option
from pipelines.cli.share import confirm, listed, tell_of_damage, watched_pull
from recall_service.errors import BadInput, FunesError, RemoteError
from recall_service.remote.address import DATASETS
from recall_service.settings import Settings, load_settings
from recall_service.sync.binding import Binding, named_bindings, only_reads, read_bindings
from recall_service.text import counted, one_line
from recall_service.times import iso

if TYPE_CHECKING:
    from funes_assets.curate.forget import ForgetReport
    from funes_assets.curate.preview import Preview


everyone_option = click.option("--everyone", is_flag=True, help="Other authors' too, and not only your own.")
remote_only_option = click.option(
    "--remote-only", is_flag=True, help="Take it off the remote and other hosts, and keep this host's copy."
)
purge_option = click.option(
    "--purge-history", is_flag=True, help="Also destroy the remote's earlier commits or versions."
)


@click.command()
@click.argument("session", required=False)
@project_option_for("Only this project.")
@click.option("--since", help="From this local day or time on: 2026-10-19, today, yesterday, 7d.")
@click.option("--until", help="Up to and including this day or time.")
@click.option("--remote", help="Only what is on this remote or routed to it.")
@everyone_option
@remote_only_option
@click.option("--held", is_flag=True, help="What another host's forget holds back on this one.")
@purge_option
@yes_option
@json_option
def forget(
    remote: str | None,
    everyone: bool,
    remote_only: bool,
    held: bool,
    purge_history: bool,
    yes: bool,
    as_json: bool,
    **words: str | None,
) -> None:
    """Erase a session, a project or a span of time, on every host and for good.

    It erases what its preview shows: your own blocks, and those with no author. Sessions go whole, with their
    subagents and forks, unless --since or --until cuts them. The agents' own transcripts are not touched.

    \b
    Examples:
      funes forget 55d470da
      funes forget --project acme/shop --since 2026-10-01 --purge-history
      funes forget --project me/diary --remote-only
    """
    from funes_assets.curate import forget as forgetting
    from funes_assets.curate import preview as previewing
    from recall_service.store.tombstones import Selector

    if held and (remote_only or any(word is not None for word in words.values())):
        raise click.UsageError("--held takes no session, no filter and no --remote-only.")
    settings = load_settings()
    if remote or remote_only or purge_history:
        named_bindings(settings, remote, writing=remote_only or purge_history)
    if read_bindings(settings):
        for error in watched_pull(settings, remote=remote, tolerant=True).errors.values():
            remark(f"{error} The preview covers only what was pulled before.")
    try:
        previewing.read_latest_turns(settings)
    except FunesError as error:
        remark(f"{error} The preview covers only what was indexed before.")
    if held:
        selector, preview = Selector(), previewing.preview_held(settings, remote)
    else:
        selector = previewing.choose(settings, **words)
        preview = previewing.preview(settings, selector, everyone=everyone, remote=remote, remote_only=remote_only)
    if not preview.blocks and (remote_only or not forgetting.was_forgotten(settings, selector)):
        raise BadInput(_nothing(preview, narrowed=remote_only or bool(remote)))
    remark(_describe_preview(preview))
    _tell_of_places(settings, preview, forgetting.reached(settings, selector, preview, remote), purge_history)
    confirm("Take back for good?" if remote_only else "Forget for good?", yes)
    report = forgetting.forget(settings, selector, preview, remote=remote, purge_history=purge_history)
    show(report, as_json, _describe)
    if remote_only and selector.project:
        remark(f"To keep its new sessions at home too, list it under publish.exclude in {settings.config_file}.")
    _tell_of_remains(report, purge_history)


def _nothing(preview: "Preview", *, narrowed: bool) -> str:
    if preview.others:
        return f"None of your own blocks match, so nothing was forgotten. {_others(preview)}"
    if narrowed:
        return "Nothing on the remote matches. `funes sessions --memory REMOTE` shows what is there."
    return "Nothing matches, so nothing was forgotten. `funes sessions` takes the same filters."


def _others(preview: "Preview") -> str:
    total = counted(sum(preview.others.values()), "matching block")
    authors = ", ".join(f"{blocks:,} by {one_line(author, 40)}" for author, blocks in preview.others.items())
    return f"Left alone: {total} of other authors ({authors}). --everyone takes those too."


def _describe_preview(preview: "Preview") -> str:
    lines = ["These blocks are gone from this host already."]
    if preview.blocks:
        first, last = map(iso, preview.span_ms)
        owners = {
            f"by {author} on {host}" if author else f"on {host or 'another host'}": blocks
            for (author, host), blocks in preview.owners.items()
        }
        size = f"{counted(preview.blocks, 'block')} of {counted(preview.sessions, 'session')}"
        summary = f"This {'takes back' if preview.remote_only else 'erases'} {size}, from {first} to {last}:"
        lines = [summary, listed(preview.projects), "They were written:", listed(owners)]
    return "\n".join([*lines, _others(preview)] if preview.others else lines)


def _tell_of_places(settings: Settings, preview: "Preview", reached: list[Binding], purge_history: bool) -> None:
    from recall_service.store.memory import Memory
    from recall_service.store.set_aside import unsifted_tables

    for binding in reached:
        place = f"{binding.remote}{'' if preview.remote_only else ' too'}{', with its whole history' * purge_history}"
        remark(f"They go from {place}, and from every host{' that pulled them' * preview.remote_only}.")
    for binding in read_bindings(settings):
        if binding.read_only and (only_reads(settings) or _holds_some(settings, binding.remote, preview)):
            remark(f"{binding.remote} and the other hosts keep their copies, since it is bound read-only here.")
    if preview.remote_only:
        remark("This host keeps its copies, and so does any that wrote them. These sessions never go there again.")
        return
    for table in unsifted_tables(Memory(settings.memory_dir)):
        remark(f"They go from {table} too, which a repair set aside, and so does whatever cannot be read there.")


def _holds_some(settings: Settings, remote: str, preview: "Preview") -> bool:
    """Whether any of the blocks were pulled from it, or published there while this host could write."""
    from recall_service.remote.layout import BLOCKS
    from recall_service.store.tombstones import among
    from recall_service.sync.keys import read_keys
    from recall_service.sync.mirror import own_mirror

    there = read_keys(own_mirror(settings, remote), BLOCKS)["block_id"]
    was_pulled = remote in preview.rows["remote"].unique().to_pylist()
    return was_pulled or bool(among(there, preview.rows["block_id"].to_pylist()).true_count)


def _tell_of_remains(report: "ForgetReport", purge_history: bool) -> None:
    from recall_service.remote.layout import BLOCKS

    tell_of_damage(report.damaged)
    if any(path.startswith(BLOCKS) for path in report.damaged):
        raise RemoteError(
            "Those files could not be checked, and may still hold what was forgotten. The next push rewrites any that "
            "can be read by then. Once nothing is syncing, take the others out of the remote by hand."
        )
    if report.purge_caveat:
        remark(report.purge_caveat)
    if any(remote.startswith(DATASETS) for remote in report.remotes) and not purge_history:
        remark("The Hub's earlier commits still hold them. To destroy those, run this again with --purge-history.")


def _describe(report: "ForgetReport") -> str:
    lines = [
        f"{'Took back' if report.remote_only else 'Forgot'} {counted(report.blocks, 'block')}.",
        report.others and f"Left {counted(report.others, 'block')} of other authors.",
        report.remote and f"Replaced {counted(report.removed_segments, 'segment')} of {' and '.join(report.remotes)}.",
        report.remote and "Other hosts erase their copies at their next pull.",
        report.purged and "The remote's history is purged.",
    ]
    return " ".join(line for line in lines if line)
