"""Claude Code: one appended JSONL file for each session and for each subagent."""

from collections.abc import Iterator
from pathlib import Path

from funes_assets.sources.fields import as_text, dig
from funes_assets.sources.files import application_folders, existing, file_sources, smallest_first
from funes_assets.sources.jsonl import first_records, leading_records
from funes_assets.sources.model import Reader, Reading, Source, Turn
from funes_assets.sources.readers.claude.side_files import is_record
from funes_assets.sources.readers.claude.transcript import Transcript
from recall_service.agent_homes import config_dir, xdg_config

_COWORK = ("local-agent-mode-sessions/*/*/*/.claude/projects", "local-agent-mode-sessions/*/*/agent/*/.claude/projects")


def places() -> list[Path]:
    home = Path.home()
    desktop = [*application_folders("Claude"), *home.glob("AppData/Local/Packages/Claude_*/LocalCache/Roaming/Claude")]
    return [
        config_dir("claude") / "projects",
        *existing([xdg_config() / "claude/projects"]),
        *existing([home / "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig/projects"]),
        *sorted(place for folder in existing(desktop) for pattern in _COWORK for place in folder.glob(pattern)),
    ]


def discover(place: Path) -> list[Source]:
    return [
        source
        for source in file_sources("claude", place, "*.jsonl")
        if "tool-results" not in source.path.parts and not _is_audit_log(source.path)
    ]


def _is_audit_log(path: Path) -> bool:
    """Cowork writes each session a second time, beside the folder that holds its transcript."""
    return path.name == "audit.jsonl" and bool(existing([path.with_name(".claude")]))


def recognises(path: Path) -> bool:
    return any(
        ((is_record(record) or "uuid" in record) and dig(record, "message", "content") is not None)
        or "leafUuid" in record
        or record.get("type") in ("file-history-snapshot", "queue-operation", "permission-mode")
        for record in first_records(path)
    )


def began_in(source: Source) -> tuple[str | None, None]:
    return next(filter(None, (as_text(record.get("cwd")) for record in leading_records(source.path))), None), None


def read(source: Source, reading: Reading) -> Iterator[Turn]:
    return Transcript(source.path, reading).turns()


READER = Reader("claude", 3, places, discover, read, recognises, smallest_first, began_in=began_in)
