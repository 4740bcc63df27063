"""Filing stored blocks under a better name for their project."""

from collections.abc import Callable

from msgspec.structs import replace

from recall_service.store.aliases import Alias, Aliases, read_aliases, write_aliases
from recall_service.store.filters import TURNS, all_of, one_of
from recall_service.store.memory import Memory
from recall_service.store.projects import ProjectFinder
from recall_service.store.schema import ALIAS, PULLED, StoredBlock
from recall_service.store.writer import rewrite_blocks

# The range lets the index on sessions' ids find them.
ALIAS_BLOCKS = f"session_id >= '{ALIAS}-' AND session_id < '{ALIAS}.' AND block_type = '{ALIAS}'"


def apply_aliases(memory: Memory, *, trusted: Callable[[StoredBlock], bool]) -> int:
    """Take up the aliases that are stored, and count the blocks that move. `trusted` is asked of the pulled ones."""
    stored = sorted(memory.blocks(ALIAS_BLOCKS), key=lambda block: (block.ts_ms, block.block_id))
    aliases = Aliases(
        {one.text: Alias(one.project, one.origin != PULLED or trusted(one), one.remote) for one in stored}
    )
    if aliases.by_old_name == (before := read_aliases(memory.folder)).by_old_name:
        return 0
    erased = before.by_old_name.keys() - aliases.by_old_name.keys()
    for old, new in (before.lapsed | {old: old for old in erased}).items():
        if memory.count(one_of("project", [filed_under := before.resolve(new, pulled=True)])):
            aliases.lapsed[old] = filed_under

    def move() -> int:
        where = all_of(one_of("project", aliases.by_old_name), f"block_type != '{ALIAS}'")
        return rewrite_blocks(memory, where, aliases.filed)

    moved = move()  # Before they are written down, so that the next call finishes one that was killed.
    with memory.lock():
        write_aliases(memory.folder, aliases)
        return moved + move()


def refile_sessions(memory: Memory) -> int:
    """Name the repository of this host's sessions whose folder was unknown when they were read, and is known now."""
    finder, aliases = ProjectFinder(memory.folder), read_aliases(memory.folder)
    unknown = f"repository IS NULL AND cwd IS NOT NULL AND origin != '{PULLED}' AND NOT contains(project, '/')"
    heads = memory.heads(["session_id", "seq", "cwd", "project"], all_of(unknown, TURNS)).sort_by("seq")
    firsts = heads.group_by("session_id", use_threads=False).aggregate([("cwd", "first"), ("project", "first")])
    starts = {
        row["session_id"]: row["cwd_first"]
        for row in firsts.to_pylist()
        if "/" in finder.find(row["cwd_first"]).name and _is_named_by_folder(row["project_first"], row["cwd_first"])
    }

    def refiled(block: StoredBlock) -> StoredBlock:
        start = starts[block.session_id]
        project, repository = aliases.resolve(finder.find(start).name), finder.find(block.cwd, None, start).repository
        return replace(block, project=project, repository=repository, edition=block.edition + 1)

    return rewrite_blocks(memory, all_of(one_of("session_id", starts), unknown), refiled) if starts else 0


def _is_named_by_folder(project: str, cwd: str) -> bool:
    """Not so a note or an import that was given its project."""
    return project == ProjectFinder().find(cwd).name
