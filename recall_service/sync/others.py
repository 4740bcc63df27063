"""Filling the cache of a remote that this host reads with `--memory`."""

import shutil

from recall_service.errors import FunesError, RemoteError, RemoteMissing
from recall_service.remote.interface import Remote
from recall_service.remote.layout import MANIFEST
from recall_service.remote.transports import open_remote
from recall_service.settings import Settings
from recall_service.sync.binding import Binding
from recall_service.sync.mirror import Mirror, own_mirror
from recall_service.sync.presence import require_present
from recall_service.sync.pull import pull_into


def pull_other(settings: Settings, mirror: Mirror, *, wait: bool = True) -> None:
    settings.create_home()
    with mirror.lock(wait=wait):
        try:
            if MANIFEST not in mirror.listing.files and _pull_upstream(settings, mirror):
                return
            remote = open_remote(settings, mirror.remote)
            pull_into(settings, mirror, remote, Binding(remote=mirror.remote, read_only=True))
            if MANIFEST not in mirror.listing.files:
                raise RemoteMissing(f"{mirror.remote} holds no funes-pipeline memory. Check the name.")
        except FunesError:
            if not any(mirror.memory_dir.glob("*.lance")):  # A mistyped name leaves nothing behind.
                shutil.rmtree(mirror.memory_dir)
            raise


def current_view(settings: Settings, binding: Binding) -> Mirror:
    """What a bound remote itself holds. It is pulled again when this host has seen the remote move."""
    own = own_mirror(settings, binding.remote)
    view, seen = own.view, own.listing.revision.encode()
    if view.records.get("seen") != seen:
        with own.lock():  # So that no erasure by a pull falls between the download and its end.
            try:
                remote = open_remote(settings, binding.remote, binding.endpoint)
                require_present(own, remote.files(remote.head()))
                _fill_view(settings, own, remote)
                view.records.put({"seen": seen})
            except RemoteError:
                if view.last_pull.succeeded_ms is None:
                    raise
    return view


def _fill_view(settings: Settings, own: Mirror, remote: Remote) -> None:
    """An erasure on this host removes the view without waiting, and a download that it cuts across starts anew."""
    while True:
        own.view.records.put({"begun": b""})
        pull_into(settings, own.view, remote, Binding(remote=own.remote, read_only=True))
        if own.view.records.get("begun") is not None:
            return
        own.drop_view()


def _pull_upstream(settings: Settings, mirror: Mirror) -> bool:
    from recall_service.sync.upstream_cache import (
        pull_upstream,  # It imports Lance, which an idle refresh does without.
    )

    return pull_upstream(settings, mirror)
