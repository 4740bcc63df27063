"""The small files that describe a remote: its manifest, its card and this host's status."""

from collections.abc import Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from funes_assets.publish.card import is_owners_card, write_card
from funes_assets.publish.session import PushSession
from recall_service.remote.layout import BLOCKS, CARD, FORMAT_VERSION, MANIFEST, Manifest, host_path, manifest_for
from recall_service.store.precedence import winning
from recall_service.sync.binding import is_first
from recall_service.sync.hosts import HostStatus, host_files
from recall_service.sync.keys import BLOCK_KEYS, read_keys
from recall_service.sync.mirror import has_moved_model
from recall_service.sync.outgoing import count_by_agent, is_withheld
from recall_service.sync.sharing import host_status
from recall_service.times import DAY_MS

HEARTBEAT_MS = DAY_MS // 2
MAX_AMP_CURSORS = 100_000


def due_manifest(push: PushSession, *, may_move: bool) -> Manifest:
    """The remote's in this release's format, unless it has no model yet or the owner has changed this host's.

    Such a change moves the first remote, and any other only if it was named.
    """
    manifest, model = push.mirror.manifest, push.memory.state.model
    is_named = model is not None and push.mirror.is_to_move_to(model)
    leads = is_first(push.settings, push.binding.remote) and has_moved_model(push.mirror, push.binding)
    moves = manifest.model is None or leads or is_named
    if may_move and moves and model != manifest.model:
        return manifest_for(model)
    return msgspec.structs.replace(manifest, format=FORMAT_VERSION)


def finish_move(push: PushSession) -> None:
    """Or this host would undo a later move by another."""
    if push.mirror.manifest.model == push.memory.state.model:
        push.mirror.ask_for_move(None)


def manifest_file(push: PushSession, manifest: Manifest) -> dict[str, bytes]:
    listing = push.mirror.listing
    sound = MANIFEST in listing.files and MANIFEST not in listing.damaged
    return {} if sound and manifest == push.mirror.manifest else {MANIFEST: msgspec.json.encode(manifest)}


def card_file(push: PushSession, manifest: Manifest, adding: pa.Table | None = None) -> dict[str, bytes]:
    card = push.mirror.documents.get(CARD)
    if is_owners_card(card) or CARD in push.mirror.listing.damaged:
        return {}
    tables = [read_keys(push.mirror, BLOCKS), *([] if adding is None else [adding])]
    blocks = pa.concat_tables(table.select(BLOCK_KEYS.names).cast(BLOCK_KEYS) for table in tables)
    due = write_card(manifest, blocks.filter(winning(blocks)))
    return {} if due == card else {CARD: due}


def status_file(push: PushSession, sending: pa.Table, staying: pa.Table, amp_marks: Sequence[str]) -> dict[str, bytes]:
    """This host as it will stand once the push is done, if that is news."""
    held = is_withheld(staying, push.withheld().values())
    waiting, withheld = staying.filter(pc.invert(held)), staying.filter(held)
    status = host_status(push.settings, push.memory, push.mirror, waiting, withheld, sending)
    sent = count_by_agent(sending)
    agents = {
        agent: msgspec.structs.replace(figures, published_ms=status.written_ms) if sent[agent] else figures
        for agent, figures in status.agents.items()
    }
    # A fresh machine under the same name knows only the cursors of its own night.
    cursors = tuple(dict.fromkeys([*status.amp_marks, *amp_marks]))[-MAX_AMP_CURSORS:]
    status = msgspec.structs.replace(status, agents=agents, amp_marks=cursors)
    path = host_path(push.settings.host)
    before = host_files(push.mirror).get(path)
    recent = before and abs(status.written_ms - before.written_ms) < HEARTBEAT_MS
    # The Hub has a quota of commits, so mere counts wait for the next blocks or the heartbeat.
    if before and recent and not len(sending) and (cursors, _withheld(status)) == (before.amp_marks, _withheld(before)):
        return {}
    return {path: msgspec.json.encode(status)}


def _withheld(status: HostStatus) -> int:
    return sum(agent.withheld for agent in status.agents.values())
