"""Which runs a page is about, and what there is to choose from."""

import time
from string import Template
from typing import Any

import msgspec

from spinwatch_queries.sql_files import load
from spinwatch_queries.store import Store
from spinwatch_queries.summary import WRONG_ANSWERS

_LABELS = """({tag:String} = '' OR has(tags, {tag:String}))
    AND ({user:String} = '' OR user_id = {user:String})
    AND ({outcome:String} = '' OR outcome = {outcome:String})"""
SCOPE = "end_ns >= {since_ns:Int64} AND ({agent:String} = '' OR agent = {agent:String}) AND " + _LABELS
# Waste in dollars, with a minute at ten cents, and a million tokens at a dollar where they were free or unpriced.
SCORE = "coalesce(nullIf(wasted_usd, 0), wasted_tokens / 1e6, 0) + coalesce(wasted_seconds, 0) / 600"
# For a scan of every run. The default of 1 MB suits long texts, and makes such a scan take a third longer.
_LARGE_BLOCKS = "SETTINGS preferred_block_size_bytes = 32000000"


class ReadScope(msgspec.Struct, frozen=True):
    """Runs that were still going at `since_ns` or began later. Each counts whole."""

    since_ns: int = 0
    agent: str = ""
    tag: str = ""
    user: str = ""
    outcome: str = ""

    def bind(self, **more: object) -> dict[str, Any]:
        return msgspec.structs.asdict(self) | more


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


def query(name: str, **clauses: str) -> str:
    """Load a `.sql` file, and fill in `$scope`, `$score` and its other clauses. These are our SQL, never input."""
    shared = {
        "labels": _LABELS,
        "scope": SCOPE,
        "score": SCORE,
        "large_blocks": _LARGE_BLOCKS,
        "outcome_columns": load(__package__, "outcome_columns"),
    }
    return Template(load(__package__, name)).substitute(shared | clauses)


def agents(store: Store, scope: ReadScope) -> list[AgentRuns]:
    """Every agent in the store, the busiest first."""
    return store.rows(AgentRuns, query("agents"), scope.bind())


def last_analysis(store: Store) -> int:
    """The result changes whenever any run does."""
    return int(store.column("SELECT max(analysed_us) FROM run_rows")[0])


ANY_FINDING, NO_FINDING = "any", "none"

_FLAGGED = "has(findings.minor, false)"
_WRONG_FIRST = f"1e9 * hasAny(findings.kind, {WRONG_ANSWERS})"
SORT_KEYS = {
    "waste": f"if({_FLAGGED}, 1 + {_WRONG_FIRST} + ({SCORE}), 0)",
    "started": "start_ns",
    "duration": "end_ns - start_ns",
    "turns": "llm_calls",
    "cost": "cost_usd",
}

# These must match the text indexes, by_unescaped_word, or every span is read.
_UNESCAPED = Template(
    r"""coalesce(nullIf(JSONExtractString(if(match($text, '^[[{"]'), """
    r"""concat('"', translate($text, '"\n\r\t', '/   '), '"'), '')), ''), $text)"""
).substitute
_OF_SPAN = f"concatWithSeparator(' ', agent, subject, reason, {_UNESCAPED(text='input')}, {_UNESCAPED(text='output')})"
SPAN_HAS_WORDS = f"hasAllTokens({_OF_SPAN}, {{search:String}})"
TEXT_HAS_WORDS = f"hasAllTokens({_UNESCAPED(text='text')}, {{search:String}})"

_FINDING_CONDITIONS = {ANY_FINDING: _FLAGGED, NO_FINDING: f"NOT {_FLAGGED}"}
_CONDITIONS = {
    "model": "has(models, {model:String})",
    "version": "version = {version:String}",
    "project": "has([project, basename(project), repository, basename(repository)], {project:String})",
    "session": "session_id = {session:String}",
    "finding": "has(findings.kind, {finding:String})",
    "fingerprint": "has(findings.fingerprint, {fingerprint:String})",
    "guard": "has(guards.name, {guard:String})",
    "search": query("search", spans=SPAN_HAS_WORDS, texts=TEXT_HAS_WORDS),
}


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """Which runs of a scope, in which order. An empty filter is off."""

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


def selecting(name: str, scope: ReadScope, selection: Selection, **more: int) -> tuple[str, dict[str, Any]]:
    values = msgspec.structs.asdict(selection)
    conditions = {field: condition for field, condition in _CONDITIONS.items() if values[field]}
    if selection.finding in _FINDING_CONDITIONS:
        conditions["finding"] = _FINDING_CONDITIONS[selection.finding]
    text = query(
        name,
        filters=" AND ".join(conditions.values()) or "true",
        key=SORT_KEYS[selection.sort],
        direction="ASC" if selection.ascending else "DESC",
    )
    return text, scope.bind(**{field: values[field] for field in conditions}, **more)
