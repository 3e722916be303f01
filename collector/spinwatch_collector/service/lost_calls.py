"""The calls that a killed gateway had charged and not yet stored."""

from contextlib import suppress

from spinwatch_collector.service.services import Services
from spinwatch_queries.errors import UserError
from spinwatch_queries.keys.ledger import FILE, open_ledger


def mark_lost_calls(services: Services) -> None:
    """Mark their runs as incomplete. This is no operation, since beside a live gateway its calls are not lost."""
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
