"""A prefix of an S3 bucket as a remote. Credentials and the endpoint come from the usual AWS variables and files."""

import os
from collections.abc import Callable
from typing import Any

import s3fs  # type: ignore[import-untyped]
from botocore import exceptions  # type: ignore[import-untyped]

from recall_service.errors import Offline, RemoteError, RemoteMissing, TokenRefused
from recall_service.remote.filesystem import Location, Result
from recall_service.settings import Settings

# With no credentials at hand, botocore would ask the cloud's metadata address for some.
os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")


class S3Prefix(Location):
    def __init__(self, settings: Settings, remote: str) -> None:
        timeout_s = settings.hub.timeout_s
        config = {"connect_timeout": timeout_s, "read_timeout": timeout_s, "retries": {"max_attempts": 2}}
        super().__init__(settings, remote, s3fs.S3FileSystem(config_kwargs=config, skip_instance_cache=True))
        self._bucket = self._root.partition("/")[0]

    def create(self) -> None:
        try:
            self.head()
        except RemoteMissing:
            self._call(lambda: self._fs.mkdir(self._bucket))

    def _top(self) -> list[dict[str, Any]]:
        try:
            return super()._top()
        except FileNotFoundError:  # A prefix exists only once it holds something.
            self._fs.call_s3("head_bucket", Bucket=self._bucket)
            return []

    def _call(self, request: Callable[[], Result]) -> Result:
        try:
            return request()
        except (exceptions.ConnectionError, exceptions.HTTPClientError, TimeoutError):
            raise Offline(f"Cannot reach {self._remote}: this host seems to be offline. Try again later.") from None
        except (exceptions.NoCredentialsError, PermissionError):
            raise TokenRefused(
                f"S3 refused the credentials for {self._remote}. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret."
            ) from None
        except FileNotFoundError:
            raise RemoteMissing(f"The bucket of {self._remote} does not exist. Check the name.") from None
        except (exceptions.BotoCoreError, OSError, ValueError) as error:
            raise RemoteError(f"Cannot use {self._remote}: {str(error)[:200]}. Mend that and try again.") from None
