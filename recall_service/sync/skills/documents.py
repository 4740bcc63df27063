"""Reading the skills on a bound remote, as of the last pull."""

from recall_service.errors import NotFound, RemoteError
from recall_service.remote.layout import Damaged, size_limit, within_limit
from recall_service.remote.transports import open_remote
from recall_service.settings import Settings
from recall_service.sync.binding import require_binding
from recall_service.sync.mirror import own_mirror


def read_document(settings: Settings, path: str, remote: str | None) -> bytes:
    """It is fetched the first time that it is read, and cached from then on."""
    binding = require_binding(settings, remote)
    mirror = own_mirror(settings, binding.remote)
    if (content := mirror.documents.get(path)) is not None:
        return content
    listing = mirror.listing
    if path not in listing.files:
        raise NotFound(f"The remote had no {path} at the last pull. Run `funes pull` and look again.")
    try:
        content = within_limit(
            path,
            open_remote(settings, binding.remote, binding.endpoint).fetch(path, listing.revision, size_limit(path)),
        )
    except Damaged as reason:
        raise RemoteError(f"The remote's {path} cannot be used: {reason}. Publish it again.") from None
    mirror.documents.put({path: content})
    return content
