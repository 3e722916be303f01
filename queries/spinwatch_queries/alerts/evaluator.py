"""Evaluate each rule when it is due, in the one process that is set to, and hand its alerts to its notifiers."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

from msgspec.structs import replace

from spinwatch_queries.alerts import history, saved_rules
from spinwatch_queries.alerts.notifier import Notifier
from spinwatch_queries.alerts.rules import Rule, seconds
from spinwatch_queries.alerts.states import SECOND_US, Alert, advance, matches
from spinwatch_queries.errors import StoreUnavailable, UserError
from spinwatch_queries.store import Store
from spinwatch_queries.user_sql.mistakes import QueryError
from spinwatch_queries.user_sql.reader import Checked, Reader
from spinwatch_queries.user_sql.views import VIEWS

MAX_ALERTS = 100_000
RELOAD_SECONDS = 5.0  # Another process may have edited the rules.
SHUTDOWN_SECONDS = 5.0
WARNING_INTERVAL_SECONDS = 300.0
QUIET_SECONDS = 3.0  # With no new alert for this long, a burst is over,
IMPORT_PAUSE_SECONDS = 10.0  # unless an import is going on, whose batches can be this far apart.
LONGEST_HOLD_SECONDS = 120.0

_IMPORTING = "SELECT 1 FROM run_rows WHERE source != '' AND analysed_us > {since_us:Int64} LIMIT 1"
_OLD_RUNS = "FROM run_rows FINAL WHERE source != '' AND end_ns <= toUnixTimestamp64Nano(now64() - INTERVAL 1 DAY)"

logger = logging.getLogger(__name__)


class Evaluator:
    """This context manager runs its own thread. With no `dashboard_url`, notifications carry no links."""

    def __init__(self, store: Store, file_rules: Sequence[Rule], dashboard_url: str) -> None:
        self._store = store
        self._reader = Reader(store)
        self._file_rules = file_rules
        self._dashboard_url = dashboard_url
        self._runners: dict[str, RuleRunner] = {}
        self._notifiers: dict[tuple[str, str], Notifier] = {}  # These outlast an edit, which so repeats no send.
        self._retired: list[Notifier] = []
        self._silent_until = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="spinwatch-alerts", daemon=True)

    def __enter__(self) -> Self:
        for rule in self._file_rules:
            try:
                for destination in [] if rule.paused else saved_rules.Entry.of(rule, "file").destinations:
                    destination.expanded()
            except UserError as error:
                raise UserError(f"Alert rule {rule.name}: {error}") from None
        saved_rules.publish(self._store, self._file_rules)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Sends under way get a moment to finish, so that a clean restart repeats nothing."""
        self._stopping.set()
        self._thread.join()
        self._reader.close()
        self._retire(set(self._notifiers))
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        for notifier in self._retired:
            notifier.finish(deadline - time.monotonic())

    def _run(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            self._attempt(self._reload)
            for runner in self._runners.values():
                if runner.due <= time.monotonic() and not self._stopping.is_set():
                    runner.due = time.monotonic() + RELOAD_SECONDS  # in case it fails
                    self._attempt(runner.step)
            pause = min([RELOAD_SECONDS, *(runner.due - time.monotonic() for runner in self._runners.values())])

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            if time.monotonic() >= self._silent_until:
                logger.warning("Alerts are held up: %s", error, exc_info=not isinstance(error, UserError))
                self._silent_until = time.monotonic() + WARNING_INTERVAL_SECONDS

    def _reload(self) -> None:
        entries = saved_rules.by_name(self._store, self._file_rules).values()
        active = {entry.rule: entry for entry in entries if entry.origin != "collector" and not entry.rule.paused}
        self._retire(set(self._notifiers) - {(rule.name, place) for rule in active for place in active[rule].labels})
        self._runners = {name: runner for name, runner in self._runners.items() if runner.rule in active}
        for rule, entry in active.items():
            if rule.name not in self._runners:
                self._runners[rule.name] = RuleRunner(self._store, self._reader, rule, self._notifiers_of(entry))

    def _notifiers_of(self, entry: saved_rules.Entry) -> list[Notifier]:
        places = {(entry.rule.name, place.id): place for place in entry.destinations}
        deliveries = history.open_deliveries(self._store, entry.rule.name, entry.labels)
        for key, place in places.items():
            if key not in self._notifiers:
                self._notifiers[key] = Notifier(self._store, deliveries[place.id], place, self._dashboard_url)
        return [self._notifiers[key] for key in places]

    def _retire(self, keys: set[tuple[str, str]]) -> None:
        self._retired = [notifier for notifier in self._retired if notifier.is_alive()]
        for key in keys:
            self._retired.append(self._notifiers.pop(key))
            self._retired[-1].stop()


class RuleRunner:
    """A runner evaluates one rule, and holds its alerts back until a burst of them is over."""

    def __init__(self, store: Store, reader: Reader, rule: Rule, notifiers: list[Notifier]) -> None:
        self.rule = rule
        self.due = time.monotonic()
        self._store = store
        self._reader = reader
        self._checked: Checked | None = None
        self._notifiers = notifiers
        self._clock_us = history.last_change_us(store, rule.name)
        self._health = history.Health(rule.name, 0, "")
        self._last_fired = -math.inf
        self._held_since: float | None = self.due  # The last process may have left something unsent.

    def step(self) -> None:
        # Cursors need each evaluation to be later than the last, also when the system clock is set back.
        self._clock_us = max(history.now_us(), self._clock_us + 1)
        try:
            with history.CHANGING:
                error = self._evaluate()
        except StoreUnavailable:
            raise
        except UserError as mistake:
            error = str(mistake)
        self._record_health(error)
        now = time.monotonic()
        if self._held_since is not None and (now - self._held_since >= LONGEST_HOLD_SECONDS or self._is_quiet(now)):
            self._held_since = None
            for notifier in self._notifiers:
                notifier.release(self._clock_us)
        every = seconds(self.rule.every)
        self.due = now + (every if self._held_since is None else min(every, QUIET_SECONDS))

    def _evaluate(self) -> str:
        self._checked = self._checked or self._reader.check(self.rule.sql)
        result = self._reader.fetch(self._checked, MAX_ALERTS)
        before = history.open_alerts(self._store, self.rule.name)
        changed = advance(self.rule, before, matches(self.rule, result), self._clock_us, complete=not result.truncated)
        if new := [alert for alert in changed if alert.started_us == self._clock_us]:
            changed = [alert for alert in changed if alert.started_us != self._clock_us]
            changed += self._backdated(new, self._checked)
        if any(alert.fired_us == self._clock_us for alert in changed):
            self._last_fired = time.monotonic()
            self._held_since = self._held_since or self._last_fired
        self._store.insert("alert_rows", changed)
        if result.truncated:
            return f"The query returned over {MAX_ALERTS:,} rows. The rest are ignored, and nothing resolves."
        return ""

    def _backdated(self, new: list[Alert], query: Checked) -> list[Alert]:
        """A run that is imported over a day after it ended is history. Its alerts fire as of then, and tell nobody."""

        def found(among: str) -> set[str]:
            views = {view: f"SELECT * FROM {view} WHERE run_id {among} (SELECT run_id {_OLD_RUNS})" for view in VIEWS}
            return set(matches(self.rule, self._reader.fetch(query.over(views), MAX_ALERTS)))

        ended = dict(self._store.ordered_rows(tuple[str, int], f"SELECT run_id, intDiv(end_ns, 1000) {_OLD_RUNS}"))
        # A row with no run is about them if it comes from them alone. A query that reads the clock says what is new.
        theirs: set[str] = set()
        if ended and not query.reads_clock and not all(alert.run_id for alert in new):
            with suppress(QueryError):  # In doubt, the alert is sent.
                theirs = found("IN") - found("NOT IN")
        last_us = max(ended.values(), default=None)
        return [
            replace(alert, fired_us=ended.get(alert.run_id, last_us if alert.alert_id in theirs else alert.fired_us))
            for alert in new
        ]

    def _is_quiet(self, now: float) -> bool:
        since = {"since_us": history.now_us() - int(IMPORT_PAUSE_SECONDS * SECOND_US)}
        return now - self._last_fired >= QUIET_SECONDS and not self._store.column(_IMPORTING, since)

    def _record_health(self, error: str) -> None:
        """Write on a change, or else once a minute, since each write is synced to disk."""
        changed = error != self._health.error
        if changed and error:
            logger.warning("Rule %s: %s", self.rule.name, error)
        if changed or self._clock_us - self._health.evaluated_us >= history.HEARTBEAT_SECONDS * SECOND_US:
            health = history.Health(self.rule.name, self._clock_us, error)
            self._store.insert("alert_health", [health])
            self._health = health
