"""The Dagster instance in the home, which the commands and the UI share."""

import shutil
from pathlib import Path

import dagster as dg
import sqlalchemy

from pipelines.storage import HISTORY, create_history
from recall_service.errors import BadInput, MemoryUnusable
from recall_service.files import write_atomically
from recall_service.settings import Settings

SHIPPED_CONFIG = Path(__file__).with_name("dagster.yaml")


def instance_folder(settings: Settings) -> Path:
    """What `DAGSTER_HOME` names. It is made on first use."""
    folder = settings.create_home() / "dagster"
    folder.mkdir(mode=0o700, exist_ok=True)
    if not (folder / SHIPPED_CONFIG.name).exists():
        write_atomically(folder / SHIPPED_CONFIG.name, SHIPPED_CONFIG.read_bytes())
    create_history(folder / HISTORY, template=_template(settings))
    return folder


def open_instance(settings: Settings) -> dg.DagsterInstance:
    folder = instance_folder(settings)
    try:
        instance = dg.DagsterInstance.from_config(str(folder))
        instance.get_run_ids(limit=1)
        instance.event_log_storage.get_maximum_record_id()
    except sqlalchemy.exc.DatabaseError as error:
        shutil.rmtree(_template(settings), ignore_errors=True)  # The damage may have been copied from it.
        raise MemoryUnusable(
            f"Cannot open Dagster's run history: {error.orig}. Check its permissions and the free disk space. "
            f"If it is damaged, delete {folder / HISTORY}: the memory does not depend on it."
        ) from None
    except Exception as error:  # noqa: BLE001 - The file may name any storage package, each with errors of its own.
        raise BadInput(
            f"Cannot start Dagster as {folder / SHIPPED_CONFIG.name} says: {error}\n"
            "Mend what it names, or delete that file to return to the defaults."
        ) from None
    return instance


def _template(settings: Settings) -> Path:
    return settings.cache_dir / f"dagster-{dg.__version__}-history"
