"""A Hugging Face bucket, or a prefix of one, as a remote."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from huggingface_hub import HfFileSystem
from huggingface_hub.utils.tqdm import disable_progress_bars

from recall_service.remote.address import BUCKETS
from recall_service.remote.filesystem import Location, Result
from recall_service.remote.hub_client import call_hub, hub_api
from recall_service.remote.interface import Head
from recall_service.settings import Settings


class HubBucket(Location):
    def __init__(self, settings: Settings, remote: str) -> None:
        self._api = hub_api(settings)
        self._bucket = "/".join(remote.removeprefix(BUCKETS).split("/")[:2])
        super().__init__(settings, remote, HfFileSystem(endpoint=self._api.endpoint, skip_instance_cache=True))

    def create(self) -> None:
        self._call(lambda: self._api.create_bucket(self._bucket, private=True, exist_ok=True))

    def head(self) -> Head:
        info = self._call(lambda: self._api.bucket_info(self._bucket))
        return replace(super().head(), public=info.private is not True)

    def _top(self) -> list[dict[str, Any]]:
        try:
            return super()._top()
        except FileNotFoundError:  # A prefix exists only once it holds something.
            return []

    def _call(self, request: Callable[[], Result]) -> Result:
        with disable_progress_bars():
            return call_hub(self._settings, self._remote, request)
