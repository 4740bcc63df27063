"""Matching a place against the owner's patterns, each a project (`acme/shop`, `shop`, `acme/*`) or a folder."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from recall_service.store.checkouts import (
    at_this_home,
    find_checkout,
    folder_name,
    is_within,
    owner_and_name,
    repository_name,
    slashed,
    worktree_layout,
)

_FOLDER_PATTERN = re.compile(r"[~/\\$]|[A-Za-z]:[/\\]")


def matching(patterns: Sequence[str], names: Iterable[str | None], cwd: str | None) -> list[str]:
    """The patterns that cover a place. `names` are all that its project goes by."""
    known = [name for name in names if name]
    return [pattern for pattern in patterns if _matches(pattern, known, cwd)]


def surely_matching(patterns: Sequence[str], names: Collection[str], cwd: str | None) -> list[str]:
    """`matching` without its guesses, for patterns that send text somewhere."""

    def covers(pattern: str) -> bool:
        if is_folder_pattern(pattern):
            return cwd is not None and _is_surely_below(cwd, _expanded(pattern))
        wanted = _project_pattern(pattern)
        return any(_like(name, wanted) or _like(folder_name(name), wanted) for name in names)

    return list(filter(covers, patterns))


def is_narrower(pattern: str, other: str) -> bool:
    """Whether the other covers all that it does, and more."""
    return includes(other, pattern) and not includes(pattern, other)


def includes(pattern: str, other: str) -> bool:
    """Whether it covers all that the other does, going by their spelling alone."""
    if is_folder_pattern(other):
        return pattern == "*" or (is_folder_pattern(pattern) and _is_inside(_expanded(other), _expanded(pattern)))
    return bool(surely_matching([pattern], [_project_pattern(other)], None))


def is_folder_pattern(pattern: str) -> bool:
    return bool(_FOLDER_PATTERN.match(pattern))


def folders_at(pattern: str) -> list[str]:
    """Those that it names today and those right below them, which is where their projects lie."""
    spellings = {_expanded(pattern), glob.escape(_expanded(pattern))} if is_folder_pattern(pattern) else ()
    return [found for one in spellings for below in ("/", "/*/") for found in glob.glob(one + below)]  # noqa: PTH207


def settled(pattern: str) -> str:
    """In a form that means the same in every folder and environment."""
    if is_folder_pattern(pattern) or pattern.split("/")[0] in (".", ".."):
        return os.path.abspath(expanded) if (expanded := _expanded(pattern))[0] not in "~$" else expanded  # noqa: PTH100
    return _project_pattern(pattern)


def is_excluded(patterns: Sequence[str], project: str, cwd: str | None) -> bool:
    return bool(matching(patterns, [project], cwd))


def is_untestable(patterns: Sequence[str], repository: str | None, cwd: str | None) -> bool:
    """Whether a pattern names an owner, while the folder is gone and nothing says whose repository it held."""
    by_owner = any("/" in _project_pattern(pattern) for pattern in patterns if not is_folder_pattern(pattern))
    return by_owner and not repository and _is_gone(cwd)


def _matches(pattern: str, names: list[str], cwd: str | None) -> bool:
    if is_folder_pattern(pattern):
        return cwd is not None and _is_below(cwd, _expanded(pattern))
    wanted = _project_pattern(pattern)
    ownerless = not any("/" in name for name in names)
    # Where the checkout was gone by the time of indexing, `acme/shop` is known only as `shop`.
    if ownerless and any(wanted.casefold().endswith(f"/{name.casefold()}") for name in names):
        return True
    # And `acme/team/shop` is only ever stored as `team/shop`.
    if not (short := owner_and_name(wanted)).startswith("*") and any(_like(name, short) for name in names):
        return True
    if ownerless and "/" not in wanted and cwd and _is_gone(cwd):
        start = _loosely(wanted)
        if start.strip("/") and fnmatchcase(_loosely(cwd), f"*{start.rstrip('/')}*"):
            return True
    checkout, worktree = (find_checkout(cwd), worktree_layout(cwd)) if cwd else (None, None)
    known = [*names, folder_name(cwd or ""), *([worktree.name] if worktree else [])]
    if checkout:
        known += [checkout.name, folder_name(checkout.top), *checkout.remotes.values(), *checkout.remote_paths.values()]
    return any(_like(name, wanted) or _like(folder_name(name), wanted) for name in known if name)


def _expanded(pattern: str) -> str:
    return os.path.expanduser(os.path.expandvars(pattern))  # noqa: PTH111 - unlike Path's, it leaves an unknown ~name alone.


def _is_inside(place: str, folder: str) -> bool:
    return is_within(place.casefold(), folder.casefold()) or _like(f"{slashed(place)}/", f"{slashed(folder)}/*")


def _is_surely_below(cwd: str, folder: str) -> bool:
    worktree, checkout = worktree_layout(cwd), find_checkout(cwd)
    places = {cwd, os.path.realpath(cwd), *([worktree.main] if worktree and worktree.main else [])}
    places |= {checkout.main} if checkout else set()
    return any(_is_inside(place, spelling) for place in places for spelling in (folder, os.path.realpath(folder)))


def _is_below(cwd: str, folder: str) -> bool:
    if _is_surely_below(cwd, folder):
        return True
    worktree, spellings = worktree_layout(cwd), {folder, os.path.realpath(folder)}
    if not _is_gone(cwd):
        return False
    if _is_surely_below(at_this_home(cwd), folder):  # History outlives a machine, and the next may have another home.
        return True
    # A worktree that was kept elsewhere has only its repository's name left.
    if worktree and not worktree.main:
        return _like(worktree.name, folder_name(folder)) or os.path.isdir(f"{folder}/{worktree.name}")  # noqa: PTH112
    # Some agents keep a folder only with a dash for every separator, dot and space.
    return any(_like(f"/{slashed(cwd).strip('/')}/", f"{_loosely(spelling)}*") for spelling in spellings)


def _project_pattern(pattern: str) -> str:
    """People also paste a repository's address."""
    return repository_name(pattern) or pattern.removeprefix("./").rstrip("/").removesuffix(".git")


def _is_gone(cwd: str | None) -> bool:
    return cwd is not None and not os.path.isdir(cwd)  # noqa: PTH112 - never raises.


def _loosely(path: str) -> str:
    return re.sub(r"(?:[^\w*?]|_)+", "/", f"/{path.casefold()}/")


def _like(name: str, pattern: str) -> bool:
    return name.casefold() == pattern.casefold() or fnmatchcase(name.casefold(), pattern.casefold())
