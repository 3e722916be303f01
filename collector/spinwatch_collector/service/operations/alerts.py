"""Operations on alert rules."""

from spinwatch_collector.service.services import Services
from spinwatch_queries.alerts import preview, rules, saved_rules, status


def list_rules(services: Services) -> list[status.RuleStatus]:
    return status.statuses(services.store, services.config.alerts)


def preview_rule(services: Services, name: str, definition: str | None) -> preview.Preview:
    if definition:
        return preview.preview(services.store, rules.Rule.model_validate_json(definition))
    return preview.preview(services.store, saved_rules.find(services.store, services.config.alerts, name).rule)


def try_rule(services: Services, name: str) -> list[tuple[str, str]]:
    return saved_rules.send_trial(saved_rules.find(services.store, services.config.alerts, name))
