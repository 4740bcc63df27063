"""The sentence-transformers engine, and the int8 graph held against it."""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest

from funes_assets.embedding.fill import embed_pending
from recall_service.models.embedder import OnnxEmbedder, load_embedder
from recall_service.models.files import PINNED, model_folder
from recall_service.models.reranker import load_reranker
from recall_service.models.resolve import resolve_identity
from recall_service.settings import EmbeddingSettings
from recall_service.store.writer import put_blocks
from tests.support.blocks import session

pytestmark = pytest.mark.usefixtures("with_torch")

CODE = Path(__file__).read_text(encoding="utf-8")
TEXTS = [
    "We dropped the job queue because retries kept sending the same invoice twice.",
    "ok",
    "",
    "Traceback (most recent call last):\n  File \"app.py\", line 3\nKeyError: 'user_id'",
    "Die Übersetzung fehlt. 設定ファイルが見つかりません。 Сборка упала.",
    *(CODE[start : start + 400] for start in range(0, 1600, 400)),
    "A long passage is cut where the model stops reading. " * 80,
]


def on_engine(settings, engine, **embedding):
    return msgspec.structs.replace(settings, embedding=EmbeddingSettings(engine=engine, **embedding))


def cosines(settings, **embedding):
    identity = resolve_identity(on_engine(settings, "onnx", **embedding))
    ours, theirs = (
        load_embedder(on_engine(settings, engine), identity) for engine in ("onnx", "sentence-transformers")
    )
    assert isinstance(ours, OnnxEmbedder) and not isinstance(theirs, OnnxEmbedder)
    passages = (ours.embed_passages(TEXTS) * theirs.embed_passages(TEXTS)).sum(axis=1)
    return [*passages, ours.embed_query(TEXTS[0]) @ theirs.embed_query(TEXTS[0])]


def test_the_engines_agree_on_the_default_model(settings):
    assert min(cosines(settings)) >= 0.98


@pytest.mark.parametrize(("own", "override"), [("cls", None), ("mean", "cls")])
def test_the_engines_agree_on_prompts_and_pooling(configured, tiny_model, own, override):
    folder = tiny_model(pooling=own, prompts={"query": "q: ", "document": "d: "})

    assert min(cosines(configured(), model=folder, pooling=override)) >= 0.98


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["intfloat/e5-small-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"]
)
def test_the_engines_agree_on_other_published_models(settings, name):
    assert min(cosines(settings, model=name)) >= 0.98


def test_the_reranker_agrees_with_the_float_model(settings):
    from sentence_transformers import CrossEncoder

    name, question = settings.recall.reranker, "why did we drop the job queue"
    reference = CrossEncoder(str(model_folder(settings, name, PINNED[name])), max_length=128)
    passages = [text for text in TEXTS if text]

    expected = reference.predict([(question, text) for text in passages])

    assert np.abs(load_reranker(settings).score(question, passages, 128) - expected).max() < 0.5


def test_a_model_that_the_graph_does_not_cover_goes_to_torch_by_itself(configured, tiny_model, memory):
    settings = configured(embedding_model=tiny_model(pooling="max"))
    put_blocks(memory, session("first", "second"))

    assert embed_pending(settings).counts() == {"embedded": 2, "chunks": 2, "pending": 0}
    assert memory.state.model.pooling == "max"


@pytest.mark.parametrize("engine", ["onnx", "sentence-transformers"])
def test_a_bfloat16_model_runs_on_a_cpu_in_float32_and_prints_nothing(configured, tiny_model, capfd, caplog, engine):
    from safetensors.torch import load_file, save_file

    def vectors(folder):
        settings = configured(embedding_model=folder, embedding_engine=engine)
        return load_embedder(settings, resolve_identity(settings)).embed_passages(TEXTS)

    narrow = Path(tiny_model())
    weights = {name: value.bfloat16() for name, value in load_file(narrow / "model.safetensors").items()}
    wide = shutil.copytree(narrow, narrow.with_name("wide"))
    save_file({name: value.float() for name, value in weights.items()}, wide / "model.safetensors")
    save_file(weights, narrow / "model.safetensors")
    config = json.loads((narrow / "config.json").read_text())
    (narrow / "config.json").write_text(json.dumps(config | {"dtype": "bfloat16"}))

    assert np.allclose(vectors(narrow), vectors(wide), atol=1e-6)
    assert capfd.readouterr() == ("", "")
    assert caplog.messages == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "variables",
    [
        {"FUNES_EMBEDDING_ENGINE": "sentence-transformers"},
        {"FUNES_EMBEDDING_MODEL": "sentence-transformers/all-mpnet-base-v2"},
    ],
)
def test_a_whole_run_on_torch_recalls_by_meaning(new_host, variables):
    host = new_host("desk", **variables)
    host.write_session("The physician prescribed antibiotics.", "Rename the logo file.", "Bump the version number.")

    indexed = host.attempt("index")

    assert indexed.returncode == 0 and "leaked" not in indexed.stderr, indexed.stderr
    assert host.json("status")["vectors_pending"] == 0
    assert "physician" in host.json("recall", "doctor gave medicine")["hits"][0]["text"]
