"""Hugging Face's agent traces, a session on each row: a Parquet file, or a dataset on the Hub."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from funes_assets.sources import blocks as make
from funes_assets.sources.fields import Json, as_text, decode, dig, unpacked
from funes_assets.sources.files import file_sources, head
from funes_assets.sources.model import Reader, Reading, Source, Turn
from funes_assets.sources.readers.imported import CopyCleaner
from funes_assets.sources.session import Session, counted, each_turn, note_unknown
from funes_assets.sources.times import parse_time
from recall_service.errors import BadInput, RemoteError
from recall_service.times import EPOCH

REQUIRED = frozenset({"session_id", "messages"})
CONVERTED = "refs/convert/parquet"
_COLUMNS = REQUIRED | {"sent_at", "harness", "metadata"}
_AGENTS = {"claude_code": "claude", "claude-code": "claude"}
_ROWS_AT_ONCE = 8
_TIMEOUT_S = 30


def recognises(path: Path) -> bool:
    if not head(path).startswith(b"PAR1"):
        return False
    import pyarrow.parquet as pq

    return set(pq.read_schema(path).names) >= REQUIRED


def hub_source(repo: str) -> Source:
    """A dataset at its present commit. The Hub's Parquet conversion is preferred, where it has made one."""
    from huggingface_hub import HfApi
    from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError, RevisionNotFoundError

    try:
        try:
            info = HfApi().dataset_info(repo, revision=CONVERTED, timeout=_TIMEOUT_S)
        except RevisionNotFoundError:
            info = HfApi().dataset_info(repo, timeout=_TIMEOUT_S)
    except RepositoryNotFoundError:
        raise BadInput(
            f"{repo} is no file or folder here, and no dataset on the Hub. If it is a private dataset, set HF_TOKEN."
        ) from None
    except Exception as error:  # noqa: BLE001 - the HTTP client's errors share no base with the Hub client's.
        cause = f"it answered {error.response.status_code}" if isinstance(error, HfHubHTTPError) else "no answer"
        raise RemoteError(f"{repo} is no file or folder here, and the Hub could not be asked ({cause}).") from None
    return Source("traces", repo, Path("/hub", repo), str(info.sha), 0, repo)


def read(source: Source, reading: Reading) -> Iterator[Turn]:
    for row in _hub_rows(source) if source.part else _file_rows(source.path):
        if row.get("session_id") and isinstance(messages := unpacked(row.get("messages")), list):
            yield from _turns(row, messages, source.path, reading)
        else:
            reading.records += 1
            reading.skipped["row without session_id or messages"] += 1


def _file_rows(path: Path) -> Iterator[Json]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, buffer_size=1 << 20) as file:
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=sorted(_COLUMNS & set(file.schema_arrow.names))):
            yield from batch.to_pylist()


def _hub_rows(source: Source) -> Iterator[Json]:
    # The library reports each load to a counter outside the Hub unless it is told not to, before its import.
    os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
    import datasets
    from huggingface_hub import HfApi

    datasets.disable_progress_bars()
    repo, commit = source.part, source.signature
    try:
        names = HfApi().list_repo_files(repo, revision=commit, repo_type="dataset")
        files = [f"hf://datasets/{repo}@{commit}/{name}" for name in names if name.endswith(".parquet")]
        if files:
            splits = datasets.load_dataset("parquet", data_files=files, streaming=True, batch_size=_ROWS_AT_ONCE)
        else:
            splits = datasets.load_dataset(repo, revision=commit, streaming=True)
        for split in splits.values():
            for table in split.with_format("arrow").iter(_ROWS_AT_ONCE):
                if not set(table.column_names) >= REQUIRED:
                    raise BadInput(f"{repo} holds no agent traces: it lacks the columns session_id and messages.")
                yield from table.select(sorted(_COLUMNS & set(table.column_names))).to_pylist()
    except BadInput:
        raise
    except Exception as error:  # noqa: BLE001 - as one of our errors, it has the dataset read again next time.
        raise RemoteError(f"{repo} could not be read to its end ({type(error).__name__}). Index it again.") from None


def _turns(row: Json, messages: list[object], path: Path, reading: Reading) -> Iterator[Turn]:
    harness = re.sub(r"[^a-z0-9_-]+", "-", as_text(row.get("harness")).lower()) or "traces"
    session = Session(_AGENTS.get(harness, harness), str(row["session_id"]), path, reading=reading)
    session.clean = CopyCleaner(session.agent)
    session.cwd = as_text(dig(unpacked(row.get("metadata")), "cwd"))
    session.started = parse_time(row.get("sent_at")) or (None if path.exists() else EPOCH)

    def turn(numbered: tuple[int, object]) -> Turn | None:
        number, value = numbered
        message = decode(value) if isinstance(value, str | bytes) else value
        if not isinstance(message, dict):
            raise TypeError("message")
        if (role := message["role"]) not in ("user", "assistant", "tool"):
            if role not in ("system", "developer"):
                note_unknown(reading, role)
            return None
        return session.turn(
            f"trace:{session.session_id}-{number}", message.get("timestamp"), role, make.openai_blocks(message)
        )

    return each_turn(counted(enumerate(messages), reading), turn, reading)


READER = Reader("traces", 3, list, lambda place: file_sources("traces", place, "*.parquet"), read, recognises)
