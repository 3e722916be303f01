"""Alert rules: the list with its history, one rule, and the editor. The address says which."""

from spinwatch_dashboard import context, url
from spinwatch_dashboard.pages import Page
from spinwatch_dashboard.pages.alerts import editor, one_rule, rule_list
from spinwatch_queries.alerts import book


def show_page() -> None:
    current = context.current()
    if name := url.get("rule"):
        entry = book.find(current.store, current.file_rules, name)
        if url.get("edit") and entry.origin == "dashboard":
            editor.show_editor(entry)
        else:
            one_rule.show_rule(entry)
    elif any(map(url.get, ("preset", "kind", "query"))):
        editor.show_editor(None)
    else:
        rule_list.show_rules()


PAGE = Page("Alerts", "alerts", "notifications", 30, show_page)
