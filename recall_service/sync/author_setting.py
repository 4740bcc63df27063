"""Setting `author` in the owner's `config.toml`, which keeps its comments and its layout."""

import tomlkit

from recall_service.errors import BadInput
from recall_service.files import write_atomically
from recall_service.settings import MAX_AUTHOR_CHARS, Settings


def config_with_author(settings: Settings, name: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_AUTHOR_CHARS):
        raise BadInput(f"An author's name is one line of up to {MAX_AUTHOR_CHARS} characters.")
    file = settings.config_file
    document = tomlkit.parse(file.read_bytes().decode("utf-8-sig") if file.exists() else "")
    document["author"] = name.strip()
    return tomlkit.dumps(document)


def write_config(settings: Settings, text: str) -> None:
    settings.create_home()
    write_atomically(settings.config_file.resolve(), text.encode())  # It may be a link into someone's dotfiles.
