"""Taking one revision of a remote into a memory. Every step can be repeated, and a damaged file costs only itself."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.progress import Progress
from recall_service.remote import layout
from recall_service.remote.interface import Files, Remote
from recall_service.remote.layout import BLOCKS, CARD, HOSTS, MANIFEST, SIGNATURE, SKILLS, TOMBSTONES, Damaged
from recall_service.remote.segments import decode_blocks, decode_vectors
from recall_service.settings import Settings
from recall_service.store.compaction import compact
from recall_service.store.memory import BATCH_BLOCKS, BATCH_CHARS, Memory
from recall_service.store.precedence import COPY
from recall_service.store.schema import StoredBlock
from recall_service.store.state import ModelIdentity
from recall_service.store.tombstones import Cover
from recall_service.store.twins import adopt_published_ids
from recall_service.store.vectors import pending_chunks, put_vectors, reuse_vectors
from recall_service.store.writer import activate_model, put_blocks, rechunk
from recall_service.sync import keys
from recall_service.sync.binding import Binding, is_first
from recall_service.sync.holds import take_tombstones
from recall_service.sync.mirror import FOLLOWED, Mirror, bound_mirrors, has_moved_model
from recall_service.sync.pull_report import PullReport
from recall_service.sync.remote_tombstones import checked_tombstone, keep_tombstone, kept_tombstones, remote_tombstones
from recall_service.sync.routes import take_up_aliases

DOWNLOADS_AHEAD = 3
Decoded = TypeVar("Decoded")


class Download:
    def __init__(
        self, settings: Settings, mirror: Mirror, remote: Remote, revision: str, files: Files, report: PullReport
    ) -> None:
        self._mirror, self._remote, self._revision, self._files, self._report = mirror, remote, revision, files, report
        self._settings, self._tools = settings, settings.embedding.tools
        self._memory = Memory(mirror.memory_dir)
        self._before, self._is_cache = mirror.listing.files, mirror.memory_dir != settings.memory_dir

    def run(self, binding: Binding, progress: Progress) -> int:
        """Returns how often the model had moved when the memory last agreed with the manifest."""
        self._mirror.clear_staging()
        self._take_documents()
        self._take_tombstones()
        manifest, state, chunks_before = self._mirror.manifest, self._memory.state, self._memory.count()
        leads = self._is_cache or state.model is None or is_first(self._settings, binding.remote)
        ahead = leads and manifest.model != state.model and has_moved_model(self._mirror, binding)
        model = None if ahead else manifest.model
        follows = leads and model != state.model
        if model and follows and {state.chunk_chars, (state.model or model).chunk_chars} != {model.chunk_chars}:
            rechunk(self._memory, model.chunk_chars)
        # The keys of a segment that is gone or was written to say nothing about the remote any more.
        known = self._mirror.keys.names()
        stale = {path for path in known if self._has_changed(path)}
        held = keys.read_keys(self._mirror, BLOCKS) if self._listed(BLOCKS) - (known - stale) else None
        self._mirror.keys.delete(stale)
        if held is not None:
            self._take_blocks(sorted(self._listed(BLOCKS) - (known - stale)), held, progress)
        take_up_aliases(self._settings, self._memory)  # A tombstone can end one, with no new segment.
        if model and manifest.vectors and (leads or model == state.model or self._memory.vectors(model) is not None):
            self._take_vectors(model, manifest.vectors)
            if follows:  # Last, so that the old model answers until the new one can.
                activate_model(self._memory, model, FOLLOWED)
                self._report.model = model.name
        # After a large pull, one merge is cheap beside it and leaves recall as quick as on the host that wrote it.
        compact(self._memory, thorough=self._memory.count() > chunks_before * (2 if self._before else 1.1))
        # Counted from `state`, since a `reembed` that ended meanwhile is a move too.
        return self._mirror.listing.activations if ahead else len(state.history) + bool(self._report.model)

    def _take_documents(self) -> None:
        mirror = self._mirror
        # The last sound manifest stands in for one that is damaged.
        mirror.documents.delete(path for path in self._before.keys() - {MANIFEST} if self._has_changed(path))
        recheck, held = mirror.listing.damaged, mirror.documents.names()
        signatures = {path for path in self._listed(SKILLS) if path.endswith(SIGNATURE)}
        wanted = [
            path
            for path in sorted(self._listed(MANIFEST, CARD, HOSTS) | signatures)
            if self._files[path] != self._before.get(path) or path in recheck or path not in held
        ]

        def checked(path: str, content: bytes) -> bytes:
            if path == MANIFEST:
                layout.decode_manifest(content)
            return content

        for path, content in self._download(wanted, checked):
            mirror.documents.put({path: content})

    def _take_tombstones(self) -> None:
        kept, recheck = kept_tombstones(self._mirror), self._mirror.listing.damaged
        wanted = [path for path in self._listed(TOMBSTONES) if path not in kept or path in recheck]
        for _, content in self._download(sorted(wanted), checked_tombstone):
            keep_tombstone(self._mirror, content)
        bound = [] if self._is_cache else bound_mirrors(self._settings)
        others = [mirror for mirror in bound if mirror.remote != self._mirror.remote]
        self._report.forgotten += take_tombstones(self._mirror, self._memory, others)

    def _take_blocks(self, paths: Sequence[str], held: pa.Table, progress: Progress) -> None:
        """`held` are copies that were pulled before, as most of a merged segment's are."""
        batch: list[StoredBlock] = []
        batch_keys: dict[str, pa.Table] = {}
        forgotten = Cover(remote_tombstones(self._mirror))

        def store() -> None:
            adopt_published_ids(self._memory, batch, held["block_id"])
            written = put_blocks(self._memory, batch)
            self._report.blocks += written.added + written.replaced
            for path, segment_keys in batch_keys.items():
                keys.save_keys(self._mirror, path, segment_keys)
            batch.clear()
            batch_keys.clear()

        for done, (path, blocks) in enumerate(self._download(paths, decode_blocks)):
            progress(done, len(paths))
            found = keys.block_keys(blocks)
            numbered = found.select(COPY).append_column("row", pa.array(range(len(found))))
            numbered = numbered.filter(pc.invert(forgotten.has_rows(found)))
            new = numbered.join(held.select(COPY), list(COPY), join_type="left anti")["row"]
            chars = sum(len(block.text) for block in batch)
            for row in sorted(new.to_pylist()):
                batch.append(msgspec.structs.replace(blocks[row], remote=self._mirror.remote))
                chars += len(blocks[row].text)
                if len(batch) >= 2 * BATCH_BLOCKS or chars >= 2 * BATCH_CHARS:
                    store()
                    chars = 0
            batch_keys[path] = found
        store()
        progress(len(paths), len(paths))

    def _take_vectors(self, model: ModelIdentity, folder: str) -> None:
        memory = self._memory
        pending = pending_chunks(memory, model, tools=self._tools)
        left = reuse_vectors(memory, model, pending)
        self._report.vectors += len(pending) - len(left)
        # A known segment is wanted again when its blocks came after it.
        known = keys.read_keys(self._mirror, folder)
        again = set(keys.segments_of(known.filter(pc.is_in(known["text_hash"], left["text_hash"]))))
        paths = sorted((self._listed(folder) - self._mirror.keys.names()) | again)
        for path, vectors in self._download(
            paths, lambda path, content: decode_vectors(path, content, model.dimension)
        ):
            self._report.vectors += put_vectors(memory, model, vectors, left)
            keys.save_keys(self._mirror, path, keys.vector_keys(vectors))

    def _listed(self, *prefixes: str) -> set[str]:
        return {path for path in self._files if path.startswith(prefixes)}

    def _has_changed(self, path: str) -> bool:
        return path not in self._files or self._before.get(path, self._files[path]) != self._files[path]

    def _download(self, paths: Sequence[str], decode: Callable[[str, bytes], Decoded]) -> Iterator[tuple[str, Decoded]]:
        """The sound files among these, in order. The next few are fetched while one is being stored."""
        with ThreadPoolExecutor(DOWNLOADS_AHEAD) as pool:
            coming: deque[Future[bytes]] = deque()
            for number, path in enumerate(paths):
                for ahead in paths[number + len(coming) : number + DOWNLOADS_AHEAD]:
                    coming.append(pool.submit(self._remote.fetch, ahead, self._revision, layout.size_limit(ahead)))
                content = coming.popleft().result()
                self._report.downloaded_bytes += len(content)
                try:
                    decoded = decode(path, layout.within_limit(path, content))
                except Damaged as reason:
                    self._report.damaged[path] = str(reason)
                    self._mirror.keys.delete([path])
                    continue
                self._report.segments += layout.is_segment(path)
                yield path, decoded
