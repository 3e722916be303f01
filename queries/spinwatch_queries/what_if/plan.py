"""Finds the changes that each agent's user can make, and that pay even on the cautious figure.

One pass over the runs tries each value of each change alone. Further passes try the best values together, and drop a
change that adds little to the others.
"""

from functools import reduce

import msgspec

from spinwatch_queries.what_if import Replays, how
from spinwatch_queries.what_if.changes import NO_CHANGE, OPTIONS, Changes, Result
from spinwatch_queries.what_if.choice import Agent

_FIXED_FOR_AN_HOUR = Changes(fix_cache=True, cache_ttl="1h")  # between long pauses, neither pays without the other
_LEAST_SHARE, _LEAST_UNPRICED = 0.01, 0.002


class Advice(msgspec.Struct):
    """One change, with what it would save if it were the only one."""

    agent: str
    result: Result
    how: str  # the setting or code to paste
    settings: dict[str, int | str]  # the keys and values for the program's settings file, if that is all it takes


class AgentPlan(msgspec.Struct):
    agent: Agent
    advice: list[Advice]  # the largest saving first
    together: Result  # with no advice, the runs as recorded


class Plan(msgspec.Struct):
    agents: list[AgentPlan]  # the largest saving first
    total: Result

    def ranked(self) -> list[Advice]:
        """Return the advice for all agents, the largest saving first."""
        advice = [one for plan in self.agents for one in plan.advice]
        return sorted(advice, key=lambda one: worth(one.result), reverse=True)


def search(replays: Replays) -> Plan:
    known = replays.each({agent: [NO_CHANGE, *_candidates(agent)] for agent in replays.agents})
    picked = {agent: _best_of_each(results) for agent, results in known.items()}
    while unsettled := {agent: sets for agent in known if (sets := _settle(picked[agent], known[agent]))}:
        for agent, results in replays.each(unsettled).items():
            known[agent] |= results
    plans = []
    for agent, results in known.items():
        alone = [results[changes] for changes in picked[agent]]
        advice = [Advice(agent.name, one, how.to_make(agent, one), how.settings(agent, one.changes)) for one in alone]
        plans.append(AgentPlan(agent, advice, results[_together(picked[agent])]))
    total = reduce(Result.add, [plan.together for plan in plans], Result(changes=NO_CHANGE))
    return Plan(sorted(plans, key=lambda plan: worth(plan.together), reverse=True), total)


def _candidates(agent: Agent) -> list[Changes]:
    each = [msgspec.convert({name: value}, Changes) for name, option in OPTIONS.items() for value in option.tried]
    return [changes for changes in (*each, _FIXED_FOR_AN_HOUR) if how.can_make(agent, changes)]


def _best_of_each(results: dict[Changes, Result]) -> list[Changes]:
    best: dict[str, Changes] = {}
    for result in sorted(results.values(), key=worth, reverse=True):
        # Cutting short a run that went on to answer would save money by losing the work.
        if worth(result) >= _least(result) and {"succeeded", "answered"}.isdisjoint(result.stopped_endings):
            best.setdefault(" ".join(result.changes.given), result.changes)
    if "fix_cache" in best or "cache_ttl" in best:
        best.pop("fix_cache cache_ttl", None)
    return list(best.values())


def _settle(picked: list[Changes], known: dict[Changes, Result]) -> list[Changes]:
    """Drop from `picked` what adds little to the rest. If that takes more replays, give the sets that they need."""
    while len(picked) > 1:
        whole, without = _together(picked), {one: _together([c for c in picked if c != one]) for one in picked}
        if missing := [changes for changes in (whole, *without.values()) if changes not in known]:
            return missing
        weakest = max(picked, key=lambda one: worth(known[without[one]]))
        if worth(known[whole]) - worth(known[without[weakest]]) >= _least(known[whole]) / 2:
            break
        picked.remove(weakest)
    return []


def _together(picked: list[Changes]) -> Changes:
    return Changes(**{name: value for changes in picked for name, value in changes.given.items()})


def worth(result: Result) -> float:
    """Return the cautious saving. Where nothing was paid, a minute counts as $0.10, and a million tokens as $1."""
    if result.cost_usd:
        return result.saving_low_usd or 0.0
    return result.saving_low_seconds / 600 + result.saving_low_tokens / 1e6


def _least(result: Result) -> float:
    return _LEAST_SHARE * result.cost_usd if result.cost_usd else _LEAST_UNPRICED
