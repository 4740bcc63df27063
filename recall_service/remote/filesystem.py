"""An fsspec location as a remote, and the kind that is a folder."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import xxhash
from filelock import FileLock, Timeout
from fsspec.implementations.local import LocalFileSystem

from recall_service.errors import RemoteError, RemoteMissing
from recall_service.files import write_atomically
from recall_service.remote.interface import Conflict, Files, Head, Purge, our_files
from recall_service.remote.layout import BLOCKS, FOLDERS, VECTORS
from recall_service.settings import Settings

# Whichever of these a store reports tell that a file has changed.
VERSION_FIELDS = ("size", "mtime", "ETag", "xet_hash")
Result = TypeVar("Result")


class Location:
    """A place with no lock and no history, where a file appears whole or not at all."""

    atomic = False
    endpoint: str | None = None

    def __init__(self, settings: Settings, remote: str, filesystem: Any) -> None:
        self._settings, self._remote, self._fs = settings, remote, filesystem
        self._root = remote.rpartition("://")[2]
        self._listed: Files = {}

    def head(self) -> Head:
        self._fs.invalidate_cache()
        self._listed = self._call(lambda: our_files(self._walk()))
        return Head(xxhash.xxh3_128_hexdigest(msgspec.json.encode(self._listed, order="sorted")))

    def files(self, head: Head) -> Files:
        return self._listed

    def fetch(self, path: str, revision: str, limit: int) -> bytes:
        def read() -> bytes:
            try:
                return bytes(self._fs.cat_file(f"{self._root}/{path}", start=0, end=limit + 1))
            except FileNotFoundError:
                raise Conflict from None

        empty = self._listed.get(path, "").startswith("0 ")  # S3 refuses any range of an empty file.
        return b"" if empty else self._call(read)

    def commit(self, add: Mapping[str, Path], delete: Sequence[str], parent: str | None, message: str) -> None:
        def write() -> None:
            for path, file in add.items():
                self._put(f"{self._root}/{path}", file)
            for path in delete:
                with suppress(FileNotFoundError):
                    self._fs.rm_file(f"{self._root}/{path}")

        self._call(write)

    def shorten_history(self) -> None:
        """It has none that could slow it down."""

    def purge_history(self) -> Purge:
        return Purge()

    def _put(self, target: str, file: Path) -> None:
        self._fs.pipe_file(target, file.read_bytes())

    def _call(self, request: Callable[[], Result]) -> Result:
        """Run a request, and turn this store's failures into `RemoteError`s."""
        raise NotImplementedError

    def _walk(self) -> Iterator[tuple[str, str]]:
        for entry in self._top():
            ours = f"{entry['name'].rpartition('/')[2]}/" in FOLDERS and not entry.get("islink")
            for found in self._below(entry["name"]) if ours else [entry]:
                if found["type"] == "file" and not found.get("islink"):
                    version = " ".join(str(found[field]) for field in VERSION_FIELDS if field in found)
                    yield found["name"].removeprefix(f"{self._root}/"), version

    def _top(self) -> list[dict[str, Any]]:
        return list(self._fs.ls(self._root, detail=True))

    def _below(self, folder: str) -> Iterable[dict[str, Any]]:
        return list(self._fs.find(folder, detail=True).values())


class Folder(Location):
    """On a local disk or a network share. Writers take turns by a lock file."""

    atomic = True

    def __init__(self, settings: Settings, remote: str) -> None:
        super().__init__(settings, Path(remote).as_posix(), LocalFileSystem())

    def create(self) -> None:
        self._call(lambda: Path(self._root).mkdir(mode=0o700, parents=True, exist_ok=True))

    def commit(self, add: Mapping[str, Path], delete: Sequence[str], parent: str | None, message: str) -> None:
        def write() -> None:
            self._top()  # A drive that is not mounted must not be written to as if it were.
            with FileLock(Path(self._root, ".lock"), timeout=self._settings.hub.timeout_s):
                if parent is not None and self.head().revision != parent:
                    raise Conflict
                # A killed writer's half-written segment may hold text that is since forgotten.
                for folder in (BLOCKS, VECTORS):
                    for draft in Path(self._root, folder).rglob(".*.parquet.*.tmp"):
                        draft.unlink()
                Location.commit(self, add, delete, parent, message)

        self._call(write)

    def _put(self, target: str, file: Path) -> None:
        write_atomically(Path(target), file.read_bytes(), mode=0o666)  # The folder's own mode says who gets in.

    def _top(self) -> list[dict[str, Any]]:
        if not Path(self._root).is_dir():
            raise RemoteMissing(f"The folder {self._remote} does not exist. Check the path, or mount its drive.")
        return super()._top()

    def _below(self, folder: str) -> Iterable[dict[str, Any]]:
        """`find` would take a folder that cannot be listed for an empty one."""
        for entry in self._fs.ls(folder, detail=True):
            is_folder = entry["type"] == "directory" and not entry["islink"]
            yield from self._below(entry["name"]) if is_folder else [entry]

    def _call(self, request: Callable[[], Result]) -> Result:
        try:
            return request()
        except Timeout:
            raise Conflict from None
        except OSError as error:
            reason = error.strerror or type(error).__name__
            raise RemoteError(f"Cannot use the folder {self._remote}: {reason}. Mend that and try again.") from None
