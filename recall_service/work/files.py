"""From a path as someone gives it to the edits of that file, and from a line to the edit that wrote it."""

import sqlite3
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from recall_service.store.derived.edits import bare_line, line_hashes
from recall_service.store.derived.queries import IN_PROJECT
from recall_service.store.derived.steps import is_absolute, slashed
from recall_service.work.here import Here

CONTEXT_LINES = 3
TELLING_LINE_CHARS = 10


class File(NamedTuple):
    project: str
    path: str


def find_files(tables: sqlite3.Connection, path: str, project: str | None, here: Here | None) -> list[File]:
    """One file, under each name that sessions knew it by. Away from a checkout, the end of a path is enough."""
    path = slashed(path)
    query = f"SELECT DISTINCT project, path, absolute FROM edits WHERE name = :name AND applied AND {IN_PROJECT}"
    known = tables.execute(query, {"name": path.rpartition("/")[2], "project": project}).fetchall()
    whole = slashed(str(here.folder / path)) if here and not is_absolute(path) else path
    found = {File(row["project"], row["path"]) for row in known if row["absolute"] == whole}
    files = {File(row["project"], row["path"]) for row in known}
    if here and here.top and not project and whole.startswith(top := f"{slashed(str(here.top))}/"):
        found |= files & {File(here.project, whole.removeprefix(top))}
        if found or here.has_file(path):
            return sorted(found)
        files = {file for file in files if file.project == here.project} or files
    if not found and is_absolute(path):  # As another machine spelled it.
        ends = [file for file in files if path.endswith(f"/{file.path}")]
        ends = [file for file in ends if f"/{file.project.rpartition('/')[2]}/" in path] or ends
        found = {file for file in ends if len(file.path) == max(len(other.path) for other in ends)}
    elif not found:
        found = {file for file in files if file.path == path}
        # A session that ran elsewhere names the file by its whole path, which holds the project's folder.
        tails = tuple(f"/{file.project.rpartition('/')[2]}/{path}" for file in found) or f"/{path}"
        found |= {file for file in files if file.path.endswith(tails)}
    return sorted(found)


def among(files: Sequence[File]) -> tuple[str, list[str]]:
    """A predicate for the applied edits of these files, which share a name, and its values."""
    predicate = f"name = ? AND applied AND (edits.project, path) IN (VALUES {', '.join(['(?, ?)'] * len(files))})"
    return predicate, [files[0].path.rpartition("/")[2], *(value for file in files for value in file)]


def writer_of(tables: sqlite3.Connection, files: Sequence[File], lines: Sequence[str], number: int) -> int | None:
    """The row of the edit that wrote a line, counted from 1."""
    bare = bare_line(lines[number - 1])
    if not bare:
        return None
    [wanted] = line_hashes([bare])
    before, after = line_hashes(lines[: number - 1]), line_hashes(lines[number:])
    around = {*before[-CONTEXT_LINES:], *after[:CONTEXT_LINES]} - {wanted}
    is_telling = len(bare) >= TELLING_LINE_CHARS and wanted not in before and wanted not in after
    predicate, values = among(files)
    best, most = None, 0
    query = f"SELECT rowid, added, removed, ends FROM edits WHERE {predicate} ORDER BY ts_ms, seq"
    for row in tables.execute(query, values):
        added = array("I", row["added"])
        if wanted in added:
            # The first to write it keeps it, since writing a whole file again repeats it. A `}` goes by its neighbours.
            fit = 1 if is_telling else _neighbours(added, wanted, around, len(bare))
            if fit > most:
                best, most = row["rowid"], fit
        elif is_telling and wanted in array("I", row["removed"]):
            best, most = None, 0
        elif is_telling and any(len(end) >= TELLING_LINE_CHARS and end in bare for end in row["ends"].split("\n")):
            best = best if most else row["rowid"]  # It replaced a part of the line.
    return best


def _neighbours(added: Sequence[int], wanted: int, around: set[int], line_chars: int) -> int:
    places = [at for at, line in enumerate(added) if line == wanted]
    shared = max(len(around.intersection(added[max(at - CONTEXT_LINES, 0) : at + CONTEXT_LINES + 1])) for at in places)
    return shared if shared >= 2 or line_chars >= TELLING_LINE_CHARS else 0
