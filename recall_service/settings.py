"""Settings: `config.toml` in the home, overridden by `FUNES_*` variables.

A key `name` in the table `[section]` is the variable `FUNES_SECTION_NAME`; a list is written with commas. A variable
adds to the file's exclusions and rules, and replaces any other value. An empty one changes nothing, except that an
empty list of scanners is refused.
"""

import functools
import platform
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import platformdirs

from recall_service.caller import caller_environ
from recall_service.errors import BadInput
from recall_service.files import write_atomically
from recall_service.home import APP_NAME, find_home

HOST_FILE = "host-name"
MAX_AUTHOR_CHARS = 100
# Losing one of these would let text out, so a variable can only add to them.
_ADDED_TO = ("exclude", "rules")
Positive = Annotated[int, msgspec.Meta(gt=0)]


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of `config.toml`. A misspelt key is refused, since a silently ignored exclusion would leak."""


class IndexSettings(Section, frozen=True):
    exclude: tuple[str, ...] = ()
    chunk_chars: Annotated[int, msgspec.Meta(ge=200, le=1500)] = 1500


class EmbeddingSettings(Section, frozen=True):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    revision: str | None = None
    engine: Literal["auto", "onnx", "sentence-transformers"] = "auto"
    pooling: Literal["mean", "cls"] | None = None
    query_prompt: str | None = None
    passage_prompt: str | None = None
    tools: bool = False
    dask_scheduler: str | None = None


class RecallSettings(Section, frozen=True):
    reranker: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    refresh_after_s: Annotated[float, msgspec.Meta(ge=0)] = 300


class RedactionSettings(Section, frozen=True):
    rules: tuple[str, ...] = ()


class GateSettings(Section, frozen=True):
    scanners: Annotated[tuple[Literal["builtin", "trufflehog"], ...], msgspec.Meta(min_length=1)] = (
        "builtin",
        "trufflehog",
    )
    timeout_s: Positive = 900


class PublishSettings(Section, frozen=True):
    exclude: tuple[str, ...] = ()


class HubSettings(Section, frozen=True):
    endpoint: str | None = None
    timeout_s: Positive = 60


class AmpSettings(Section, frozen=True):
    export: bool = False
    include_archived: bool = True


class NightlySettings(Section, frozen=True):
    cron: str = "0 3 * * *"


class ServeSettings(Section, frozen=True):
    token: str | None = None


class ServiceSettings(Section, frozen=True):
    idle_s: Positive = 600


class Settings(Section, frozen=True, kw_only=True):
    home: Path
    cache_dir: Path
    host: Annotated[str, msgspec.Meta(min_length=1, max_length=100)]
    author: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_AUTHOR_CHARS)] | None = None
    trufflehog: str = "trufflehog"
    index: IndexSettings = IndexSettings()
    embedding: EmbeddingSettings = EmbeddingSettings()
    recall: RecallSettings = RecallSettings()
    redaction: RedactionSettings = RedactionSettings()
    gate: GateSettings = GateSettings()
    publish: PublishSettings = PublishSettings()
    hub: HubSettings = HubSettings()
    amp: AmpSettings = AmpSettings()
    nightly: NightlySettings = NightlySettings()
    serve: ServeSettings = ServeSettings()
    service: ServiceSettings = ServiceSettings()

    @property
    def config_file(self) -> Path:
        return self.home / "config.toml"

    @property
    def memory_dir(self) -> Path:
        return self.home / "memory"

    def create_home(self) -> Path:
        """Make the home, for its owner alone. Everything that writes into it calls this first."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.home.stat().st_mode & 0o077:
            self.home.chmod(0o700)
        if not (self.home / HOST_FILE).exists():  # A Mac's own name follows the network that it is on.
            write_atomically(self.home / HOST_FILE, _machine_name().encode())
        return self.home


def load_settings(environ: Mapping[str, str] | None = None) -> Settings:
    environ = caller_environ() if environ is None else environ
    home = Path(find_home(environ))
    config_file = home / "config.toml"
    try:
        values = tomllib.loads(config_file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        values = {}
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot read {config_file}: {error}. It must be TOML, saved as UTF-8.") from None
    defaults = {"host": _first_name(home), "cache_dir": platformdirs.user_cache_dir(APP_NAME)}
    values = _overridden(Settings, defaults | values, environ, "FUNES") | {"home": str(home)}
    try:
        return msgspec.convert(values, Settings, strict=False, dec_hook=lambda _, path: Path(path).expanduser())
    except msgspec.ValidationError as error:
        raise BadInput(f"A setting is wrong: {error}. Check {config_file} and the FUNES_* variables.") from None


def current_exclusions(settings: Settings) -> tuple[str, ...]:
    """What may not leave this host, with the file as it stands now: a server's settings may be days old."""
    now = load_settings({"FUNES_HOME": str(settings.home)})
    return tuple(
        dict.fromkeys(pattern for one in (settings, now) for pattern in one.publish.exclude + one.index.exclude)
    )


def _machine_name() -> str:
    return platform.node().split(".")[0] or "host"


def _first_name(home: Path) -> str:
    try:
        return (home / HOST_FILE).read_text(encoding="utf-8", errors="replace").strip() or _machine_name()
    except OSError:
        return _machine_name()


def _overridden(section: type[Section], values: Any, environ: Mapping[str, str], prefix: str) -> Any:
    if not isinstance(values, dict):
        return values
    values = dict(values)
    for name, kind in _kinds(section).items():
        variable = f"{prefix}_{name.upper()}"
        given = environ.get(variable, "")
        is_list = typing.get_origin(kind) is tuple
        if isinstance(kind, type) and issubclass(kind, Section):
            values[name] = _overridden(kind, values.get(name, {}), environ, variable)
        elif name in _ADDED_TO:
            if isinstance(listed := values.get(name, []), list) and all(isinstance(item, str) for item in listed):
                values[name] = list(dict.fromkeys(_stripped([*listed, *given.split(",")])))
        elif is_list and variable in environ:
            values[name] = _stripped(given.split(","))
        elif given:
            values[name] = given
    return values


@functools.cache
def _kinds(section: type[Section]) -> dict[str, Any]:
    return typing.get_type_hints(section)


def _stripped(items: list[str]) -> list[str]:
    return [item.strip() for item in items if item.strip()]
