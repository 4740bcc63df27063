"""A Hugging Face dataset as a remote."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, RepoFile, get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import disable_progress_bars

from recall_service.remote.address import DATASETS
from recall_service.remote.hub_client import call_hub, hub_api
from recall_service.remote.interface import Files, Head, our_files
from recall_service.remote.layout import is_segment
from recall_service.settings import Settings


class HubDataset:
    atomic = True

    def __init__(self, settings: Settings, remote: str) -> None:
        self._repo = remote.removeprefix(DATASETS)
        self._api = hub_api(settings)
        self._call = partial(call_hub, settings, remote)

    def create(self) -> None:
        self._call(lambda: self._api.create_repo(self._repo, repo_type="dataset", private=True, exist_ok=True))

    def head(self) -> Head:
        info = self._call(lambda: self._api.dataset_info(self._repo, expand=["sha", "private"]))
        return Head(str(info.sha), public=info.private is not True)

    def files(self, head: Head) -> Files:
        def listed() -> Files:
            tree = self._api.list_repo_tree(self._repo, recursive=True, revision=head.revision, repo_type="dataset")
            return our_files((entry.path, str(entry.blob_id)) for entry in tree if isinstance(entry, RepoFile))

        return self._call(listed)

    def fetch(self, path: str, revision: str, limit: int) -> bytes:
        # `hf_hub_download` would take two requests, accept any size, and leave a copy that `forget` cannot see.
        url = hf_hub_url(self._repo, path, repo_type="dataset", revision=revision, endpoint=self._api.endpoint)

        def download() -> bytes:
            content = bytearray()
            with get_session().stream("GET", url, headers=build_hf_headers()) as response:
                hf_raise_for_status(response)
                for piece in response.iter_bytes():
                    content += piece
                    if len(content) > limit:
                        break
            return bytes(content)

        return self._call(download)

    def commit(self, add: Mapping[str, Path], delete: Sequence[str], parent: str | None, message: str) -> None:
        # A commit whose answer was lost may have landed. Sent again, it changes nothing or conflicts.
        def send() -> None:
            additions = [CommitOperationAdd(path, file) for path, file in add.items()]
            deletions = [CommitOperationDelete(path, is_folder=False) for path in delete]
            self._api.create_commit(
                self._repo, [*additions, *deletions], commit_message=message, repo_type="dataset", parent_commit=parent
            )

        with disable_progress_bars():
            self._call(send)

    def purge_history(self) -> None:
        # Listed before the tree is, so that a segment which another host adds meanwhile is never taken for an orphan.
        stored = self._call(lambda: list(self._api.list_lfs_files(self._repo, repo_type="dataset")))
        self._call(lambda: self._api.super_squash_history(self._repo, repo_type="dataset"))
        current = self.files(self.head())
        orphans = [file for file in stored if is_segment(file.filename) and file.filename not in current]
        self._call(lambda: self._api.permanently_delete_lfs_files(self._repo, orphans, repo_type="dataset"))
