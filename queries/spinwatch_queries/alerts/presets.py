"""Ready-made rules. Each is an ordinary query in `sql/presets/`, with a threshold and an agent to fill in."""

from dataclasses import dataclass

from clickhouse_connect.driver.binding import format_str

from spinwatch_queries import sql_files, units
from spinwatch_queries.store import Store

# As an array in SQL, these go before an exact cost, a lower bound, an estimate, and one that is both.
_MARKS = [
    f"{units.mark(lower_bound, estimate)} ".lstrip() for estimate in (False, True) for lower_bound in (False, True)
]
# A run that is imported long after it ended is history, and no news.
_IS_RECENT = """run_id IN (
    SELECT run_id FROM runs
    WHERE received_at > now() - INTERVAL 1 DAY AND (source = '' OR ended_at > now() - INTERVAL 1 DAY)
)"""

# Some presets watch a kind of finding, and hold this measure of a run's findings against their threshold.
_OF_FINDINGS = {
    "spiral": ("rejection_spiral", "(SELECT max(rejections) FROM runs WHERE run_id = {run_id:String})"),
    "reread": ("cache_reread", "sum(wasted_tokens)"),
    "stall": ("no_progress", "max(length(span_ids))"),
    "unverified_answer": ("unverified_answer", "count()"),
}


@dataclass(frozen=True)
class Preset:
    name: str
    title: str
    condition: str  # {} stands for the threshold
    unit: str
    default: float

    @property
    def finding_kind(self) -> str:
        return _OF_FINDINGS.get(self.name, ("", ""))[0]

    def sql(self, threshold: float | None, agent: str) -> str:
        return sql_files.load(__package__, f"presets/{self.name}").format(
            threshold=f"{self.or_default(threshold):.15g}",
            threshold_in_words=self._in_words(threshold),
            marks=_MARKS,
            is_recent=_IS_RECENT,
            of_agent=format_str(agent and f" of {agent}"),
            agent_matches=_agent_matches(agent),
        )

    def threshold_met_by(self, store: Store, run_id: str) -> float:
        """Return the default, or less if this run's findings would not reach it."""
        kind, measure = _OF_FINDINGS[self.name]
        found = "FROM findings WHERE run_id = {run_id:String} AND kind = {kind:String}"
        [measured] = store.column(f"SELECT if(count() > 0, {measure}, NULL) {found}", {"run_id": run_id, "kind": kind})
        if measured is None:
            return self.default
        step = 10 ** (len(str(measured)) - 1)
        return min(self.default, int(measured // step * step))

    def describe(self, threshold: float | None, agent: str) -> str:
        return self.condition.format(self._in_words(threshold)) + (f", for {agent}" if agent else "")

    def _in_words(self, threshold: float | None) -> str:
        value = self.or_default(threshold)
        return units.usd(value) if self.unit == "dollars" else f"{value:,.15g}"

    def or_default(self, threshold: float | None) -> float:
        return self.default if threshold is None else threshold


PRESETS = {
    preset.name: preset
    for preset in (
        Preset("spiral", "Rejection spiral", "A run spirals, with {} or more rejections", "rejections", 3),
        Preset("reread", "Re-read waste", "A run reads {} or more tokens again", "tokens", 20_000),
        Preset("stall", "Stall", "A run makes no progress for {} or more tool steps", "steps", 3),
        Preset(
            "unverified_answer",
            "Unverified answer",
            "An answer goes out although a guard objected, with {} or more such findings in its run",
            "findings",
            1,
        ),
        Preset("context_size", "Large context", "A run's prompt reaches {} tokens", "tokens", 150_000),
        Preset("run_budget", "Run over budget", "A run costs more than {}", "dollars", 5),
        Preset(
            "refusal", "Stopped by a limit", "A gateway or brake stops a run that has cost {} or more", "dollars", 0
        ),
        Preset("daily_spend", "Daily spend", "A day (UTC) costs more than {}", "dollars", 100),
        Preset(
            "cache_hit_rate",
            "Falling cache hit rate",
            "An agent's hit rate in the last hour is {} or more points below the week before",
            "points",
            20,
        ),
        Preset("silent_guard", "Guard gone silent", "A guard has not run in its agent's last {} runs", "runs", 5),
        Preset("no_data", "No data", "No run has sent a span for {} minutes", "minutes", 30),
    )
}


def finding_query(kind: str, agent: str) -> str:
    """Write a query for any kind of finding, also one that has no preset."""
    template = sql_files.load(__package__, "finding")
    return template.format(kind=format_str(kind), is_recent=_IS_RECENT, agent_matches=_agent_matches(agent))


def _agent_matches(agent: str) -> str:
    return f"agent = {format_str(agent)}" if agent else "true"
