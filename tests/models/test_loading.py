"""Finding, converting and loading models."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

from funes_assets.embedding.fill import embed_pending
from funes_assets.health.doctor import run_doctor
from recall_service.errors import ModelUnavailable
from recall_service.models import converted
from recall_service.models.embedder import load_embedder
from recall_service.models.reranker import load_reranker
from recall_service.models.resolve import hub_identity, resolve_identity
from recall_service.search.recall import Recaller
from recall_service.search.request import RecallRequest
from recall_service.store.writer import put_blocks
from tests.support.blocks import session
from tests.support.host import FUNES


def embedder_of(settings):
    return load_embedder(settings, resolve_identity(settings))


def python(script, **variables):
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


def test_the_default_models_put_the_answer_first(settings):
    question = "why do pages load slowly"
    passages = ["Rename the logo file.", "Pages take seconds to load because the database lacks an index.", ""]
    embedder = embedder_of(settings)

    assert np.argmax(embedder.embed_passages(passages) @ embedder.embed_query(question)) == 1
    assert np.argmax(load_reranker(settings).score(question, passages, 128)) == 1


def test_any_text_gives_a_unit_vector_and_a_score(settings):
    texts = ["", " ", "\0", "\ud800", "[SEP] [CLS]", "日本語", "word " * 100_000, "x" * 100_000]

    vectors = embedder_of(settings).embed_passages(texts)

    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert all(np.isfinite(load_reranker(settings).score(text, texts[-4:], 32)).all() for text in texts)
    assert embedder_of(settings).embed_passages([]).shape == (0, 384)
    assert np.isfinite(load_reranker(settings).score(texts[-2], texts[-2:-1], 10_000)).all()


def test_a_warm_start_needs_no_network_and_no_heavy_import(settings, closed_port):
    embedder_of(settings), load_reranker(settings)
    script = """
import sys
from recall_service.models.embedder import load_embedder
from recall_service.models.reranker import load_reranker
from recall_service.models.resolve import resolve_identity
from recall_service.settings import load_settings
settings = load_settings()
load_reranker(settings)
vector = load_embedder(settings, resolve_identity(settings)).embed_query("hello")
print(len(vector), *{"onnx", "huggingface_hub", "safetensors", "torch", "filelock"} & set(sys.modules))
"""

    assert python(script, HF_ENDPOINT=closed_port) == "384\n"


def test_the_reranker_is_fetched_only_when_it_is_asked_for(settings, configured, tiny_model, memory, monkeypatch):
    asked = []

    def refuse(name, **options):
        asked.append(name)
        raise OSError("offline")

    monkeypatch.setattr("huggingface_hub.model_info", refuse)
    settings = configured(embedding_model=tiny_model(), recall_reranker="acme/reranker", cache_dir=settings.cache_dir)
    put_blocks(memory, session("Why is the report late?", "The export runs twice."))

    embed_pending(settings)
    run_doctor(settings, FUNES)
    assert Recaller(settings).recall(RecallRequest(query="late report")).hits
    assert asked == []

    Recaller(settings).recall(RecallRequest(query="late report", rerank=True))
    assert asked == ["acme/reranker"]


def test_with_no_hub_the_error_names_the_model_and_the_reason(tmp_path, closed_port):
    script = """
from recall_service.errors import ModelUnavailable
from recall_service.models.resolve import resolve_identity
from recall_service.settings import load_settings
try:
    resolve_identity(load_settings())
except ModelUnavailable as error:
    print(error)
