"""Joining two projects under one name, here and on every host that shares this memory."""

import secrets
from dataclasses import dataclass

from funes_assets.redaction.redactor import load_redactor
from recall_service.browse.project_names import resolve_project
from recall_service.errors import BadInput, NotFound
from recall_service.settings import Settings
from recall_service.store.memory import Memory
from recall_service.store.schema import ALIAS, StoredBlock, block_id
from recall_service.store.writer import put_blocks
from recall_service.sync.routes import take_up_aliases
from recall_service.times import now_ms

MAX_NAME_CHARS = 200


@dataclass(frozen=True)
class Joined:
    old: str
    new: str
    blocks: int


def name_both(settings: Settings, old: str, new: str) -> tuple[str, str]:
    """The whole names. The new one need not exist yet."""
    memory, new = Memory(settings.memory_dir), new.strip()
    old = resolve_project(memory, old)
    try:
        known = resolve_project(memory, new)
    except NotFound:
        if not (0 < len(new) <= MAX_NAME_CHARS and new.isprintable()) or load_redactor(settings).redact([new]) != [new]:
            raise BadInput(
                f"A project's name is one line of up to {MAX_NAME_CHARS} characters, and no secret."
            ) from None
        return old, new
    if known == old:
        raise BadInput(f"Both names stand for {old} already.")
    return old, known


def join_projects(settings: Settings, old: str, new: str) -> Joined:
    # Random, or an alias that was once forgotten could never be made again.
    memory, name = Memory(settings.memory_dir), f"{ALIAS}-{secrets.token_hex(8)}"
    alias = StoredBlock(
        block_id=block_id(ALIAS, name, 0),
        agent=ALIAS,
        session_id=name,
        turn_id=name,
        seq=0,
        place=0,
        ts_ms=now_ms(),
        role=ALIAS,
        block_type=ALIAS,
        text=old,
        project=new,
        host=settings.host,
        author=settings.author,
    )
    put_blocks(memory, [alias])
    return Joined(old, new, take_up_aliases(settings, memory))
