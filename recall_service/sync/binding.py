"""Which remotes this home is bound to. Hooks and queries read it, so it imports next to nothing."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from recall_service.errors import BadInput
from recall_service.files import write_atomically
from recall_service.remote.address import canonical
from recall_service.settings import Settings


class Binding(msgspec.Struct, frozen=True, kw_only=True):
    remote: str
    endpoint: str | None = None
    """The server that it was bound at, for processes that lack the variable which named it."""
    read_only: bool = False
    public: bool = False
    """The owner allowed publishing to a remote that anyone can read."""
    projects: tuple[str, ...] = ()
    """The patterns that route to it. With none, it takes what no other remote claims."""
    review: bool = False
    """Only what the owner approves goes to it."""
    formerly_elsewhere: tuple[str, ...] = ()
    """Patterns that another remote has given up. What they cover does not fall to this one until the owner says so."""
    activations: int = 0
    """How often the model had moved before binding. Only a later move may move the remote's."""
    history_until_ms: int | None = None
    """Blocks from before this time leave only after a yes. None if the yes was for all of them."""
    agreed_projects: tuple[str, ...] = ()
    """Those that were on a list which got a yes."""
    unasked_agents: tuple[str, ...] = ()
    """If any are named, only their history waits: the yes was given before they could be read."""


def binding_file(settings: Settings) -> Path:
    return settings.home / "binding.json"


def read_bindings(settings: Settings) -> list[Binding]:
    """In the order that they were made. The first one's model is the memory's."""
    try:
        found = msgspec.json.decode(binding_file(settings).read_bytes(), type=Binding | list[Binding])
    except FileNotFoundError:
        return []
    except msgspec.DecodeError:
        raise BadInput(f"{binding_file(settings)} is damaged. Delete that file and run `funes bind` again.") from None
    return found if isinstance(found, list) else [found]


def write_bindings(settings: Settings, bindings: Sequence[Binding]) -> None:
    """The first release would ignore patterns and review, and send everything. It refuses a list."""
    if not bindings:
        binding_file(settings).unlink(missing_ok=True)
        return
    plain = not has_routes(bindings) and not bindings[0].review
    write_atomically(binding_file(settings), msgspec.json.encode(bindings[0] if plain else bindings))


def change_binding(settings: Settings, remote: str, **fields: object) -> None:
    """The caller holds the mirrors' lock."""
    bindings = read_bindings(settings)
    write_bindings(
        settings, [msgspec.structs.replace(one, **fields) if one.remote == remote else one for one in bindings]
    )


def has_routes(bindings: Sequence[Binding]) -> bool:
    return any(binding.projects or binding.formerly_elsewhere for binding in bindings)


def find_binding(settings: Settings, name: str) -> Binding | None:
    """A remote may be named in any of its spellings."""
    by_remote = {binding.remote: binding for binding in read_bindings(settings)}
    return by_remote.get(name) or by_remote.get(canonical(name))


def is_first(settings: Settings, remote: str) -> bool:
    return [binding.remote for binding in read_bindings(settings)[:1]] == [remote]


def writable_bindings(settings: Settings) -> list[Binding]:
    return [binding for binding in read_bindings(settings) if not binding.read_only]


def only_reads(settings: Settings) -> bool:
    """Whether this host is bound, and may write to none of its remotes."""
    bindings = read_bindings(settings)
    return bool(bindings) and all(binding.read_only for binding in bindings)


def named_bindings(settings: Settings, name: str | None = None, *, writing: bool = False) -> list[Binding]:
    """The one that is named, or else all. Having none is an error."""
    if not (bindings := read_bindings(settings)):
        raise BadInput("This host is not bound to a remote. Run `funes bind REMOTE` first.")
    if name is not None:
        if (named := find_binding(settings, name)) is None:
            raise BadInput(f"This host is not bound to {canonical(name)}. It is bound to {_listed(bindings)}.")
        bindings = [named]
    if not (usable := [binding for binding in bindings if not (writing and binding.read_only)]):
        raise BadInput(f"This host is bound read-only. To write to the remote, run `funes bind {bindings[0].remote}`.")
    return usable


def require_binding(settings: Settings, name: str | None = None, *, writing: bool = False) -> Binding:
    """The one that is named, or else the only one."""
    if len(bindings := named_bindings(settings, name, writing=writing)) > 1:
        raise BadInput(f"This host has several remotes. Name one of {_listed(bindings)}.")
    return bindings[0]


def _listed(bindings: Sequence[Binding]) -> str:
    return ", ".join(binding.remote for binding in bindings)
