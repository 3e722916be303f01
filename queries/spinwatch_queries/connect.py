"""Open a store: embedded in a folder, or on a ClickHouse server."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import clickhouse_connect

from spinwatch_queries.errors import UserError
from spinwatch_queries.migrate import migrate
from spinwatch_queries.store import SETTINGS, Store

DATABASE = "spinwatch"


@contextmanager
def open_embedded(folder: Path, database: str = DATABASE) -> Iterator[Store]:
    """chDB allows a process one open folder at a time."""
    connect = partial(clickhouse_connect.get_client, interface="chdb", path=str(folder / "clickhouse"))
    with _locked(folder), _private_temp(folder / "tmp"), closing(connect()) as engine:
        engine.command(f"CREATE DATABASE IF NOT EXISTS `{database}`")
        with closing(Store(lambda: connect(database=database, settings=dict(SETTINGS)))) as store:
            migrate(store)
            yield store


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((folder / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"The data folder {folder} is in use by another spinwatch process.") from None
        except OSError as error:
            raise UserError(f"Cannot use {folder} as the data folder: {error.strerror}.") from None
        yield


@contextmanager
def _private_temp(folder: Path) -> Iterator[None]:
    """Inserts pass through temp files, which hold prompts and outlive a killed process."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    previous, tempfile.tempdir = tempfile.tempdir, str(folder.resolve())
    try:
        yield
    finally:
        tempfile.tempdir = previous
