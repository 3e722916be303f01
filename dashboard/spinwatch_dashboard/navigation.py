"""The frame around every page: menu, styles, and what is shown when a page cannot be."""

import pkgutil
from functools import cache
from importlib import import_module
from itertools import groupby

import streamlit as st

from spinwatch_dashboard import clock, context, pages, theme, url
from spinwatch_dashboard.markup import show
from spinwatch_dashboard.widgets import aside, badge, empty, notice
from spinwatch_queries.errors import StoreUnavailable, UserError

RETRY_SECONDS = 5


@cache
def all_pages() -> list[pages.Page]:
    found = [import_module(f"{pages.__name__}.{module.name}").PAGE for module in pkgutil.iter_modules(pages.__path__)]
    return sorted(found, key=lambda page: page.position or 0)


def show_current_page() -> None:
    routes = {
        page: st.Page(page.show, title=page.title, url_path=page.path or None, default=not page.path)
        for page in all_pages()
    }
    chosen = st.navigation(list(routes.values()), position="hidden")
    page = next(page for page in routes if page.path == chosen.url_path)
    st.set_page_config(f"{page.title} · spinwatch", theme.asset("icon.svg"), "wide", initial_sidebar_state=200)
    st.html(theme.style_sheet())
    _menu(routes)
    st.session_state["path"] = page.path
    st.session_state["notices"] = st.container(key="notices")
    try:
        chosen.run()
    except StoreUnavailable:
        empty("The store is down", "ClickHouse cannot be reached. This page comes back by itself when it can.")
        _retry(clock.now_ns())
    except UserError as error:
        notice(str(error), tone="warn")


def _menu(routes: dict[pages.Page, st.Page]) -> None:
    st.logo(theme.asset("logo.svg"), size="large", icon_image=theme.asset("icon.svg"))
    filters = {name: url.get(name) for name in url.CARRIED if url.get(name)}
    listed = [page for page in routes if page.position is not None]
    with st.sidebar:
        for _, group in groupby(listed, lambda page: (page.position or 0) // 10):
            with st.container(gap="xsmall"):
                for page in group:
                    st.page_link(routes[page], icon=f":material/{page.icon}:", query_params=filters, width="stretch")
        with st.container(key="colophon"):
            show(badge("Demo data", "new") if context.current().demo else None, aside(f"Times in {clock.zone().key}"))
            st.html(f"<script>{theme.asset('links.js')}</script>", unsafe_allow_javascript=True)


@st.fragment(run_every=RETRY_SECONDS)
def _retry(failed_ns: int) -> None:
    if clock.now_ns() - failed_ns > 1e9:
        st.rerun()
