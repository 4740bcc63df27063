"""`Status` as text, for the command and for the MCP tool."""

from collections.abc import Sequence

from recall_service.browse.replies import EMPTY
from recall_service.reports.status import Status
from recall_service.sync.consent import describe_waiting
from recall_service.sync.sharing import Sharing
from recall_service.text import counted, inert, one_line
from recall_service.times import age

SHOWN = 10
CELL_CHARS, NAME_CHARS = 40, 200


def render_status(status: Status) -> str:
    subagents = f" and {counted(status.subagents, 'subagent session')}" if status.subagents else ""
    lines = [
        f"{counted(status.sessions, 'session')}{subagents} in {counted(status.chunks, 'chunk')}, at {status.folder}"
    ]
    if not status.chunks:
        lines.append(EMPTY)
    lines.append(f"Model: {status.model or 'none yet'}; {counted(status.vectors_pending, 'chunk')} waiting for vectors")
    lines += [f"Service: {status.service.summary()}"] if status.service else []
    held = [(row.host, row.agent, f"{row.sessions:,}", f"{row.chunks:,}", age(row.newest_ms)) for row in status.agents]
    lines += _table(("host", "agent", "sessions", "chunks", "newest turn"), held)
    lines += _remotes(status.remotes) if len(status.remotes) > 1 else []
    lines += [line for sharing in status.remotes for line in _sharing(sharing)]
    kept = [f"{one_line(row.project)}: {counted(row.sessions, 'session')}, {row.reason}" for row in status.kept_home]
    late = [f"{one_line(row.project)}: {counted(row.on_remote, 'block')}" for row in status.kept_home if row.on_remote]
    lines += _listed("Kept at home", kept)
    lines += _listed("Excluded, but still on the remote; `funes forget --project NAME` erases them everywhere", late)
    lines += _listed("Secrets", [status.scrub_advice] if status.scrub_advice else [])
    lines += _listed("Out of date", [status.stale] if status.stale else [])
    losses = [f"{loss.path}: {loss.reason} ({loss.count:,})" for loss in status.skipped_by_source]
    lines += _listed(f"Skipped input ({status.skipped:,})", losses)
    lines += _listed("Formats that may have changed", [f"{found.path}: {found.sign}" for found in status.drift])
    lines += _listed("Failing", [f"{run.task}, {age(run.at_ms)}: {run.error}" for run in status.failures])
    return inert("\n".join(lines))


def _remotes(remotes: Sequence[Sharing]) -> list[str]:
    rows = [
        (
            one.remote,
            ", ".join(one.projects) or "all others",
            *(f"{count:,}" for count in (one.blocks, one.unpublished, len(one.withheld))),
            _when(one.pulled_ms),
            "failing" if one.error else "ok",
        )
        for one in remotes
    ]
    return _table(("remote", "projects", "blocks", "to publish", "withheld", "pulled", "state"), rows, NAME_CHARS)


def _sharing(sharing: Sharing) -> list[str]:
    kind = " (read-only)" * sharing.read_only + " (public)" * sharing.public + " (reviewed)" * sharing.review
    kind += f" for {', '.join(sharing.projects)}" if sharing.projects else ""
    lines = ["", f"Bound to {sharing.remote}{kind}; last pulled {_when(sharing.pulled_ms)}"]
    if not sharing.read_only:
        lines.append(f"{counted(sharing.unpublished, 'block')} to publish, {len(sharing.withheld):,} withheld")
    lines += describe_waiting(sharing.stays)
    if sharing.owed_tombstones:
        lines.append("Something forgotten here is still on the remote. Run `funes push`.")
    fleet = [
        (
            *(host.host, agent, _when(row.indexed_ms), _when(row.published_ms)),
            *(f"{count:,}" for count in (row.unpublished, row.vectors_pending, row.skipped, row.withheld)),
        )
        for host in sharing.fleet
        for agent, row in host.agents.items()
    ]
    lines += _table(
        ("host", "agent", "indexed", "published", "unpublished", "no vectors", "skipped", "withheld"), fleet
    )
    withheld = [
        f"{block.agent} {block.session_id} seq {block.seq}: {', '.join(block.detectors)}" for block in sharing.withheld
    ]
    lines += _listed("Withheld by the secrets gate; `funes scrub` redacts them", withheld)
    return lines + _listed("Damaged on the remote", [f"{path}: {reason}" for path, reason in sharing.damaged.items()])


def _when(ts_ms: int | None) -> str:
    return "never" if ts_ms is None else age(ts_ms)


def _table(titles: Sequence[str], rows: Sequence[Sequence[str]], cell_chars: int = CELL_CHARS) -> list[str]:
    if not rows:
        return []
    rows = [[one_line(cell, cell_chars) for cell in row] for row in rows]  # Another host chose these names.
    widths = [max(map(len, column)) for column in zip(titles, *rows, strict=True)]
    return ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in (titles, *rows))]


def _listed(title: str, items: Sequence[str]) -> list[str]:
    more = [f"  and {len(items) - SHOWN:,} more, which --json lists"] if len(items) > SHOWN else []
    return ["", f"{title}:", *(f"  {item}" for item in items[:SHOWN]), *more] if items else []
