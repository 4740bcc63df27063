"""Letting go of a remote. What was pulled goes, but never its last copy."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.errors import RemoteError
from recall_service.remote.layout import BLOCKS
from recall_service.settings import Settings
from recall_service.store.compaction import finish_erasing
from recall_service.store.erasing import delete_by_id
from recall_service.store.ledger import read_outcomes
from recall_service.store.memory import Memory
from recall_service.sync.binding import Binding, read_bindings, require_binding, write_bindings
from recall_service.sync.each import TASKS, sum_up_outcomes
from recall_service.sync.keys import read_keys, segments_of
from recall_service.sync.mirror import Mirror, own_mirror
from recall_service.sync.outgoing import pulled_from
from recall_service.sync.pull import pull


@dataclass(frozen=True)
class Parting:
    remote: str
    drops: int
    """Pulled blocks that the remote was just seen to hold."""
    keeps: int
    """Pulled blocks that may exist nowhere else."""
    error: str | None
    """Why the remote could not be checked."""


def plan_unbinding(settings: Settings, remote: str | None = None) -> Parting:
    return _check(settings, require_binding(settings, remote).remote)[0]


def unbind(settings: Settings, remote: str | None = None) -> Parting:
    """The remote is left as it is."""
    mirror, memory = own_mirror(settings, require_binding(settings, remote).remote), Memory(settings.memory_dir)
    with mirror.lock():
        parting, spare = _check(settings, mirror.remote)
        bindings = read_bindings(settings)
        others = bindings_without(bindings, mirror.remote)
        mirror.clear()  # First: if this is cut short, the next pull must not take the blocks for stored.
        for other in others:
            _pull_shared_again(own_mirror(settings, other.remote), spare)
        delete_by_id(memory, spare.to_pylist())
        if others and bindings[0].remote == mirror.remote:  # The memory now follows this one, and has not left it.
            others[0] = msgspec.structs.replace(others[0], activations=len(memory.state.history))
        write_bindings(settings, others)
        for task in {*TASKS} & read_outcomes(settings).keys():
            sum_up_outcomes(settings, task)
    finish_erasing(memory)
    return parting


def bindings_without(bindings: Sequence[Binding], remote: str) -> list[Binding]:
    """What the remote claimed must not fall to another by itself."""
    given_up = [pattern for binding in bindings if binding.remote == remote for pattern in binding.projects]
    return [warned_of(binding, given_up) for binding in bindings if binding.remote != remote]


def warned_of(binding: Binding, given_up: Sequence[str]) -> Binding:
    patterns = [pattern for pattern in (*binding.formerly_elsewhere, *given_up) if pattern not in binding.projects]
    return msgspec.structs.replace(binding, formerly_elsewhere=tuple(dict.fromkeys(patterns)))


def _pull_shared_again(mirror: Mirror, dropped: pa.ChunkedArray) -> None:
    """A block that two remotes have is stored once, under either's name."""
    there = read_keys(mirror, BLOCKS)
    mirror.pull_again()
    mirror.keys.delete(segments_of(there.filter(pc.is_in(there["block_id"], dropped))))


def _check(settings: Settings, remote: str) -> tuple[Parting, pa.ChunkedArray]:
    mirror = own_mirror(settings, remote)
    try:
        pull(settings, remote=remote)
        error, there = None, read_keys(mirror, BLOCKS)["block_id"]
    except RemoteError as failure:
        error, there = str(failure), pa.array([], pa.string())
    pulled = Memory(mirror.memory_dir).heads(["block_id", "origin", "remote"]).filter(pulled_from(mirror.remote))
    spare = pulled["block_id"].filter(pc.is_in(pulled["block_id"], there))
    return Parting(mirror.remote, len(spare), len(pulled) - len(spare), error), spare
