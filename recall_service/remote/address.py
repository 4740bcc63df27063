"""A remote's name as a person writes it, and the one spelling that is stored."""

import os
import re
from pathlib import Path

import xxhash

from recall_service.errors import BadInput

DATASETS, BUCKETS, S3 = "hf://datasets/", "hf://buckets/", "s3://"
MAX_NAME_CHARS = 1024
_PART = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}"
_DATASET = re.compile(rf"(?:{DATASETS}|https://huggingface\.co/datasets/)?({_PART}/{_PART})")
_STORE = re.compile(rf"(?:{BUCKETS}{_PART}/|{S3}){_PART}(?:/{_PART})*")


def canonical(name: str) -> str:
    """An `hf://` or `s3://` address, or a folder's absolute path."""
    if name.strip() and name.isprintable() and len(name) <= MAX_NAME_CHARS:
        path = name.removeprefix("file://")
        dataset = _DATASET.fullmatch(name.rstrip("/"))
        # `backups/memory` could be either, and taking it for the folder that exists sends nothing anywhere.
        if dataset and not Path(name).is_dir():
            if not re.search(r"--|\.\.|[.-](/|$)|\.git$", dataset[1]):
                return DATASETS + dataset[1]
        elif _STORE.fullmatch(name.rstrip("/")):
            return name.rstrip("/")
        elif path and "://" not in path and "::" not in path and not re.match(r"~[^/\\]", path):
            return os.path.realpath(Path(path).expanduser())  # `resolve` raises on a loop of links.
    raise BadInput(
        "That is not a remote. Give a Hub dataset (org/repo), a folder (./path or /path), "
        "s3://bucket/prefix or hf://buckets/org/name."
    )


def folder_name(remote: str) -> str:
    """A name for what this host keeps about a remote."""
    return xxhash.xxh3_64_hexdigest(remote.encode())
