"""Failures that a person can act on. A message says what to do next and never holds transcript text."""


class FunesError(Exception):
    """The base of every expected failure. Only the CLI and the servers turn one into output."""


class BadInput(FunesError):
    """An argument, a setting or a request cannot be used as given."""


class NotFound(FunesError):
    """A session, note or memory that was asked for does not exist."""


class MissingExtra(FunesError):
    """A command needs packages that the base install leaves out."""

    def __init__(self, extra: str, purpose: str) -> None:
        super().__init__(f'{purpose} needs the [{extra}] extra. In a clone of funes-pipeline: pip install ".[{extra}]"')


class MemoryUnusable(FunesError):
    """The memory on disk is damaged, or newer than this release."""


class ModelUnavailable(FunesError):
    """A model cannot be downloaded or run on this host."""


class ScanFailed(FunesError):
    """A secret scanner did not run to its end, so nothing may be taken as clean."""


class RemoteError(FunesError):
    """The remote could not be read or written."""


class Offline(RemoteError):
    """The remote did not answer."""


class TokenRefused(RemoteError):
    """The remote turned the credentials down."""


class RemoteMissing(RemoteError):
    """The remote does not exist."""
