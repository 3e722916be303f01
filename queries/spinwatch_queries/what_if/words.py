"""A change and its result, as people read them."""

from collections.abc import Callable

from spinwatch_queries import units
from spinwatch_queries.analysis.replayable import Ending
from spinwatch_queries.findings.diagnosis import names
from spinwatch_queries.what_if.changes import OPTIONS, Changes, Result, flag

ASSUMPTION = (
    "This assumes that the agent takes the same steps and writes the same replies; the cautious end of a range adds "
    "what it is likely to fetch again."
)
_ABOUT = units.mark(estimate=True)  # A replay gives an estimate, even of a run whose cost is exact.
_ENDINGS: dict[Ending, str] = {
    "succeeded": "went on to succeed",
    "answered": "went on to give an answer that nothing checked",
    "failed": "failed anyway",
    "unknown": "ended with no sign of the outcome",
}
NO_PLAN = "No change that you can make would save 1% or more."


def title(changes: Changes) -> str:
    text = ", and ".join(OPTIONS[name].phrase(value) for name, value in changes.given.items())
    return text[:1].upper() + text[1:]


def options(changes: Changes) -> str:
    """Spell the changes as `spinwatch what-if` takes them."""
    return " ".join(flag(name) + f" {value}" * (value is not True) for name, value in changes.given.items())


def risk(changes: Changes) -> str:
    return " ".join(filter(None, [OPTIONS[name].risk for name in changes.given]))


def between(low: float, high: float, unit: Callable[[float], str] = units.usd) -> str:
    return " to ".join(dict.fromkeys(map(unit, (low, high))))


def effect(result: Result) -> str:
    """Say in one sentence what the change saves, or that it costs more."""
    if result.runs_unjudged == result.runs and not result.runs_changed:
        return f"This cannot be judged: {_lack(result)}."
    if not result.runs_changed:
        return "This would change nothing."
    saving, cost = result.saving_usd, result.cost_usd
    time = f"{_ABOUT} {units.seconds(abs(result.saving_seconds))} of model time" if result.saving_seconds else ""
    if saving is None and result.would_cost_usd is not None:
        would_cost = units.usd(result.would_cost_usd, result.cost_is_lower_bound, estimate=True)
        return f"This would cost {would_cost}; what the runs cost now is unknown."
    if not cost or not saving:
        tokens = result.saving_tokens and f"{_ABOUT} {units.tokens(abs(result.saving_tokens))} uncached tokens"
        if not (amounts := " and ".join(filter(None, [time, tokens or ""]))):
            return "This would cost the same."
        return f"This would {'save' if result.saving_tokens >= 0 else 'add'} {amounts}."
    low = saving if result.saving_low_usd is None else result.saving_low_usd
    ends = sorted(map(abs, (saving if low < 0 < saving else low, saving)))
    share = between(ends[0], ends[1], lambda usd: f"{usd / cost:.0%}" if usd >= 0.005 * cost else "under 1%")
    if saving < 0:
        return f"This would cost {_ABOUT} {between(ends[0], ends[1])} more ({share}) than {units.cost(result)}."
    also = f", and {time}" if result.saving_seconds > 0 else ""
    risky = f", or cost {_ABOUT} {units.usd(-low)} more if the agent fetches again what it lost" if low < 0 else ""
    return f"This would save {_ABOUT} {between(ends[0], ends[1])} of {units.cost(result)} ({share}){also}{risky}."


def together(result: Result, lead: str = "Together, these") -> str:
    return f"{lead}{effect(result).removeprefix('This')}"


def of_runs(result: Result) -> str:
    return units.count(result.runs, "run") + f", {units.cost(result)}" * bool(result.cost_usd)


def caveats(result: Result) -> list[str]:
    """Say what the change costs besides money, and what the figure leaves out."""
    changes, notes = result.changes, []
    if result.runs_stopped:
        counts = result.stopped_endings
        endings = [f"{counts[name]:,} {phrase}" for name, phrase in _ENDINGS.items() if name in counts]
        notes.append(f"It stops {result.runs_stopped:,} of {units.count(result.runs, 'run')}: {', '.join(endings)}.")
    if result.runs_changed:
        notes += filter(None, [risk(changes), *result.assumed[:3]])
    left = {"that you cannot prevent": result.beyond_control_usd, "whose cause is unknown": result.unknown_cause_usd}
    if amounts := [f"{_ABOUT} {units.usd(usd)} of re-reads {why}" for why, usd in left.items() if usd]:
        notes.append(f"The figure leaves out {', and '.join(amounts)}.")
    if result.dropped_tools:
        notes.append(f"Never called: {names(result.dropped_tools, 5)}.")
    if result.cost_usd and (added := (result.would_cost_usd or 0) + (result.saving_usd or 0) - result.cost_usd) > 1e-6:
        notes.append(f"The calls that have no price now would cost a further {_ABOUT} {units.usd(added)}.")
    if result.runs_dearer and (result.saving_usd or 0) > 0:
        notes.append(f"It would make {units.count(result.runs_dearer, 'run')} dearer.")
    if result.runs_unjudged and (result.runs_changed or result.runs_unjudged < result.runs):
        notes.append(f"On {units.count(result.runs_unjudged, 'run')} it could not be judged: {_lack(result)}.")
    return notes


def _lack(result: Result) -> str:
    return "the record lacks " + " or ".join(result.lacking)
