"""Which runs a page is about, and what there is to choose from."""

from string import Template
from typing import Any

import msgspec

from spinwatch_queries.sql_files import load
from spinwatch_queries.store import Store


class Scope(msgspec.Struct, frozen=True):
    """Runs that were still going at `since_ns` or began later. Each counts whole."""

    since_ns: int = 0
    agent: str = ""

    def bind(self, **more: object) -> dict[str, Any]:
        return msgspec.structs.asdict(self) | more


class AgentRuns(msgspec.Struct):
    agent: str
    runs: int  # in the time window
    older_runs: int
    versions: int
    first_ns: int  # when the first and the last of `runs` ended
    last_ns: int


def query(name: str, **clauses: str) -> str:
    """A `.sql` file with `$scope`, `$score` and its other clauses filled in. Clauses are our SQL, never input."""
    shared = {clause: load(__package__, clause).strip() for clause in ("scope", "score")}
    return Template(load(__package__, name)).substitute(shared | clauses)


def agents(store: Store, since_ns: int) -> list[AgentRuns]:
    """Every agent in the store, the busiest first."""
    return store.rows(AgentRuns, query("agents"), {"since_ns": since_ns})


def last_analysis(store: Store) -> int:
    """Changes whenever any run does."""
    return int(store.column("SELECT max(analysed_us) FROM run_rows")[0])
