"""Open a store: embedded in a folder, or on a ClickHouse server."""

import fcntl
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

import clickhouse_connect
from clickhouse_connect.driver.exceptions import DatabaseError, OperationalError

from spinwatch_queries.data_folder import make_private
from spinwatch_queries.errors import FolderInUse, StoreUnavailable, UserError, root_cause
from spinwatch_queries.store import SETTINGS, Store, repair, upkeep
from spinwatch_queries.store import cluster as clusters
from spinwatch_queries.store.disk import Disk
from spinwatch_queries.store.migrate import migrate

DATABASE = "spinwatch"
SEARCH_VERSION = "26.7"
SERVER_SETTINGS = {"alter_sync": 2}  # an ALTER ends once every replica has it, or the next one could be refused

log = logging.getLogger(__name__)


@contextmanager
def open_embedded(folder: Path) -> Iterator[Store]:
    """chDB allows a process one open folder at a time."""
    _require_plain_path(folder)
    engine = folder.absolute() / "clickhouse"
    disk = Disk(folder)
    with _locked(folder), ExitStack() as stack:
        options = _options(disk)
        connect = partial(clickhouse_connect.get_client, interface="chdb", path=str(engine), chdb_options=options)
        store = Store(lambda: connect(database=DATABASE, settings=dict(SETTINGS)), disk=disk)
        try:
            with disk.spending_reserve_if_full():
                disk.require_room_for_bookkeeping()
                repair.drop_unwritten_deletes(engine)
                stack.enter_context(_private_temp(folder / "spinwatch-tmp"))
                stack.enter_context(closing(connect())).command(f"CREATE DATABASE IF NOT EXISTS {DATABASE}")
                migrate(stack.enter_context(closing(store)))
                disk.largest_part = partial(upkeep.largest_part, store)
            inspector = repair.Inspector(store, disk)
            disk.inspect_parts = inspector.inspect
            stack.enter_context(inspector.watching(engine))
            store.may_hold_deleted_runs = bool(store.column("SELECT 1 FROM deleted_runs LIMIT 1"))
        except DatabaseError as error:
            raise UserError(f"Cannot open the store in {folder}: {root_cause(error)}") from None
        yield store
        disk.tend()


@contextmanager
def open_server(url: str, cluster: str = "") -> Iterator[Store]:
    """`url` is http(s)://USER:PASSWORD@HOST:PORT/DATABASE; its query holds clickhouse-connect options."""
    parts, database = _split(url)
    address = parts.netloc.rpartition("@")[2]  # for messages, which must not show the password
    connect = partial(
        clickhouse_connect.get_client,
        dsn=parts._replace(path="").geturl(),
        interface=parts.scheme,
        secure=parts.scheme == "https",
        autogenerate_session_id=False,
    )
    settings = SETTINGS | SERVER_SETTINGS | (clusters.SETTINGS if cluster else {})
    with closing(Store(lambda: connect(database=database, settings=dict(settings)), cluster)) as store:
        try:
            with closing(connect()) as server:
                if not server.min_version(SEARCH_VERSION):
                    log.warning(
                        "Search needs ClickHouse %s or later; this is %s.", SEARCH_VERSION, server.server_version
                    )
                if not server.command(f"EXISTS DATABASE `{database}`"):  # a restricted user may not create one
                    server.command(f"CREATE DATABASE IF NOT EXISTS `{database}`{clusters.on_cluster(cluster)}")
            migrate(store)
        except OperationalError as error:
            raise StoreUnavailable(f"ClickHouse at {address} cannot be reached: {root_cause(error)}") from None
        except DatabaseError as error:
            raise UserError(f"ClickHouse at {address} refused: {root_cause(error)}") from None
        except TypeError as error:  # the query's options become the client's keyword arguments
            raise UserError(f"The ClickHouse URL has an option that clickhouse-connect refuses: {error}") from None
        yield store


def _options(disk: Disk) -> dict[str, str]:
    """Every merge builds the search index anew, so merging 16 parts at a time, and not 5, halves that work.

    The reserve must then grow in larger steps, for which a tight disk has no room.
    """
    width = 16 if disk.is_roomy() else 5
    return {"config-file": str(files(__package__) / "engine.xml"), "merge_tree.merge_selector_base": str(width)}


def _split(url: str) -> tuple[SplitResult, str]:
    """Return the URL's parts and its database."""
    with suppress(ValueError):
        parts = urlsplit(url)
        database = parts.path.strip("/") or DATABASE
        if (
            parts.scheme in ("http", "https")
            and re.fullmatch(r"[\w.:-]+", parts.hostname or "")
            and parts.port != 0  # reading it checks it
            and re.fullmatch(r"[\w-]+", database)
        ):
            return parts, database
    raise UserError(
        "A ClickHouse URL looks like https://USER:PASSWORD@HOST:8443/DATABASE, with the password percent-encoded."
    )


def _require_plain_path(folder: Path) -> None:
    """chDB cuts a path at `?`, and takes an insert's temp file for a pattern: with no match it stores nothing."""
    path = os.path.realpath(folder)
    if re.search(r"[*?{]", path) or os.fsencode(path) != path.encode(errors="replace"):
        raise UserError(f"Cannot use {path} as the data folder: the path must be UTF-8, without *, ? or {{.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    make_private(folder)
    with ExitStack() as stack:
        try:
            lock = stack.enter_context((folder / "lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(f"The data folder {folder} is in use by another spinwatch process.") from None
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
