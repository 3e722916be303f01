"""Replay recorded runs under a change, and price the result.

    replays = Replays(choose(store, ReadScope(), settings), partial(replay_batch, store, prices))
    result, best = replays.predict(Changes(compact_at=100_000)), plan.search(replays)

A caller that reaches the store through a collector gives `Replays` its own way to call `replay_batch`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import msgspec

from spinwatch.core.prices import Prices
from spinwatch.core.segments import digest
from spinwatch_queries.collecting import gc_paused
from spinwatch_queries.store import Store
from spinwatch_queries.what_if import stored
from spinwatch_queries.what_if.changes import Changes, Result
from spinwatch_queries.what_if.choice import Agent, Chosen, Group
from spinwatch_queries.what_if.replay import Replay


@gc_paused()
def replay_batch(store: Store, prices: Prices, agent: Agent, groups: list[Group], tried: list[Changes]) -> list[Result]:
    """Replay only what the store keeps no result for."""
    besides = {changes: _besides_the_runs(agent, changes) for changes in tried}
    stamps = [{changes: group.stamp and group.stamp + besides[changes] for changes in tried} for group in groups]
    kept = stored.read_kept(store, list({stamp for own in stamps for stamp in own.values() if stamp}), tried)
    missing = [[changes for changes, stamp in own.items() if (stamp, changes) not in kept] for own in stamps]
    run_ids = [run_id for group, due in zip(groups, missing, strict=True) if due for run_id in group.run_ids]
    runs, totals, new = stored.read_runs(store, run_ids, agent.exempt_tools, prices), _empty(tried), []
    for group, own, due in zip(groups, stamps, missing, strict=True):
        results = _empty(due)
        for session in filter(None, ([runs[id_] for id_ in run_ids if id_ in runs] for run_ids in group.sessions)):
            replay = Replay(session, prices, agent)
            for changes, result in results.items():
                result.add(replay.under(changes))
        for changes, stamp in own.items():
            totals[changes].add(results.get(changes) or kept[stamp, changes])
        # Another model's prices may change at any time.
        new += [(group.sessions[0][0], own[one], results[one]) for one in due if group.stamp and not one.model]
    stored.keep(store, new, runs)
    return list(totals.values())


def _empty(tried: Sequence[Changes]) -> dict[Changes, Result]:
    return {changes: Result(changes=changes) for changes in tried}


def _besides_the_runs(agent: Agent, changes: Changes) -> str:
    """Return a digest of what else a result depends on."""
    read = [getattr(agent, option.reads) for option in changes.options if option.reads]
    return digest(msgspec.json.encode([agent.program, agent.owns_code, agent.exempt_tools, read], order="sorted"))


@dataclass
class Replays:
    chosen: Chosen
    replay: Callable[[Agent, list[Group], list[Changes]], list[Result]]
    progress: Callable[[int, int], object] | None = None  # It is told the runs done, and the runs in all.

    @property
    def agents(self) -> list[Agent]:
        return list(dict.fromkeys(agent for agent, _ in self.chosen.batches))

    def predict(self, changes: Changes) -> Result:
        changes.check()
        results = self.each({agent: [changes] for agent in self.agents})
        return reduce(Result.add, [own[changes] for own in results.values()], Result(changes=changes))

    def each(self, tried: Mapping[Agent, Sequence[Changes]]) -> dict[Agent, dict[Changes, Result]]:
        """Read the runs of these agents once, and replay them under each of their sets of changes."""
        results = {agent: _empty(own) for agent, own in tried.items()}
        batches = [(agent, groups) for agent, groups in self.chosen.batches if tried.get(agent)]
        sizes = [sum([len(group.run_ids) for group in groups]) for _, groups in batches]
        for at, (agent, groups) in enumerate(batches):
            if self.progress:
                self.progress(sum(sizes[:at]), sum(sizes))
            for part in self.replay(agent, groups, list(results[agent])):
                results[agent][part.changes].add(part)
        return results
