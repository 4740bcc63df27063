"""Dagster's SQLite storage, made cheap enough for a command that often has nothing to do.

The stock classes build an engine, and so compile their SQL again, for every statement; load every migration script
when opened; and create a database for each run. These keep one engine a file, and all events in one.
"""

import json
import secrets
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage, SqlPollingEventWatcher
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.sqlite import create_db_conn_string
from dagster._core.storage.sqlite_storage import DagsterSqliteStorage
from dagster._serdes import ConfigurableClassData

HISTORY = "history"
BUSY_TIMEOUT_S = 60


class FunesInstance(dg.DagsterInstance):
    """Named in dagster.yaml. It finds its storage from its own folder, so a home can be moved or copied."""

    @classmethod
    def config_schema(cls) -> Mapping[str, Any]:
        return {}

    @staticmethod
    def config_defaults(base_dir: str) -> Mapping[str, ConfigurableClassData | None]:
        storage = ConfigurableClassData(__name__, "History", json.dumps({"base_dir": base_dir}, ensure_ascii=False))
        return {**InstanceRef.config_defaults(base_dir), "storage": storage}


class History(DagsterSqliteStorage):
    def __init__(self, base_dir: str, inst_data: ConfigurableClassData | None = None) -> None:
        folder = str(create_history(Path(base_dir) / HISTORY))
        self.base_dir, self._inst_data = base_dir, inst_data
        self._run_storage = _Runs(create_db_conn_string(folder, "runs"))
        self._event_log_storage = _Events(folder)  # type: ignore[assignment]
        self._schedule_storage = SqliteScheduleStorage(create_db_conn_string(folder, "schedules"))
        super(DagsterSqliteStorage, self).__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData, config_value: Any) -> "History":
        return cls(config_value["base_dir"], inst_data)


def create_history(folder: Path, template: Path | None = None) -> Path:
    """Make the three empty databases unless they exist, by copying `template` if given. They appear all at once."""
    if folder.exists():
        return folder
    staged = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}")
    try:
        if template:
            shutil.copytree(create_history(template), staged)
        else:
            SqliteRunStorage.from_local(str(staged))
            SqliteScheduleStorage.from_local(str(staged))
            ConsolidatedSqliteEventLogStorage(str(staged))
        with suppress(OSError):  # Another process was first.
            staged.rename(folder)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    return folder


class _Runs(SqliteRunStorage):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._engine = _engine(url)

    def connect(self) -> AbstractContextManager[sqlalchemy.Connection]:  # type: ignore[override]
        return self._engine.begin()

    def dispose(self) -> None:
        self._engine.dispose()


class _Events(ConsolidatedSqliteEventLogStorage):
    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self._engine = _engine(self._conn_string)
        # The stock class watches the database's file, which does not change while writes stay in the WAL.
        self._poller = SqlPollingEventWatcher(self)

    def _connect(self) -> AbstractContextManager[sqlalchemy.Connection]:  # type: ignore[override]
        return self._engine.begin()

    def has_table(self, table_name: str) -> bool:
        return sqlalchemy.inspect(self._engine).has_table(table_name)

    def watch(self, run_id: str, cursor: str | None, callback: Any) -> None:
        self._poller.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Any) -> None:
        self._poller.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        self._poller.close()
        self._engine.dispose()


def _engine(url: str) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(url, max_overflow=-1, connect_args={"timeout": BUSY_TIMEOUT_S})
    # In WAL mode this cannot damage the file. A power failure may cost the last events, which are only a record.
    sqlalchemy.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=NORMAL"))
    return engine
