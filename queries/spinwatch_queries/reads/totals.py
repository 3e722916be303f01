"""What the stored runs add up to, for a monitoring system. No label names a user or holds their text."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from spinwatch_queries.reads.scope import query
from spinwatch_queries.store import Store

OTHER = "other"
MOST_PAIRS = 100  # of an agent and a model, a kind of finding or a guard

_NAME = re.compile(r"([\w.:-]{1,64}( [\w.:-]{1,20}){0,4})?")
_ID = re.compile(r"(?!20\d{6}\b)(?<![\da-f])(?:[\da-f]{8}|[a-f]*\d{5})", re.IGNORECASE)  # A date is no id.
_BESIDE_MODEL = re.compile(r"^.*/|@.*|^(ft:[^:]*):.*")  # a path, a version, and the owner of a fine-tune

Pair = tuple[str, str]


class Total(NamedTuple):
    metric: str
    labels: Mapping[str, str]
    is_recent: bool  # of the last 24 hours, and not of all that is stored
    value: float


# Each query's `name` column becomes this label. Its amounts are named `METRIC` or `METRIC LABEL VALUE`.
_QUERIES = {"spend": "model", "findings": "kind", "guards": "guard"}


def totals(store: Store) -> list[Total]:
    """An amount that is unknown for all of a pair's runs is left out."""
    return [total for name, label in _QUERIES.items() for total in _totals(store, name, label)]


def _totals(store: Store, file: str, label: str) -> Iterator[Total]:
    text = query("totals/names") + query(f"totals/{file}")
    rows, activity = [], defaultdict[Pair, list[float]](lambda: [0, 0])
    for amounts in store.rows(dict, text):
        agent, name, is_recent = map(amounts.pop, ("agent_name", "name", "is_recent"))
        pair = _plain(agent.partition("/")[0]), _plain(_BESIDE_MODEL.sub(r"\1", name))
        rows.append((pair, is_recent, amounts))
        activity[pair][not is_recent] += next(iter(amounts.values()))
    named = set(sorted(activity, key=lambda pair: (activity[pair], pair), reverse=True)[:MOST_PAIRS])

    sums = defaultdict[tuple[Pair, str, bool], float](float)
    for pair, is_recent, amounts in rows:
        shown = pair if pair in named else (OTHER, OTHER)
        for column, amount in amounts.items():
            if amount is not None:
                sums[shown, column, False] += amount
                sums[shown, column, True] += amount * is_recent
    for ((agent, name), column, is_recent), amount in sums.items():
        metric, *further = column.split()
        yield Total(metric, {"agent": agent, label: name} | dict(pairwise(further)), is_recent, amount)


def _plain(name: str) -> str:
    """A name is kept only if it is short, and holds no address, long number or id."""
    return name if _NAME.fullmatch(name) and not _ID.search(name) else OTHER
