"""What the analysis says about a run: one row of `run_rows`, replaced whole, so late spans can withdraw a finding."""

from collections.abc import Iterable

import msgspec

from spinwatch_queries import units
from spinwatch_queries.bill import BillLine, DearItem
from spinwatch_queries.grouping import grouped

ONLY_MINOR = "Nothing was found but re-reads that are small or that you cannot prevent."
COST = "cost"  # among kinds of finding, where a blind spot concerns the price
SPIRAL = "rejection_spiral"
WRONG_ANSWERS = ["unsupported_claim", "unverified_answer"]  # kinds of finding that outweigh any waste


class Finding(msgspec.Struct, kw_only=True):
    kind: str
    cause: str
    summary: str  # one sentence
    fix: str  # one or two sentences
    fingerprint: str  # equal for findings that one fix would cure
    span_ids: list[str]  # the evidence; for a cache_reread, the call that paid comes first
    first_turn: int  # turns number a run's counted model calls from 1
    last_turn: int
    wasted_tokens: int | None = None
    wasted_usd: float | None = None
    wasted_seconds: float | None = None
    estimated: bool = False
    subjects: list[str] = []  # the guards or tools involved
    # cache_reread only
    earlier_run_id: str = ""  # the call whose cache was lost
    earlier_span_id: str = ""
    old_segment: str = ""  # the first segment that differs; one is empty when a segment was added or removed
    new_segment: str = ""
    segment_index: int | None = None
    rejection_span_id: str = ""
    beyond_control: bool = False  # the reader can change nothing, so it ranks last
    minor: bool = False  # too small or beyond control, so it is in no verdict and calls for no attention

    @property
    def is_waste(self) -> bool:
        return self.kind not in WRONG_ANSWERS


def weight(*findings: Finding) -> tuple[float, ...]:
    """Say how much findings matter together. Whatever ranks a run's findings sorts by this, so that all agree."""
    return (
        not all(finding.is_waste for finding in findings),
        not all(finding.beyond_control or finding.minor for finding in findings),
        sum(finding.wasted_usd or 0 for finding in findings),
        sum(finding.wasted_tokens or 0 for finding in findings),
        sum(finding.wasted_seconds or 0 for finding in findings),
    )


def by_fix(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Group the findings that one fix would cure, with the weightiest group first."""
    groups = grouped(findings, lambda finding: finding.fingerprint)
    return sorted(groups.values(), key=lambda group: weight(*group), reverse=True)


class Spend(msgspec.Struct, kw_only=True):
    """A run's counted calls to one model in one quarter of an hour, so days can be cut in any time zone."""

    start_ns: int
    model: str
    calls: int
    unpriced_calls: int  # have usage but no price, and are not local
    calls_without_usage: int
    input_tokens: int | None
    cache_reported_tokens: int  # the input tokens of calls that reported a cache count: the base of a hit rate
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    cost_usd: float | None
    wasted_tokens: int | None
    wasted_usd: float | None
    partial_calls: int = 0  # their counts are incomplete
    cost_is_lower_bound: bool = False
    cost_is_estimate: bool = False


class GuardTally(msgspec.Struct, kw_only=True):
    """One guard in one run. A guard that was declared and never ran has no checks."""

    name: str
    checks: int = 0
    rejections: int = 0
    modifications: int = 0
    errors: int = 0
    retries: int = 0
    retry_usd: float | None = None
    retry_seconds: float = 0.0
    undoes: list[str] = []  # guards whose edits it reverted
    shadow_checks: int = 0  # those of `checks` that could only pass
    shadow_rejections: int = 0  # and those of them that would have rejected


class RunSummary(msgspec.Struct, kw_only=True):
    run_id: str
    start_ns: int
    end_ns: int
    received_us: int  # the latest arrival among the spans analysed
    analysed_us: int  # when those spans were read; the latest analysis wins
    hidden: bool  # holds no agent work, as a plain web trace; FINAL leaves such rows out
    agent: str
    version: str
    session_id: str
    title: str
    project: str
    user_id: str = ""
    tags: list[str] = []
    outcome: str = ""  # success, failure or aborted; empty when unknown
    source: str
    models: list[str]
    span_count: int
    llm_calls: int
    failed_calls: int
    tool_calls: int
    rejections: int
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    cost_is_lower_bound: bool
    cost_is_estimate: bool = False  # the cost is exact when both are false
    cost_note: str = ""  # why it is not exact, in a few words
    unpriced_models: list[str]
    calls_without_usage: int
    wasted_tokens: int | None
    wasted_usd: float | None
    wasted_seconds: float | None
    verdict: str  # the run's waste and its cause in one sentence; empty when nothing was found
    fix: str
    stopped_by: str  # the brake that acted, if one did
    blind_spots: list[str]  # what could not be checked, each with its remedy
    blind_kinds: list[list[str]] = []  # for each of those, the kinds of finding that it concerns, or COST
    unchecked: list[str] = []  # the kinds of finding that could not be looked for at all, or COST
    dropped_spans: int = 0  # at least this many never arrived
    findings: list[Finding]  # in order of turns
    spend: list[Spend]
    guards: list[GuardTally]
    bill: list[BillLine] = []  # the dearest first
    dearest: list[DearItem] = []
    called_tools: list[str] = []

    def waste_in_usd(self, *findings: Finding) -> str:
        """Say what these findings wasted, or else the whole run, with the mark that a part of its cost must have."""
        usd = sum(finding.wasted_usd or 0 for finding in findings) if findings else self.wasted_usd
        estimate = self.cost_is_estimate or any(finding.estimated for finding in findings or self.findings)
        return units.usd(usd, self.cost_is_lower_bound, estimate) if usd else ""

    @property
    def needs_attention(self) -> bool:
        return not all(finding.minor for finding in self.findings)

    @property
    def is_uncounted(self) -> bool:
        """Say whether its token counts are lower bounds."""
        return bool(self.calls_without_usage or self.dropped_spans) or any(part.partial_calls for part in self.spend)


class RunRow(RunSummary, kw_only=True):
    """The stored row adds what only queries need, and what grows with the run and so is read only on request."""

    repository: str = ""  # the project, but one for all the worktrees of a repository
    context: list[list[int]]  # by turn, the prompt's tokens in the order of bill.PROMPT_PARTS; empty where unknown
    replayable: str = ""  # what a what-if needs of the run, as `analysis.replayable` writes it
