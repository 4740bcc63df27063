"""Where a model's own files come from: the Hub at one commit, or a folder that the owner named.

A name may come from someone else's manifest, so nothing here takes one as a path. A folder is known by the
digest of its files, and only `register_folder` ties that to a place on this host.
"""

import re
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import xxhash

from recall_service.errors import ModelUnavailable
from recall_service.files import write_atomically
from recall_service.settings import Settings

PINNED = {
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
}
FOLDER = "(local folder)"
HUB_ID = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
REVISION = re.compile(r"\w[\w.-]{0,95}", re.ASCII)
COMMIT = re.compile(r"[0-9a-f]{40}")
# Data only: no Python file or pickle is ever fetched.
CONFIGS = ["*config.json", "config_sentence_transformers.json", "modules.json"]
WEIGHTS = [
    *CONFIGS,
    "*model.safetensors",
    "tokenizer.json",
    "special_tokens_map.json",
    "vocab.*",
    "merges.txt",
    "*.model",
]
HUB_TIMEOUT_S = 5


def is_folder(name: str) -> bool:
    return name.startswith((".", "~")) or Path(name).is_absolute()


def pin(settings: Settings, name: str, revision: str | None = None) -> tuple[str, str]:
    """The lasting name and revision of a model that the owner chose: a Hub id, or the path of a folder."""
    return register_folder(settings, name) if is_folder(name) else (name, pin_revision(settings, name, revision))


def pin_revision(settings: Settings, name: str, revision: str | None = None) -> str:
    """A branch is looked up once, so that a publisher's next commit does not start a backfill."""
    revision = revision or PINNED.get(name, "main")
    _check(name, revision)
    if COMMIT.fullmatch(revision):
        return revision
    note = cache_path(settings, "commit", name, revision)
    commit = read_note(note)
    if not COMMIT.fullmatch(commit):
        commit = _commit_on_hub(name, revision)
        write_note(note, commit)
    return commit


def register_folder(settings: Settings, name: str) -> tuple[str, str]:
    folder = (settings.home / Path(name).expanduser()).resolve()
    if not (folder / "model.safetensors").is_file():
        raise ModelUnavailable(f"{folder} has no model.safetensors. Name a folder that holds a model, or a Hub id.")
    revision = _folder_digest(folder)
    write_note(cache_path(settings, "folder", revision), str(folder))
    return FOLDER, revision


def model_folder(settings: Settings, name: str, revision: str, patterns: list[str] = WEIGHTS) -> Path:
    if name == FOLDER:
        return _registered_folder(settings, revision)
    _check(name, revision)
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    def fetch(local_files_only: bool) -> Path:
        found = snapshot_download(
            name,
            revision=revision,
            allow_patterns=patterns,
            ignore_patterns=["onnx/*", "openvino/*"],
            token=False if name in PINNED else None,
            local_files_only=local_files_only,
        )
        return Path(found)

    # Another program may have left only some of the files in the Hub's cache, so the first time the Hub is asked.
    note = cache_path(settings, "fetched", name, revision, *patterns)
    if read_note(note):
        with suppress(OSError):
            return fetch(local_files_only=True)
    try:
        _commit_on_hub(name, revision)  # A download retries for a long time. This fails at once.
        with nullcontext() if sys.stderr.isatty() else disable_progress_bars():
            folder = fetch(local_files_only=False)
    except _hub_errors() as error:
        with suppress(OSError):
            return fetch(local_files_only=True)
        raise error if isinstance(error, ModelUnavailable) else _not_downloaded(name, error) from None
    write_note(note, "yes")
    return folder


def cache_path(settings: Settings, kind: str, *key: str) -> Path:
    return settings.cache_dir / "models" / f"{kind}-{xxhash.xxh3_128_hexdigest(repr(key).encode())}"


def file_digest(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        while piece := file.read(1 << 18):
            digest.update(piece)
    return digest.hexdigest()


def _check(name: str, revision: str) -> None:
    if not HUB_ID.fullmatch(name) or ".." in name or "--" in name or not REVISION.fullmatch(revision):
        raise ModelUnavailable(
            f"{name[:200]!r} at {revision[:100]!r} is not a model on the Hub. "
            "Give an id such as intfloat/e5-small-v2, or a folder's absolute path in embedding.model."
        )


def _registered_folder(settings: Settings, revision: str) -> Path:
    for known in (read_note(cache_path(settings, "folder", revision)), settings.embedding.model):
        folder = settings.home / Path(known).expanduser()
        if is_folder(known) and _folder_digest(folder) == revision:
            return folder
    raise ModelUnavailable(
        "The model came from a folder that this host lacks, or that has changed. Set embedding.model to a copy of it."
    )


def _folder_digest(folder: Path) -> str:
    paths = sorted({path for pattern in WEIGHTS for depth in ("", "[0-9]*/") for path in folder.glob(depth + pattern)})
    return xxhash.xxh3_128_hexdigest("".join(map(file_digest, paths)).encode())


def _commit_on_hub(name: str, revision: str) -> str:
    from huggingface_hub import model_info

    try:
        token = False if name in PINNED else None
        return str(model_info(name, revision=revision, timeout=HUB_TIMEOUT_S, token=token).sha)
    except _hub_errors() as error:
        raise _not_downloaded(name, error) from None


def _hub_errors() -> tuple[type[Exception], ...]:
    import httpx2

    return (OSError, ValueError, httpx2.HTTPError, ModelUnavailable)


def _not_downloaded(name: str, error: Exception) -> ModelUnavailable:
    status = getattr(getattr(error, "response", None), "status_code", None)
    reason = f"the Hub answered {status}" if status else str(error).partition("\n")[0].rstrip(".") or "no answer"
    return ModelUnavailable(
        f"Cannot download {name}: {reason}. Check the name and the connection, or name a local folder in the settings."
    )


def read_note(path: Path) -> str:
    """A small fact kept in the cache. Callers take one that makes no sense as missing."""
    try:
        return path.read_text(encoding="utf-8")
    except (OSError, ValueError):
        return ""


def write_note(path: Path, text: str) -> None:
    if read_note(path) != text:
        try:
            write_atomically(path, text.encode())
        except OSError as error:
            raise ModelUnavailable(f"Cannot keep models in {path.parent}: {error.strerror}. Set cache_dir.") from None
