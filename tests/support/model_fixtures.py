"""Tiny BERT models with random weights: real files, the real converter and runtime, and no download."""

import json
import os
import string
from importlib.util import find_spec

import pytest

WIDE, LAYERS = 64, 2


def write_tiny_model(folder, seed=0, width=32, pooling="mean", prompts=None):
    import numpy as np
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    letters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ":", *letters, *(f"##{letter}" for letter in letters)]
    tokenizer = Tokenizer(models.WordPiece({token: n for n, token in enumerate(tokens)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))

    random = np.random.default_rng(seed)
    rows = {"word": len(tokens), "position": 128, "token_type": 2}
    weights = {f"embeddings.{kind}_embeddings.weight": random.normal(size=(n, width)) for kind, n in rows.items()}
    linears, norms = {"pooler.dense": (width, width)}, ["embeddings"]
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        parts = ("self.query", "self.key", "self.value", "output.dense")
        linears |= {f"{layer}.attention.{part}": (width, width) for part in parts}
        linears |= {f"{layer}.intermediate.dense": (WIDE, width), f"{layer}.output.dense": (width, WIDE)}
        norms += [f"{layer}.attention.output", f"{layer}.output"]
    for name, shape in linears.items():
        weights |= {f"{name}.weight": random.normal(0, 0.2, shape), f"{name}.bias": random.normal(0, 0.1, shape[0])}
    for name in norms:
        weights |= {f"{name}.LayerNorm.weight": np.ones(width), f"{name}.LayerNorm.bias": np.zeros(width)}

    (folder / "1_Pooling").mkdir(parents=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    save_file({name: value.astype(np.float32) for name, value in weights.items()}, folder / "model.safetensors")
    shape = {"hidden_size": width, "intermediate_size": WIDE, "num_hidden_layers": LAYERS, "num_attention_heads": 4}
    steps = {"": "Transformer", "1_Pooling": "Pooling"}
    configs = {
        "config.json": {"model_type": "bert", "vocab_size": len(tokens), "max_position_embeddings": 128, **shape},
        "modules.json": [
            {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for n, (path, kind) in enumerate(steps.items())
        ],
        "1_Pooling/config.json": {"embedding_dimension": width, "pooling_mode": pooling},
        "sentence_bert_config.json": {"max_seq_length": 128},
        "config_sentence_transformers.json": {"prompts": prompts or {}},
    }
    for name, config in configs.items():
        (folder / name).write_text(json.dumps(config))
    return folder


@pytest.fixture
def tiny_model(tmp_path):
    """Make a model folder and return its path, for `embedding.model` or `reembed`. Its vectors mean nothing."""
    return lambda seed=0, **options: str(write_tiny_model(tmp_path / f"model-{seed}", seed, **options))


@pytest.fixture
def with_torch():
    if not find_spec("sentence_transformers"):
        asked_for = "torch" in os.environ.get("RUN_EXTRAS", "")
        (pytest.fail if asked_for else pytest.skip)("The [torch] extra is not installed.")
