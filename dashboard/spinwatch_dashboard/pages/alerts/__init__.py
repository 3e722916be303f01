"""Alert rules: the list with its history, one rule, and the editor. The address says which."""

from contextlib import suppress

from pydantic import ValidationError

from spinwatch_dashboard import context, url
from spinwatch_dashboard.pages import Page
from spinwatch_dashboard.pages.alerts import editor, one_rule, rule_list
from spinwatch_dashboard.widgets import notice
from spinwatch_queries.alerts import saved_rules
from spinwatch_queries.alerts.rules import Version


def show_page() -> None:
    current, name = context.current(), url.get("rule")
    entry = saved_rules.by_name(current.store, current.file_rules).get(name)
    editable = entry if entry and entry.origin == "dashboard" else None
    if editable and url.get("edit") and not _opened(name):  # a link can say just edit=1
        editor.open_editor(editable)
    if opened := _opened(name):
        editor.show_editor(editable, opened)
    elif entry:
        one_rule.show_rule(entry)
    elif any(map(url.get, ("preset", "kind", "query"))):
        editor.show_editor(None, None)
    else:
        if name:
            notice(f'No rule is named "{name[:80]}". It may have been deleted.', tone="warn")
        rule_list.show_rules()


def _opened(name: str) -> Version | None:
    with suppress(ValidationError):
        opened = Version.model_validate_json(url.get("edit"))
        return opened if name in ("", opened.rule.name) else None
    return None


PAGE = Page("Alerts", "alerts", "notifications", 30, show_page)
