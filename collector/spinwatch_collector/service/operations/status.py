"""Operations that describe the collector, for `doctor` and `wrap`."""

import msgspec

from spinwatch_collector.gateway.outbox import store_at
from spinwatch_collector.service.operations import operation
from spinwatch_collector.service.services import Services
from spinwatch_queries.reads.runs import SpendGaps, spend_gaps
from spinwatch_queries.store import deleting


class Status(msgspec.Struct):
    dashboard_url: str
    sign_in_url: str
    gaps: SpendGaps


@operation
def collector_status(services: Services) -> Status:
    return Status(services.dashboard_url, services.sign_in_url, spend_gaps(services.store))


@operation
def take_probe(services: Services, version: str) -> bool:
    """Say whether the probe run has been analysed, and if so remove it."""
    found = services.store.column("SELECT run_id FROM runs WHERE version = {version:String}", {"version": version})
    deleting.remove_runs(services.store, found)
    return bool(found)


@operation
def dashboard_address(services: Services) -> str:
    return services.dashboard_url


@operation
def store_name(services: Services) -> str:
    return store_at(services.folder, services.store)
