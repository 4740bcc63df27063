"""What a model's own config files say about it."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from recall_service.errors import ModelUnavailable

# Older configs have a flag for each mode, newer ones name the mode.
POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
PLAIN_BERT = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}


class Layout(msgspec.Struct, frozen=True, kw_only=True):
    dimension: int
    pooling: str
    query_prompt: str
    passage_prompt: str
    max_tokens: int
    plain_bert: bool
    """Whether it is a BERT encoder and a pooling step and nothing more, which is what the ONNX graph computes."""


def read_layout(name: str, folder: Path) -> Layout:
    try:
        return msgspec.convert(_describe(folder), Layout)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelUnavailable(
            f"The config files of {name}, in {folder}, do not describe a text encoder ({error!r:.200}). "
            "Choose a model made for sentence-transformers."
        ) from None


def read_config(folder: Path, name: str = "config.json") -> Any:
    path = folder / name
    return json.loads(path.read_bytes()) if path.exists() else {}


def _describe(folder: Path) -> dict[str, Any]:
    config = read_config(folder)
    steps = {}
    for module in read_config(folder, "modules.json"):
        # Another package's class is code to import, and a path that leaves the folder is a file to read.
        if not module["type"].startswith("sentence_transformers.") or not re.fullmatch(r"\w*", module["path"]):
            raise ValueError("it needs code or files from elsewhere")
        steps[module["type"].rpartition(".")[2]] = read_config(folder / module["path"])
    pooling = steps.get("Pooling", {})
    modes = pooling.get("pooling_mode") or [mode for flag, mode in POOLING_FLAGS.items() if pooling.get(flag)] or "mean"
    modes = [modes] if isinstance(modes, str) else modes
    width = config.get("hidden_size") or config.get("dim") or config["d_model"]
    prompts = read_config(folder, "config_sentence_transformers.json").get("prompts") or {}
    reading = read_config(folder, "sentence_bert_config.json")
    stated = reading.get("max_seq_length") or read_config(folder, "tokenizer_config.json").get("model_max_length", 512)
    return {
        "dimension": steps["Dense"]["out_features"] if "Dense" in steps else width * len(modes),
        "pooling": "+".join(modes),
        "query_prompt": prompts.get("query") or "",
        "passage_prompt": prompts.get("document") or prompts.get("passage") or "",
        "max_tokens": int(min(stated, config.get("max_position_embeddings", 512))),
        "plain_bert": "model_type" in config
        and all(config.get(key, value) == value for key, value in PLAIN_BERT.items())
        and "auto_map" not in config
        and steps.keys() <= {"Transformer", "Pooling", "Normalize"}
        and pooling.get("include_prompt", True)
        and not reading.get("do_lower_case"),
    }
