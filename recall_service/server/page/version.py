"""What an open page polls, to learn when to draw itself again."""

from contextlib import suppress

import msgspec
import numpy as np
import pyarrow.compute as pc

from recall_service.browse.catalog import read_catalog, resolve_session
from recall_service.browse.replies import SessionId
from recall_service.errors import BadInput, NotFound
from recall_service.settings import Settings
from recall_service.store.known_secrets import known_secrets
from recall_service.store.lineage import Lineage
from recall_service.store.memory import Memory
from recall_service.store.schema import NOTE
from recall_service.store.secret_records import mask_records


class VersionRequest(msgspec.Struct, frozen=True, kw_only=True):
    session_id: SessionId | None = None


class Version(msgspec.Struct, frozen=True):
    memory: str
    """It changes whenever text is stored, erased or masked."""
    session: str | None
    """It changes only with what that session's screen shows, so work elsewhere leaves its reader alone."""


def read_version(settings: Settings, memory: Memory, request: VersionRequest) -> Version:
    chunks, own = memory.reading(memory.chunks), settings.memory_dir
    masking, session = f"{mask_records(own).version}.{len(known_secrets(own).secrets)}", None
    with suppress(NotFound, BadInput):
        session = request.session_id and f"{_digest(memory, resolve_session(memory, request.session_id))}.{masking}"
    return Version(f"{0 if chunks is None else chunks.version}.{masking}", session)


def _digest(memory: Memory, session_id: str) -> int:
    """Its handoff also tells of its subagents' work, and quotes a checkpoint."""
    catalog = read_catalog(memory)
    notes = catalog.activity.filter(pc.field("agent") == NOTE)["session_id"].to_pylist()
    shown = {*Lineage(catalog.sessions).with_descendants([session_id]), *notes}
    return int(np.bitwise_xor.reduce(memory.having("session_id", shown, ["chunk_id"])["chunk_id"].to_numpy()))
