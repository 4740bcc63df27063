"""The remote's format: which files it holds, how large each may be, and the manifest.

Every later release must open this. docs/formats.md describes it.
"""

import hashlib
import re

import msgspec
import xxhash

from recall_service.errors import RemoteError
from recall_service.store.state import ModelIdentity

FORMAT_VERSION = 2
MANIFEST = "funes.json"
CARD = "README.md"
BLOCKS, VECTORS, TOMBSTONES, HOSTS, SKILLS = "blocks/", "vectors/", "tombstones/", "hosts/", "skills/"
FOLDERS = (BLOCKS, VECTORS, TOMBSTONES, HOSTS, SKILLS)
SIGNATURE = ".author"
"""The ending of the file beside a skill's revision that says who published it."""
MAX_FILES = 200_000
MAX_SEGMENT_BYTES = 256 << 20
MAX_SKILL_BYTES = 32 << 20
MAX_RECORD_BYTES = 4 << 20

_SEGMENT = re.compile(r"(?:blocks|vectors/[0-9a-f]{16})/[0-9a-f]{64}\.parquet")
_RECORD = re.compile(r"funes\.json|README\.md|tombstones/[0-9a-f]{32}\.json|hosts/[a-z0-9-]{1,64}\.json")
_SKILL = re.compile(r"skills(?:/\w[\w.-]{0,127}){2}", re.ASCII)


class Damaged(Exception):
    """A file of the remote is not what its path says. The message gives the reason and none of the content."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    model: ModelIdentity | None = None
    vectors: str | None = None
    """The folder of the model's vectors. It is spelt out because a later release may fingerprint models anew."""


class _Versioned(msgspec.Struct):
    format: int


def manifest_for(model: ModelIdentity | None) -> Manifest:
    return Manifest(model=model, vectors=f"{VECTORS}{model.fingerprint}/" if model else None)


def decode_manifest(content: bytes) -> Manifest:
    try:
        if (found := msgspec.json.decode(content, type=_Versioned).format) > FORMAT_VERSION:
            raise RemoteError(f"The remote has format {found}, newer than this release. Upgrade funes-pipeline.")
        manifest = msgspec.json.decode(content, type=Manifest)
    except (ValueError, RecursionError):
        raise Damaged("not a manifest") from None
    if (model := manifest.model) and not (
        re.fullmatch(r"vectors/[0-9a-f]{16}/", manifest.vectors or "")
        and all(re.fullmatch(r"[\w ()./-]{1,200}", name) for name in (model.name, model.revision, model.pooling))
        and len(model.query_prompt + model.passage_prompt) <= 2000
        and 1 <= model.dimension <= 8192
        and 200 <= model.chunk_chars <= 1500
        and 1 <= model.chunker <= 1000
    ):
        raise Damaged("it names an impossible model")
    return manifest


def is_segment(path: str) -> bool:
    return bool(_SEGMENT.fullmatch(path))


def is_skill(path: str) -> bool:
    return bool(_SKILL.fullmatch(path))


def is_ours(path: str) -> bool:
    """No other file is ever read, replaced or removed."""
    return is_segment(path) or bool(_RECORD.fullmatch(path)) or is_skill(path)


def size_limit(path: str) -> int:
    if is_segment(path):
        return MAX_SEGMENT_BYTES
    return MAX_SKILL_BYTES if path.startswith(SKILLS) else MAX_RECORD_BYTES


def segment_path(folder: str, content: bytes) -> str:
    return f"{folder}{hashlib.sha256(content).hexdigest()}.parquet"


def folder_of(path: str) -> str:
    return path[: path.rfind("/") + 1]


def host_path(host: str) -> str:
    readable = re.sub(r"[^a-z0-9]+", "-", host.lower())[:40]
    return f"{HOSTS}{readable}-{xxhash.xxh32_hexdigest(host.encode(errors='replace'))}.json"


def within_limit(path: str, content: bytes) -> bytes:
    if len(content) > size_limit(path):
        raise Damaged(f"it is larger than {size_limit(path) >> 20} MiB")
    return content
