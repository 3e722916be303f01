"""Operations that delete runs, or erase a user."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial

import msgspec

from spinwatch.core.attributes import ERASED_SCOPE
from spinwatch.core.json_text import parsed_object
from spinwatch_collector.service.operations.importing import store_spans
from spinwatch_collector.service.operations.spool import store_unsent
from spinwatch_collector.service.services import Services
from spinwatch_queries import doubts, sql_files
from spinwatch_queries.alerts import history
from spinwatch_queries.errors import DiskFull, UserError
from spinwatch_queries.reads.runs import find_run_id
from spinwatch_queries.run.copies import find_copies
from spinwatch_queries.run.loader import load_runs
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.store import Store, deleting

RUNS_IN_MEMORY = 200
MOST_NEEDLES = 255  # ClickHouse searches for no more at once.
# An erased call keeps its numbers and these fields. A text field that a span gains later is erased by default.
_KEPT = (
    *("provider", "model", "operation", "server", "service_tier", "region"),
    *("usage_details", "cost_source", "cost_gap", "cost_guess"),
)
_sql = partial(sql_files.load, __package__)


class Deleted(msgspec.Struct):
    run_ids: list[str]
    remaining: list[str]  # other runs that repeat the deleted calls, or mention the erased user
    on_server: bool


def delete_runs(services: Services, runs: list[str]) -> Deleted:
    """A trace that only repeats the runs' calls goes with them, since no list shows it."""
    store = services.store
    _catch_up(services)
    run_ids = list({find_run_id(store, run): None for run in runs})
    copies = _copies(store, run_ids)
    listed = store.column("SELECT run_id FROM runs WHERE run_id IN {ids:Array(String)}", {"ids": list(copies)})
    _delete(services, {*run_ids, *copies.difference(listed)}, changed=listed)
    return Deleted(run_ids, listed, on_server=not store.disk)


def runs_of_user(services: Services, user: str) -> list[str]:
    _catch_up(services)
    # The summaries count too, so that an erasure that was interrupted can be repeated.
    query = "SELECT DISTINCT run_id FROM {table:Identifier} WHERE user_id = {user:String} AND user_id != ''"
    found = [services.store.column(query, {"table": table, "user": user}) for table in ("span_rows", "run_rows")]
    if not any(found):
        raise UserError(f"No run has the user {user!r}.")
    return sorted(set().union(*found))


def erase_user(services: Services, user: str) -> Deleted:
    """Put in place of each run a new one that holds only the amounts of its calls."""
    store, run_ids = services.store, runs_of_user(services, user)
    doomed = {*run_ids, *_copies(store, run_ids)}
    # The user's id is matched as a whole word, in a pattern that both Python and ClickHouse read.
    pattern = rf"(^|\W){re.escape(user)}(\W|$)"
    whole = sorted(doomed - deleting.deleted_among(store, doomed))
    for start in range(0, len(whole), RUNS_IN_MEMORY):
        runs = load_runs(store, whole[start : start + RUNS_IN_MEMORY]).values()
        store.insert("span_rows", [call for run in runs for call in _amounts(run, pattern)])
    _delete(services, doomed, changed=list(map(deleting.nameless_id, doomed)), pattern=pattern)
    remaining = store.column(_sql("mentions"), {"pattern": pattern})
    return Deleted(run_ids, remaining, on_server=not store.disk)


def _catch_up(services: Services) -> None:
    """Bring in what `wrap` left unsent, so that the delete reaches it. A full disk must not stop a delete."""
    with suppress(DiskFull):
        services.analyser.settle(store_unsent(services.folder, partial(store_spans, services)))


def _copies(store: Store, run_ids: list[str]) -> set[str]:
    calls = store.rows(Span, _sql("calls_with_ids"), {"ids": run_ids})
    return {run_id for run_id, _ in find_copies(store, calls)} - set(run_ids)


def _delete(services: Services, run_ids: set[str], changed: Collection[str], pattern: str = "") -> None:
    store, ids = services.store, {"ids": list(run_ids)}
    neighbours = store.column(_sql("session_neighbours"), ids)
    with history.CHANGING:
        deleting.delete(store, run_ids, _alerts_about(store, run_ids, pattern))
    with suppress(DiskFull):
        services.analyser.settle({*changed, *neighbours} - run_ids)


def _alerts_about(store: Store, run_ids: set[str], pattern: str) -> set[str]:
    """Find the alerts that hold these runs' text or match the pattern. One that has a run's id goes with that run."""
    quotes = store.column(_sql("quotes"), {"ids": list(run_ids)})
    alerts = store.rows(dict, _sql("alert_texts"))
    own = _only_in(store, run_ids, {value for alert in alerts if not alert["run_id"] for value in _values(alert)})
    return {
        alert["alert_id"]
        for alert in alerts
        if (pattern and re.search(pattern, alert["text"]))
        or (not alert["run_id"] and any(quote in alert["text"] for quote in quotes))
        or not own.isdisjoint(_values(alert))
    }


def _values(alert: dict[str, str]) -> Iterator[str]:
    """Give the texts that a rule's query copied into an alert. An older release kept only the details."""
    row = parsed_object(alert["fields"]).values() or [pair.partition(": ")[2] for pair in alert["details"].split(" · ")]
    for value in row:
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str) and (text := item.removesuffix("…")):
                yield text


def _only_in(store: Store, run_ids: set[str], values: set[str]) -> set[str]:
    """A value that other runs hold too, such as an agent's name, says nothing of these."""
    query = _sql("own_values")
    for everywhere in (False, True):  # The first search is quick, and seldom leaves anything for the second.
        asked, listed = {"ids": list(run_ids), "everywhere": everywhere}, list(values)
        batches = [listed[start : start + MOST_NEEDLES] for start in range(0, len(listed), MOST_NEEDLES)]
        values = {value for batch in batches for value in store.column(query, asked | {"values": batch})}
    return values


def _amounts(run: RecordedRun, pattern: str) -> Iterator[Span]:
    labels = {"agent": run.agent}
    for name in ("version", "project"):
        labels[name] = next(filter(None, (getattr(span, name) for span in run.spans)), "")
    shared = {name: label for name, label in labels.items() if not re.search(pattern, label)} | {
        "run_id": deleting.nameless_id(run.spans[0].run_id),
        "kind": "llm",
        "scope": ERASED_SCOPE,
        "title": "Erased",
        "uncounted": next(doubts.beyond_calls(run), ""),
    }
    for number, call in enumerate(run.calls, 1):
        fields = msgspec.structs.asdict(call)
        kept = {name: value for name, value in fields.items() if name in _KEPT or isinstance(value, int | float)}
        yield msgspec.convert(kept | shared | {"span_id": f"{number:016x}"}, Span)
