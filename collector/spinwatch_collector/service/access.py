"""How a command reaches the store: through the running collector, or by opening it."""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from spinwatch_collector.service import running
from spinwatch_collector.service.analyser import Analyser
from spinwatch_collector.service.config import Config, load_config
from spinwatch_collector.service.lost_calls import mark_lost_calls
from spinwatch_collector.service.operations import Caller
from spinwatch_collector.service.remote import DEFAULT_URL, NoAnswer, Remote
from spinwatch_collector.service.services import Services
from spinwatch_queries.errors import DiskFull, FolderInUse, UserError
from spinwatch_queries.store.connect import open_embedded, open_server
from spinwatch_queries.store.upkeep import stale_runs

POLL_SECONDS, QUIET_SECONDS, LONGEST_WAIT_SECONDS = 0.2, 3, 600

Result = TypeVar("Result")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoreOptions:
    """The options by which a command names its store and its settings."""

    url: str | None = None
    data: Path | None = None
    clickhouse: str | None = None
    config_file: Path | None = None

    @property
    def folder(self) -> Path:
        return self.data or Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "spinwatch"

    def server_url(self, config: Config) -> str | None:
        """Return the ClickHouse server to use, if any. An option wins over a setting."""
        if self.clickhouse or self.data or not config.clickhouse:
            return self.clickhouse
        return config.clickhouse.get_secret_value()

    def running_collector(self, config: Config) -> Remote | None:
        """A store that is named is never swapped for the one that a collector on the default port happens to hold."""
        url, store_named = self.url, self.data or self.clickhouse
        remote = Remote(url or DEFAULT_URL, config)
        holder = None if self.server_url(config) else self.holder()
        try:
            if (url or not store_named) and remote.is_running():
                return remote
        except NoAnswer:
            if (url and not store_named) or holder:  # or else any program may have that port, and the store is free
                raise
        if url and not store_named:
            raise UserError(f"No spinwatch collector answers at {url}. Start one with `spinwatch up`, or give --data.")
        return remote if holder and holder.url and (remote := Remote(holder.url, config)).is_running() else None

    def holder(self) -> running.Running | None:
        """Return the `spinwatch up` that holds the data folder, if one does."""
        return running.read(self.folder / running.FILE)

    @contextmanager
    def connect(self) -> Iterator[Caller]:
        config = load_config(self.config_file)

        def reach() -> Caller:
            remote = self.running_collector(config)
            return remote or stack.enter_context(_local(self.folder, self.server_url(config), config))

        with ExitStack() as stack:
            # A dashboard without a collector holds the folder, and answers no command.
            yield when_free(reach, unless=lambda: (holder := self.holder()) is not None and not holder.url)


@contextmanager
def throwaway(config_file: Path | None) -> Iterator[Caller]:
    config = load_config(config_file)
    with tempfile.TemporaryDirectory(prefix="spinwatch-") as folder, _local(Path(folder), None, config) as call:
        yield call


@contextmanager
def _local(folder: Path, clickhouse: str | None, config: Config) -> Iterator[Caller]:
    with open_services(folder, clickhouse, config) as services:
        services.analyser.live = None  # No run goes on growing in the life of one command.
        if not clickhouse:  # the last process to hold the folder may have stopped before its analysis did
            mark_lost_calls(services)
            _settle(services, stale_runs(services.store))
        yield lambda function, /, *args, **kwargs: function(services, *args, **kwargs)
        _settle(services)


def _settle(services: Services, run_ids: Iterable[str] = ()) -> None:
    """A full disk must not stop the commands that look at the store and make room in it."""
    try:
        services.analyser.settle(run_ids)
    except DiskFull as error:
        log.warning("The latest spans are stored but not analysed. %s", error)


@contextmanager
def open_services(folder: Path, clickhouse: str | None, config: Config) -> Iterator[Services]:
    opening = open_server(clickhouse, config.cluster) if clickhouse else open_embedded(folder)
    with opening as store, Analyser(store, config.analysis, config.price_list) as analyser:
        yield Services(store, config, analyser, folder)


def when_free(attempt: Callable[[], Result], *, unless: Callable[[], bool]) -> Result:
    """Repeat the attempt while another command holds the data folder. `unless` says that its holder will not leave."""
    started, has_told = time.monotonic(), False
    while True:
        try:
            return attempt()
        except FolderInUse as error:
            waited = time.monotonic() - started
            if unless() or waited > LONGEST_WAIT_SECONDS:
                raise
            if waited > QUIET_SECONDS and not has_told:
                has_told = True
                log.warning("%s Waiting for it to finish.", error)
        time.sleep(POLL_SECONDS)
