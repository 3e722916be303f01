"""A run's findings as one sentence, and what to change first."""

from msgspec.structs import replace

from spinwatch_queries import prose, units
from spinwatch_queries.findings.diagnosis import Diagnosis, elapsed, wasted
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.summary import Finding, RunSummary, by_fix, weight

_MOST_CLAUSES = 2
_LONG_TOKENS, _LEAST_CALLS, _LEAST_USD, _LEAST_SHARE = 100_000, 10, 2.0, 0.5
_COMPACT = "Compacting sooner may save a part of that: `spinwatch what-if` gives the size, the setting and the saving."


def add_verdict(summary: RunSummary, found: list[tuple[Finding, Diagnosis]]) -> None:
    major = {id(finding): diagnosis for finding, diagnosis in found if not finding.minor}
    if not major:
        return
    worst = by_fix(finding for finding, _ in found if not finding.minor)[:_MOST_CLAUSES]
    clauses, told, has_tokens = [], 0, False
    for group in sorted(worst, key=lambda group: min((f.is_waste, f.beyond_control, f.first_turn) for f in group)):
        diagnosis = major[id(max(group, key=weight))]
        clause = diagnosis.headline or diagnosis.summary.removesuffix(".")
        if diagnosis.together and len(group) > 1:
            clause = diagnosis.together(group)
        clauses.append(clause[0].lower() + clause[1:])
        told += len(group) if diagnosis.together else 1
        has_tokens |= bool(diagnosis.together)
    sentence = ", and ".join(clauses)
    if untold := len(major) - told:
        sentence += f" (plus {units.count(untold, 'other finding')})"
    if cost := _cost(summary if len(major) == len(found) else _wasting(summary, list(major.values())), has_tokens):
        sentence += f", wasting {cost}"
    # Beside a real fix, "you cannot change this" would seem to take it back.
    fixes = [group[0].fix for group in worst if not group[0].beyond_control] or [worst[0][0].fix]
    summary.verdict, summary.fix = sentence[0].upper() + sentence[1:] + ".", prose.joined(fixes)


def _wasting(summary: RunSummary, diagnoses: list[Diagnosis]) -> RunSummary:
    """Give the run the waste of only these findings."""
    wastes = wasted(diagnoses).values()
    usd, tokens = units.total(waste.usd for waste in wastes), units.total(waste.tokens for waste in wastes)
    return replace(summary, wasted_usd=usd, wasted_tokens=tokens, wasted_seconds=elapsed(wastes))


def _cost(run: RunSummary, has_tokens: bool) -> str:
    parts = [f"{run.waste_in_usd()} of {units.cost(run)}"] if run.wasted_usd else []
    if run.wasted_seconds and run.wasted_seconds >= 1:
        duration = "" if parts else f" of {units.seconds((run.end_ns - run.start_ns) / 1e9)}"
        parts.insert(0, units.seconds(run.wasted_seconds) + duration)
    if not parts and not has_tokens and run.wasted_tokens:
        parts.append(f"{units.tokens(run.wasted_tokens)} tokens")
    return " and ".join(parts)


def add_long_context(summary: RunSummary, run: RecordedRun) -> None:
    """Say that a run was dear for the context that it carried. That is no waste, and so it is no finding."""
    long = [turn for turn in run.chat_turns if turn.size > _LONG_TOKENS and turn.earlier]
    usd = sum([turn.call.cost_usd or 0 for turn in long])
    if len(long) >= _LEAST_CALLS and usd >= max(_LEAST_USD, _LEAST_SHARE * (summary.cost_usd or 0)):
        sizes = f"{units.tokens(min(turn.size for turn in long))} to {units.tokens(max(turn.size for turn in long))}"
        cost = units.usd(usd, summary.cost_is_lower_bound, summary.cost_is_estimate)
        said = f"Its context made it dear: {len(long):,} calls of {sizes} tokens cost {cost} of {units.cost(summary)}."
        summary.verdict, summary.fix = f"{summary.verdict} {said}".lstrip(), f"{summary.fix} {_COMPACT}".lstrip()
