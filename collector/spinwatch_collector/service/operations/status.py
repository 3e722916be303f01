"""Operations that describe the collector and its store."""

import socket

import msgspec

from spinwatch_collector.gateway.outbox import store_at
from spinwatch_collector.service.services import Services
from spinwatch_queries.reads import runs
from spinwatch_queries.store import deleting


class Status(msgspec.Struct):
    dashboard_url: str
    sign_in_url: str
    store_name: str


def collector_status(services: Services) -> Status:
    return Status(services.dashboard_url, services.sign_in_url, store_at(services.folder, services.store))


def take_probe(services: Services, version: str) -> bool:
    """Say whether the probe run has been analysed, and if so remove it."""
    found = services.store.column("SELECT run_id FROM runs WHERE version = {version:String}", {"version": version})
    deleting.remove_runs(services.store, found)
    return bool(found)


def store_place(services: Services) -> tuple[str, str]:
    """Return the host and the folder of an embedded store. For a ClickHouse server, both are empty."""
    return (socket.gethostname(), str(services.folder.absolute())) if services.store.disk else ("", "")


def spend_gaps(services: Services) -> runs.SpendGaps:
    return runs.spend_gaps(services.store)
