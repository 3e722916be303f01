"""Operations that bring what is stored up to date."""

from copy import copy

from spinwatch_collector.service.services import Services
from spinwatch_queries.reads.runs import spend_gaps
from spinwatch_queries.store import upkeep


def settle(services: Services) -> None:
    """Wait until what has been stored so far is analysed."""
    services.analyser.settle()


def catch_up(services: Services) -> None:
    """Analyse what an interrupted import stored. A running collector would take minutes to notice it."""
    services.analyser.settle(upkeep.stale_runs(services.store))


def reanalyse_runs(services: Services) -> int:
    services.analyser.settle(upkeep.all_runs(services.store))
    return int(services.store.column("SELECT count() FROM runs")[0])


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


def missing_prices(services: Services) -> tuple[list[str], str]:
    """Return the models that have no price, and the file that the prices come from."""
    return spend_gaps(services.store).unpriced_models, str(services.config.file)
