"""Operations on the gateway's keys."""

from contextlib import suppress

from spinwatch_collector.service.services import Services
from spinwatch_queries.errors import UserError
from spinwatch_queries.keys.ledger import FILE, Key, NewKey, open_ledger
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


def mark_lost_calls(services: Services) -> None:
    """Mark the runs of the calls that a killed gateway had charged and not yet stored."""
    if not (services.folder / FILE).exists():
        return
    with suppress(UserError), open_ledger(services.folder) as ledger:  # a full disk must not stop the command
        if lost := ledger.unstored():
            # These take 0.1 s to load, which other commands should not pay.
            from spinwatch_collector.gateway.outbox import notes_of
            from spinwatch_collector.inputs.otlp.decode import decode_json
            from spinwatch_collector.service.operations.importing import store_spans

            services.analyser.touch(store_spans(services, decode_json(notes_of(lost)).spans).changed_runs)
            ledger.forget([call[0] for call in lost])
