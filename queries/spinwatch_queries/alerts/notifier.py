"""Tell one destination about one rule's alerts, in a thread of its own so that it can delay nobody else."""

import logging
import threading
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from spinwatch_queries.alerts import history, messages
from spinwatch_queries.alerts.destinations import Destination
from spinwatch_queries.errors import UserError
from spinwatch_queries.store import Store

FIRST_RETRY_SECONDS = 5.0
LONGEST_RETRY_SECONDS = 300.0

logger = logging.getLogger(__name__)


class Notifier(threading.Thread):
    """The cursor moves only after a send, so a crash can repeat a message but never lose one."""

    def __init__(self, store: Store, delivery: history.Delivery, destination: Destination, dashboard_url: str) -> None:
        super().__init__(name="spinwatch-notifier", daemon=True)
        self._store = store
        self._rule = delivery.rule
        self._destination = destination
        self._dashboard_url = dashboard_url
        self._delivery = delivery
        self._released_us = 0
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._store_open = threading.Lock()
        self.start()

    def release(self, through_us: int) -> None:
        """Send the alerts that fired until then."""
        self._released_us = through_us
        self._wake.set()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()

    def finish(self, seconds: float) -> None:
        """Wait for a send under way. One that is stuck is kept, for good, from a store that is about to close."""
        self.join(seconds)
        self._store_open.acquire()

    def run(self) -> None:
        delay = FIRST_RETRY_SECONDS
        while not self._stopping.is_set():
            self._wake.clear()
            try:
                self._deliver()
            except Exception as error:
                self._report(error)
                self._stopping.wait(delay)
                delay = min(2 * delay, LONGEST_RETRY_SECONDS)
            else:
                delay = FIRST_RETRY_SECONDS
                if not self._stopping.is_set():
                    self._wake.wait()

    def _deliver(self) -> None:
        self._destination.check()  # This shows a bad URL before the first alert.
        with self._store_open:
            alerts = history.fired_alerts(self._store, self._rule, self._delivery.through_us, self._released_us)
            message = messages.notification(self._store, self._rule, alerts, self._dashboard_url) if alerts else None
        if message:
            self._destination.send(*message, messages.fields(self._rule, alerts, self._dashboard_url))
            self._save(through_us=alerts[-1].fired_us, delivered_us=history.now_us(), failures=0, error="")
        elif self._released_us and self._delivery.failures:  # Nothing is owed, so an earlier failure is over.
            self._save(failures=0, error="")

    def _save(self, **changes: Any) -> None:
        """If the store fails, the changes are kept, and go with the next save."""
        self._delivery = replace(self._delivery, **changes)
        with self._store_open:
            self._delivery = history.save_delivery(self._store, self._delivery)

    def _report(self, error: Exception) -> None:
        # The text of an unforeseen error could hold the URL.
        reason = str(error) if isinstance(error, UserError) else f"Unexpected {type(error).__name__}."
        if reason != self._delivery.error:
            logger.warning("Rule %s cannot notify %s. %s Retrying.", self._rule, self._destination.label, reason)
        with suppress(Exception):  # The store may be what failed.
            self._save(failures=self._delivery.failures + 1, error=reason)
