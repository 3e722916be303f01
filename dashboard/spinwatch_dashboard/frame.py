"""The frame around every page: menu, styles, and what is shown when a page cannot be."""

from importlib import import_module

import streamlit as st

from spinwatch_dashboard import clock, context, theme, url
from spinwatch_dashboard.ui import aside, badge, empty, show, tag, warning
from spinwatch_queries.errors import StoreUnavailable, UserError
from spinwatch_queries.reads.scope import last_analysis

# Each page has a module in `pages`, whose name is also its path, a title, and the name of a Material symbol.
MENU = [
    [("overview", "Overview", "space_dashboard"), ("runs", "Runs", "list"), ("compare", "Compare", "compare_arrows")],
    [
        ("guards", "Spirals and guards", "cyclone"),
        ("cache", "Cache", "cached"),
        ("progress", "Progress", "conversion_path"),
        ("spend", "Spend", "payments"),
        ("what_if", "What if", "savings"),
    ],
    [("alerts", "Alerts", "notifications"), ("sql", "SQL", "terminal"), ("keys", "Keys", "key")],
]
TITLES = {module: title for group in MENU for module, title, _ in group} | {"run": "Run"}


def draw() -> None:
    pages = {module: _page(module, title) for module, title in TITLES.items()}
    chosen = st.navigation(list(pages.values()), position="hidden")
    st.set_page_config(f"{chosen.title} · spinwatch", theme.asset("icon.svg"), "wide", initial_sidebar_state=200)
    st.html(theme.style_sheet())
    _menu(pages)
    ignored = url.begin(chosen.url_path)
    notices = st.container(key="notices")
    try:
        chosen.run()
    except StoreUnavailable as error:
        empty("The store is down", "This page comes back by itself when the store does.", aside(str(error)))
        url.reload_on_change(lambda: last_analysis(context.current.store), None, every_seconds=3)
    except UserError as error:
        warning(str(error))
    with notices:
        for name, value in ignored.items():
            warning(f"The address has {name}={value[:80]}, which matches nothing here, so it was ignored.")


def apologise(error: Exception) -> bool:
    """Replace Streamlit's own report, which can render trace text quoted by an error as Markdown."""
    empty("This page failed", f"This is a bug in spinwatch ({type(error).__name__}). The server's log has the details.")
    return True


def _page(module: str, title: str) -> st.Page:
    def draw_page() -> None:
        import_module(f"{__package__}.pages.{module}").draw()

    return st.Page(draw_page, title=title, url_path=module.replace("_", "-"), default=module == "overview")


def _menu(pages: dict[str, st.Page]) -> None:
    st.logo(theme.asset("logo.svg"), size="large", icon_image=theme.asset("icon.svg"))
    filters = {name: url.get(name) for name in url.CARRIED if url.get(name)}
    for group in MENU:
        links = st.sidebar.container(gap="xsmall")
        for module, _, icon in group:
            links.page_link(pages[module], icon=f":material/{icon}:", query_params=filters, width="stretch")
    with st.sidebar.container(key="colophon"):
        notes = [f"Times in {clock.zone().key}", "≥ a lower bound", "≈ an estimate", "≳ both"]
        show(tag("p", badge("Demo data", "new")) if context.current.demo else None, map(aside, notes))
