"""Which runs a query is about, and in which order. The `.sql` files take these clauses from here."""

import time
from string import Template
from typing import Any

import msgspec

from spinwatch_queries.sql_files import load
from spinwatch_queries.store import Store
from spinwatch_queries.summary import WRONG_ANSWERS

ALL = 2**31  # as a limit
ANY_FINDING, NO_FINDING = "any", "none"

_LABELS = """({tag:String} = '' OR has(tags, {tag:String}))
    AND ({user:String} = '' OR user_id = {user:String})
    AND ({outcome:String} = '' OR outcome = {outcome:String})"""
SCOPE = "end_ns >= {since_ns:Int64} AND ({agent:String} = '' OR agent = {agent:String}) AND " + _LABELS
# Waste counts in dollars, with a minute at ten cents, and a million tokens at a dollar where they had no price.
_SCORE = "coalesce(nullIf(wasted_usd, 0), wasted_tokens / 1e6, 0) + coalesce(wasted_seconds, 0) / 600"
# The default of 1 MB suits long texts, and makes a scan of every run take a third longer.
_LARGE_BLOCKS = "SETTINGS preferred_block_size_bytes = 32000000"

# These must match the text indexes, by_unescaped_word, or every span is read.
_UNESCAPED = Template(
    r"""coalesce(nullIf(JSONExtractString(if(match($text, '^[[{"]'), """
    r"""concat('"', translate($text, '"\n\r\t', '/   '), '"'), '')), ''), $text)"""
).substitute
_OF_SPAN = f"concatWithSeparator(' ', agent, subject, reason, {_UNESCAPED(text='input')}, {_UNESCAPED(text='output')})"
SPAN_HAS_WORDS = f"hasAllTokens({_OF_SPAN}, {{search:String}})"
TEXT_HAS_WORDS = f"hasAllTokens({_UNESCAPED(text='text')}, {{search:String}})"


def query(name: str, **clauses: str) -> str:
    """Load a `.sql` file, and fill in `$scope`, `$score` and its other clauses. These are our SQL, never input."""
    text = Template(load(__package__, name))
    return text.substitute(clauses, labels=_LABELS, scope=SCOPE, score=_SCORE, large_blocks=_LARGE_BLOCKS)


_FLAGGED = "has(findings.minor, false)"
_SORT_KEYS = {
    "waste": f"1e9 * hasAny(findings.kind, {WRONG_ANSWERS}) + 1e6 * {_FLAGGED} + {_SCORE}",
    "started": "start_ns",
    "duration": "end_ns - start_ns",
    "turns": "llm_calls",
    "cost": "cost_usd",
}
_FINDING_FILTERS = {ANY_FINDING: _FLAGGED, NO_FINDING: f"NOT {_FLAGGED}"}
_FILTERS = {
    "model": "has(models, {model:String})",
    "version": "version = {version:String}",
    "project": "has([project, basename(project), repository, basename(repository)], {project:String})",
    "session": "session_id = {session:String}",
    "finding": "has(findings.kind, {finding:String})",
    "fingerprint": "has(findings.fingerprint, {fingerprint:String})",
    "guard": "has(guards.name, {guard:String})",
    "search": query("search", spans=SPAN_HAS_WORDS, texts=TEXT_HAS_WORDS),
}


class ReadScope(msgspec.Struct, frozen=True):
    """A scope holds the runs that were still going at `since_ns` or began later. Each counts whole."""

    since_ns: int = 0
    agent: str = ""
    tag: str = ""
    user: str = ""
    outcome: str = ""

    def bind(self, **more: object) -> dict[str, Any]:
        return msgspec.structs.asdict(self) | more


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """A selection filters and sorts the runs of a scope. An empty filter is off."""

    model: str = ""
    version: str = ""
    project: str = ""  # a folder, or its name
    session: str = ""
    finding: str = ""  # a kind, ANY_FINDING or NO_FINDING
    fingerprint: str = ""
    guard: str = ""
    search: str = ""
    sort: str = "started"
    ascending: bool = False

    def query(self, columns: str, scope: ReadScope, limit: int = ALL, offset: int = 0) -> tuple[str, dict[str, Any]]:
        """Return the query for these columns of the selected runs, and its parameters."""
        values = {field: getattr(self, field) for field in _FILTERS if getattr(self, field)}
        filters = _FILTERS | {"finding": _FINDING_FILTERS.get(self.finding, _FILTERS["finding"])}
        condition = " AND ".join([SCOPE, *(filters[field] for field in values)])
        order = f"{_SORT_KEYS[self.sort]} {'ASC' if self.ascending else 'DESC'}"
        text = query("selected_runs", columns=columns, condition=condition, order=order)
        return text, scope.bind(**values, limit=limit, offset=offset)


class AgentRuns(msgspec.Struct):
    agent: str
    runs: int  # in the scope, whatever its agent
    older_runs: int
    versions: int
    priced: bool  # whether any of `runs` has a cost
    first_ns: int  # when the first and the last of `runs` ended
    last_ns: int
    tag_names: list[str]  # these three over all its runs, up to a limit
    users: list[str]
    outcomes: list[str]


def days_ago(days: float | None) -> int:
    """Return a scope's `since_ns`. With no number of days, that is all time."""
    return int(max(0, time.time_ns() - min(days, 1e6) * 86_400e9)) if days else 0


def agents(store: Store, scope: ReadScope) -> list[AgentRuns]:
    """List every agent in the store, the busiest first."""
    return store.rows(AgentRuns, query("agents"), scope.bind())


def last_analysis(store: Store) -> int:
    """The result changes whenever any run does."""
    return int(store.column("SELECT max(analysed_us) FROM run_rows")[0])
