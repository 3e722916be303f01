"""Operations that rebuild what is stored."""

from copy import copy

from spinwatch_collector.service.operations import operation
from spinwatch_collector.service.services import Services
from spinwatch_queries.reads.runs import spend_gaps
from spinwatch_queries.store import upkeep


@operation
def reanalyse_runs(services: Services) -> int:
    services.analyser.touch(upkeep.all_runs(services.store))
    services.analyser.settle()
    return int(services.store.column("SELECT count() FROM runs")[0])


@operation
def reprice_calls(services: Services) -> int:
    services.config.renew_prices()
    prices, changed_calls = services.config.price_list, 0
    for calls in upkeep.priced_spans(services.store):
        changed = []
        for call in calls:
            before = copy(call)
            prices.apply(call)
            if call != before:
                call.received_us += 1  # newer than the old row, without renewing its retention
                changed.append(call)
        services.store.insert("span_rows", changed)
        services.analyser.touch({call.run_id for call in changed})
        changed_calls += len(changed)
    services.analyser.settle()
    return changed_calls


@operation
def missing_prices(services: Services) -> tuple[list[str], str]:
    """Return the models that have no price, and the file that the prices come from."""
    return spend_gaps(services.store).unpriced_models, str(services.config.file)