"""
    empty = {"FUNES_CACHE_DIR": str(tmp_path / "cache"), "HF_HUB_CACHE": str(tmp_path / "hub")}

    said = python(script, HF_ENDPOINT=closed_port, NO_PROXY="127.0.0.1", **empty)

    assert "Cannot download sentence-transformers/all-MiniLM-L6-v2" in said
    assert "refused" in said


def test_a_cache_folder_that_cannot_be_written_means_words_only_and_not_a_crash(configured, tiny_model, tmp_path):
    (tmp_path / "file").touch()

    with pytest.raises(ModelUnavailable, match="Cannot keep models in"):
        embedder_of(configured(embedding_model=tiny_model(), cache_dir=tmp_path / "file"))


@pytest.mark.parametrize("name", ["weights.bin", "graph.onnx", "tokenizer.json", "contents.json"])
@pytest.mark.parametrize("damage", ["deleted", "zeroed"])
def test_a_damaged_cache_is_rebuilt(configured, tiny_model, name, damage):
    settings = configured(embedding_model=tiny_model())
    before = embedder_of(settings).embed_query("hello")
    converted._loaded.clear()
    [path] = settings.cache_dir.glob(f"models/*/{name}")
    size = path.stat().st_size
    path.unlink()
    if damage == "zeroed":
        path.write_bytes(bytes(size))

    assert np.array_equal(embedder_of(settings).embed_query("hello"), before)
    assert any(path.read_bytes())


def test_prompts_and_pooling_come_from_the_model_unless_the_settings_say_otherwise(configured, tiny_model):
    folder = tiny_model(pooling="cls", prompts={"query": "q: ", "document": "d: "})
    own = configured(embedding_model=folder)
    overridden = configured(embedding_model=folder, embedding_pooling="mean", embedding_query_prompt="d: ")

    assert (resolve_identity(own).pooling, resolve_identity(overridden).pooling) == ("cls", "mean")
    assert not np.allclose(embedder_of(own).embed_query("text"), embedder_of(own).embed_passages(["text"])[0])
    assert np.allclose(embedder_of(overridden).embed_query("text"), embedder_of(overridden).embed_passages(["text"])[0])


def test_a_folder_is_known_by_its_content_and_not_by_its_place(configured, tiny_model, tmp_path):
    folder = Path(tiny_model())
    identity = resolve_identity(configured(embedding_model=folder))
    moved = configured(embedding_model=folder.rename(tmp_path / "moved"))

    assert load_embedder(moved, identity).embed_query("hello").shape == (32,)
    assert resolve_identity(moved) == identity != resolve_identity(configured(embedding_model=tiny_model(1)))
    assert str(tmp_path) not in repr(identity)


def test_a_name_from_someone_else_is_never_taken_as_a_path(configured, tiny_model, monkeypatch):
    folder = Path(tiny_model())
    settings = configured(embedding_model=folder)
    identity = resolve_identity(settings)
    monkeypatch.chdir(folder.parent)

    for name in (str(folder), f"./{folder.name}", "a/../b", "a/b/c", "file:///a", "a/b\n", ""):
        with pytest.raises(ModelUnavailable, match="is not a model on the Hub"):
            load_embedder(settings, msgspec.structs.replace(identity, name=name))
        with pytest.raises(ModelUnavailable, match="is not a model on the Hub"):
            hub_identity(settings, name)
    with pytest.raises(ModelUnavailable, match="is not a model on the Hub"):
        load_embedder(settings, msgspec.structs.replace(identity, name="a/b", revision="../../c"))


def test_a_model_that_brings_its_own_code_is_refused(configured, tiny_model):
    folder = Path(tiny_model())
    (folder / "modules.json").write_text(json.dumps([{"path": "", "type": "custom.Encoder"}]))

    with pytest.raises(ModelUnavailable, match="needs code"):
        resolve_identity(configured(embedding_model=folder))


def test_a_truncated_checkpoint_is_explained(configured, tiny_model):
    checkpoint = Path(tiny_model()) / "model.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:5000])

    with pytest.raises(ModelUnavailable, match="are damaged, delete them"):
        embedder_of(configured(embedding_model=checkpoint.parent))


def test_a_host_without_torch_is_told_what_to_install(configured, tiny_model, monkeypatch):
    settings = configured(embedding_model=tiny_model(pooling="max"))
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "recall_service.models.torch_engine", raising=False)

    with pytest.raises(ModelUnavailable, match=r"needs the \[torch\] extra"):
        embedder_of(settings)
    with pytest.raises(ModelUnavailable, match="ONNX engine does not cover"):
        embedder_of(configured(embedding_model=settings.embedding.model, embedding_engine="onnx"))
