"""The runs to replay, as their summaries hold them, and the results that are kept for the next plan."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from spinwatch.core.prices import Prices
from spinwatch_queries import sql_files
from spinwatch_queries.analysis import replayable
from spinwatch_queries.analysis.replayable import Replayable
from spinwatch_queries.errors import StoreUnavailable
from spinwatch_queries.reads.scope import SCOPE
from spinwatch_queries.run.loader import load_runs
from spinwatch_queries.store import Store, deleting
from spinwatch_queries.turns.record import list_prices
from spinwatch_queries.what_if.changes import Changes, Result


class Reread(msgspec.Struct, array_like=True, gc=False):
    """What a replay needs of a `cache_reread` finding."""

    last_turn: int  # the one that paid
    cause: str
    fix: str
    beyond_control: bool
    wasted_tokens: int | None
    wasted_usd: float | None


class StoredRun(msgspec.Struct):
    run_id: str
    agent: str
    cost_is_lower_bound: bool
    cost_is_estimate: bool
    rereads: list[Reread]
    record: Replayable


class _Row(StoredRun, array_like=True):
    record: str  # type: ignore[assignment]


def read_runs(
    store: Store, run_ids: Collection[str], exempt_tools: Sequence[str], prices: Prices | None = None
) -> dict[str, StoredRun]:
    """A run that was analysed by an older release, or with other exempt tools, is read from its spans."""
    rows = store.ordered_rows(_Row, query("records"), {"run_ids": list(run_ids)}) if run_ids else []
    records = {row.run_id: replayable.read(row.record) for row in rows}
    if old := [run_id for run_id, own in records.items() if not own or own.exempt_tools != tuple(exempt_tools)]:
        for run_id, run in load_runs(store, old).items():
            records[run_id] = replayable.read(replayable.write(run, prices or list_prices(), exempt_tools))
    return {row.run_id: replace(row, record=record) for row in rows if (record := records[row.run_id])}


_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(Result).decode


def read_kept(store: Store, stamps: list[str], tried: list[Changes]) -> dict[tuple[str, Changes], Result]:
    """Return the kept results by their stamp and their changes."""
    text = "SELECT * FROM replays WHERE stamp IN {stamps:Array(String)} AND changes IN {tried:Array(String)}"
    named = {_encode(changes).decode(): changes for changes in tried}
    rows = store.rows(dict, text, {"stamps": stamps, "tried": list(named)}) if stamps else []
    return {(row["stamp"], named[row["changes"]]): _decode(row["result"]) for row in rows}


def keep(store: Store, results: list[tuple[str, str, Result]], run_ids: Collection[str]) -> None:
    """Each result comes with its first run, by which a newer one replaces it, and with its stamp."""
    rows = [
        {"run_id": first, "changes": _encode(one.changes).decode(), "stamp": stamp, "result": _encode(one).decode()}
        for first, stamp, one in results
    ]
    with suppress(StoreUnavailable):  # A full disk only makes the next plan slower.
        store.insert("replays", rows)
        if rows and deleting.deleted_among(store, run_ids):  # while they were being replayed
            deleting.forget_replays(store)


def query(name: str) -> str:
    return sql_files.load(__package__, name).replace("$scope", SCOPE)
