"""Finding and opening files: the platforms' folders, a walk that survives loops, and one way to get at bytes."""

import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from fnmatch import filter as filter_names
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from funes_assets.sources.fields import decode
from funes_assets.sources.model import Source
from recall_service.agent_homes import variable, xdg_config, xdg_data
from recall_service.errors import BadInput

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_DOCUMENT_BYTES = 256 << 20
"""For a file that must be parsed whole."""
UNREADABLE = (OSError, EOFError, zstd.ZstdError)
HEAD_BYTES = 64 << 10
NEVER_HISTORY = frozenset({".git", "node_modules", ".venv", "__pycache__"})


def application_folders(name: str) -> list[Path]:
    """Where a desktop application keeps its data: here, and on the other platforms, whose homes get copied here."""
    home = Path.home()
    linux = xdg_config() / name
    macos = home / "Library/Application Support" / name
    windows = (variable("APPDATA") or home / "AppData/Roaming") / name
    native = {"darwin": macos, "win32": windows}.get(sys.platform, linux)
    return [native, *existing(folder for folder in (linux, macos, windows) if folder != native)]


def local_application_data() -> Path:
    """Where a Windows application keeps what does not roam."""
    return variable("LOCALAPPDATA") or Path.home() / "AppData/Local"


def editor_storage(extension: str) -> list[Path]:
    return editor_folders(f"globalStorage/{extension}")


def editor_folders(name: str) -> list[Path]:
    """A folder under `User` in each editor of the VS Code family that has one, and always in VS Code itself."""
    editors = ("Code", "Code - Insiders", "Code - OSS", "VSCodium", "Cursor", "Windsurf")
    roots = [folder for editor in editors for folder in application_folders(editor)]
    roots += [
        Path.home() / server / "data" for server in (".vscode-server", ".vscode-server-insiders", ".cursor-server")
    ]
    roots += [xdg_data() / "code-server", Path.home() / ".var/app/com.visualstudio.code/config/Code"]
    usual, *others = (root / "User" / name for root in roots)
    return [usual, *existing(others)]


def existing(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if os.path.exists(path)]  # noqa: PTH110 - Path.exists raises on a closed folder.


def walk(place: Path, *patterns: str) -> Iterator[tuple[Path, os.stat_result]]:
    """The regular files at or under a place whose names match, in a fixed order. Links are followed, a folder once.

    A folder that cannot be listed is yielded itself, so that reading it fails and the failure is counted.
    """
    visited: set[tuple[int, int]] = set()
    pending = [place]
    while pending:
        path = pending.pop()
        try:
            status = path.stat()
        except OSError as error:
            if path is place and isinstance(error, PermissionError):
                raise
            continue
        if stat.S_ISREG(status.st_mode):
            yield path, status
        elif stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in visited:
            visited.add((status.st_dev, status.st_ino))
            try:
                with os.scandir(path) as entries:
                    names = [entry.name for entry in entries if _worth_a_visit(entry, patterns)]
            except OSError:
                yield path, status
            else:
                pending += [path / name for name in sorted(names, reverse=True)]


def _worth_a_visit(entry: os.DirEntry[str], patterns: tuple[str, ...]) -> bool:
    if entry.name in NEVER_HISTORY:
        return False
    try:
        return any(fnmatchcase(entry.name, pattern) for pattern in patterns) or entry.is_dir()
    except OSError:
        return False


def sources_at(reader: str, place: Path, *patterns: str) -> list[Source]:
    """As `file_sources`, for patterns such as `*/log.jsonl` that give every level. No other folder is listed."""
    if os.path.isfile(place):  # noqa: PTH113 - Path.is_file raises on a closed folder.
        return file_sources(reader, place)
    found = {path for pattern in patterns for path in _matches(str(place), pattern.split("/"))}
    return [file_source(reader, Path(path), status) for path, status in sorted(found)]


def _matches(path: str, levels: list[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Unlike `glob`, this yields a folder that is closed, so that reading it fails and the failure is counted."""
    try:
        if not levels:
            if stat.S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116 - strings are thrice as quick.
                yield path, status
            return
        names = filter_names(os.listdir(path), levels[0]) if "*" in levels[0] else levels[:1]  # noqa: PTH208
    except PermissionError:
        closed = existing([Path(path), *Path(path).parents])[0]
        yield str(closed), closed.stat()
    except OSError:
        return
    else:
        for name in names:
            yield from _matches(f"{path}/{name}", levels[1:])


def file_source(reader: str, path: Path, status: os.stat_result, key: str | None = None, part: str = "") -> Source:
    # The change time catches a rewrite that kept the size and put the old mtime back.
    signature = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return Source(reader, key or path_key(path, part), path, signature, status.st_size, part)


def path_key(path: Path, part: str = "") -> str:
    """A key that can be stored even where the file's name is not UTF-8."""
    return f"{path}{'#' if part else ''}{part}".encode(errors="backslashreplace").decode()


def file_sources(reader: str, place: Path, *patterns: str) -> list[Source]:
    return [file_source(reader, path, status) for path, status in walk(place, *patterns)]


def smallest_first(sources: list[Source]) -> list[Source]:
    """A session is shorter than a fork that copied it, ids and all, and so stays the owner of its turns."""
    return sorted(sources, key=lambda source: source.size_bytes)


def open_bytes(path: Path) -> IO[bytes]:
    return zstd.open(path) if path.suffix == ".zst" else path.open("rb", buffering=1 << 18)  # type: ignore[return-value]


def head(path: Path) -> bytes:
    with open_bytes(path) as stream:
        return stream.read(HEAD_BYTES)


def read_document(path: Path) -> Any:
    return decode(_whole(path))


def read_text(path: Path) -> str:
    return _whole(path).decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _whole(path: Path) -> bytes:
    with path.open("rb") as stream:
        _check_size(os.fstat(stream.fileno()).st_size)
        data = stream.read()
    return decompressed(data) if path.suffix == ".zst" else data


def decompressed(data: bytes) -> bytes:
    """A document from zstd, which can hold gigabytes in a few bytes. Raises ValueError for damage."""
    whole = bytearray()
    try:
        with zstd.open(io.BytesIO(data)) as stream:
            while piece := stream.read(HEAD_BYTES):
                whole += piece
                _check_size(len(whole))
    except UNREADABLE as error:
        raise ValueError("not zstd") from error
    return bytes(whole)


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_DOCUMENT_BYTES:
        raise BadInput(f"A document may have at most {MAX_DOCUMENT_BYTES >> 20} MiB.")


def side_document(path: Path) -> Any:
    """A JSON file that only adds detail, such as a folder's name: None when it is missing or broken."""
    try:
        return read_document(path)
    except (OSError, ValueError, RecursionError, BadInput):
        return None


def folder_of_uri(uri: str) -> str | None:
    folder = unquote(urlsplit(uri).path) if "://" in uri else uri
    return (folder[1:] if folder[2:3] == ":" else folder) or None  # file:///c:/work
