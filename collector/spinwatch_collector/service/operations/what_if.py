"""Operations that replay runs with a change, and judge one that was made."""

from spinwatch_collector.service.services import Services
from spinwatch_queries import what_if
from spinwatch_queries.applied import Applied
from spinwatch_queries.applied.proof import Proof, of_each
from spinwatch_queries.reads.scope import ReadScope
from spinwatch_queries.what_if.changes import Changes, Result
from spinwatch_queries.what_if.choice import Agent, Chosen, Group, choose


def choose_runs(services: Services, scope: ReadScope) -> Chosen:
    services.analyser.settle()
    return choose(services.store, scope, services.config.analysis)


def replay_runs(services: Services, agent: Agent, groups: list[Group], tried: list[Changes]) -> list[Result]:
    return what_if.replay_batch(services.store, services.config.price_list, agent, groups, tried)


def prove_changes(services: Services, made: list[Applied]) -> list[tuple[Applied, Proof]]:
    services.analyser.settle()
    return of_each(services.store, services.config.price_list, made)
