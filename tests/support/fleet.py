"""Machines that share a remote, driven through the library, and looking into a remote from outside."""

import io
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from funes_assets.publish.push import publish
from recall_service.store.memory import Memory
from recall_service.store.state import ModelIdentity
from recall_service.store.vectors import pending_chunks, put_vectors
from recall_service.store.writer import activate_model, put_blocks
from recall_service.sync.bind import bind
from recall_service.sync.binding import writable_bindings
from recall_service.sync.pull import pull
from tests.support.blocks import session

MODEL = ModelIdentity(name="made/up", revision="1", dimension=8, pooling="mean")
WIDER = ModelIdentity(name="made/wider", revision="1", dimension=12, pooling="mean")


def vector_of(text_hash, model):
    vector = np.random.default_rng(text_hash).normal(size=model.dimension)
    return (vector / np.linalg.norm(vector)).astype(np.float16)


class Peer:
    def __init__(self, host):
        self.host = host

    @property
    def settings(self):
        return self.host.settings

    @property
    def memory(self):
        return Memory(self.settings.memory_dir)

    def bind(self, remote, **options):
        bind(self.settings, remote.name, **options)
        return self

    def write(self, *texts, session_id="s1", **fields):
        self.settings.create_home()
        put_blocks(self.memory, session(*texts, session_id=session_id, host=self.settings.host, **fields))
        return self

    def embed(self, model=None):
        """Made-up vectors for the model in force. Naming a model moves the memory to it."""
        reason = "reembed" if self.memory.state.model else "first"
        model = model or self.memory.state.model or MODEL
        pending = pending_chunks(self.memory, model, tools=False)
        hashes = sorted(set(pending["text_hash"].to_pylist()))
        columns = {
            "text_hash": pa.array(hashes, pa.int64()),
            "window": pa.array([0] * len(hashes), pa.int16()),
            "vector": pa.array([vector_of(one, model) for one in hashes], pa.list_(pa.float16(), model.dimension)),
        }
        put_vectors(self.memory, model, pa.table(columns), pending)
        activate_model(self.memory, model, reason)
        return self

    def push(self, to=None, **options):
        return publish(self.settings, remote=to and to.name, **options)

    def push_all(self):
        for binding in writable_bindings(self.settings):
            publish(self.settings, remote=binding.remote)
        return self

    def pull(self, source=None):
        return pull(self.settings, remote=source and source.name)

    def texts(self):
        return sorted(block.text for block in self.memory.blocks())

    def pending(self):
        return len(pending_chunks(self.memory, self.memory.state.model, tools=False))

    def holds(self, word):
        """Whether it is in any file of the home, raw or decoded. Lance compresses, so old versions are read too."""
        import lance

        home = self.settings.home
        files = [(file.name, file.read_bytes()) for file in home.rglob("*") if file.is_file()]
        tables = [lance.dataset(path) for path in home.rglob("chunks.lance")]
        rows = [table.checkout_version(old["version"]).to_table() for table in tables for old in table.versions()]
        return word in spelt_out(files) or any(word in str(table.to_pylist()) for table in rows)


@dataclass
class View:
    """A remote's name, and its current files as path -> content."""

    name: str
    files: object

    def segments(self, folder="blocks/"):
        return sorted(path for path in self.files() if path.startswith(folder))

    def rows(self, folder="blocks/"):
        files = [content for path, content in self.files().items() if path.startswith(folder)]
        return [row for content in files for row in pq.read_table(io.BytesIO(content)).to_pylist()]

    def texts(self):
        return sorted(row["text"] for row in self.rows())

    def manifest(self):
        return json.loads(self.files()["funes.json"])

    def holds(self, word):
        return word in spelt_out(self.files().items())


def folder_view(root):
    def files():
        return {file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()}

    return View(str(root), files)


def spelt_out(files):
    """Every path and byte as text, and the rows of what is Parquet or Arrow."""
    parts = []
    for path, content in files:
        parts += [path, content.decode(errors="replace")]
        if path.endswith(".parquet"):
            parts.append(str(pq.read_table(io.BytesIO(content)).to_pylist()))
        if path == "state.db":
            with closing(sqlite3.connect(":memory:")) as database:
                database.deserialize(content)
                for (keys,) in database.execute("SELECT body FROM records WHERE scope GLOB '*/keys'"):
                    parts.append(str(pa.ipc.open_stream(keys).read_all().to_pylist()))
    return "\n".join(parts)
