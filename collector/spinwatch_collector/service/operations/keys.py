"""Operations on the gateway's keys."""

from spinwatch_collector.service.services import Services
from spinwatch_queries.keys.ledger import Key, NewKey, open_ledger
from spinwatch_queries.keys.limits import Limits


def create_key(services: Services, limits: Limits, agent: str) -> NewKey:
    with open_ledger(services.folder) as ledger:
        return ledger.create(limits, agent)


def list_keys(services: Services) -> list[Key]:
    with open_ledger(services.folder) as ledger:
        return ledger.listed()


def revoke_key(services: Services, name: str) -> Key:
    with open_ledger(services.folder) as ledger:
        return ledger.revoke(name)
