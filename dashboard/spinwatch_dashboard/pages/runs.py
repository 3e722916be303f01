"""Find runs: filter, search, sort, page and export."""

from collections.abc import Iterator
from math import ceil

import streamlit as st
from markupsafe import Markup
from msgspec.structs import replace

from spinwatch_dashboard import clock, url, words
from spinwatch_dashboard.filters import View, open_view
from spinwatch_dashboard.marking import excerpt
from spinwatch_dashboard.markup import Content, show, tag
from spinwatch_dashboard.pages import Page
from spinwatch_dashboard.paging import pager
from spinwatch_dashboard.run_view.payload import unescaped
from spinwatch_dashboard.widgets import aside, badge, empty, link, table
from spinwatch_queries import spreadsheet, units
from spinwatch_queries.findings.kinds import KINDS
from spinwatch_queries.reads import runs, search
from spinwatch_queries.reads.scope import ANY_FINDING, NO_FINDING, ReadScope, Selection

PAGE_SIZE = 25
FINDINGS = {
    "": "All runs",
    ANY_FINDING: "Need attention",
    NO_FINDING: "Nothing found",
    **KINDS,
}
COLUMNS = {"started": "Started", "duration": "Duration", "turns": "Turns", "cost": "Cost", "waste": "Wasted"}


def list_runs() -> None:
    if not (view := open_view("Runs", live=True)):
        return
    selection = _filters(view)
    page = url.number("page")
    found = search.page(view.store, view.scope, selection, PAGE_SIZE, (page - 1) * PAGE_SIZE)
    if page > 1 and not found.lines:
        page = url.number("page", highest=page - 1)
        found = search.page(view.store, view.scope, selection, PAGE_SIZE)
    if not found.matches:
        empty("No run matches these filters", link("Clear them", url.to("runs")))
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        count = "At least " * (not found.counted_all) + units.count(found.matches, "run")
        show(tag("span.muted", count, id="list"), _linked_filters(selection))
        st.download_button(
            "Export CSV",
            lambda: spreadsheet.to_csv(runs.export(view.store, view.scope, selection)),
            "runs.csv",
            "text/csv",
            icon=":material/download:",
            type="tertiary",
            on_click="ignore",
        )
    matches = search.first_matches(view.store, found.lines, selection.search) if selection.search else {}
    rows = (_row(run, matches.get(run.run_id)) for run in found.lines)
    table(["Run", *(_sorter(key, selection) for key in COLUMNS)], rows, numeric=range(1, 6))
    if found.matches > PAGE_SIZE:
        show(pager(ceil(found.matches / PAGE_SIZE), page, "list"))


def _filters(view: View) -> Selection:
    choices = runs.choices(view.store, view.scope)

    def select(parameter: str, values: list[str]) -> str:
        """The chosen value stays on offer when the other filters leave no run with it, if any run has it."""
        chosen = url.get(parameter)
        if chosen and chosen not in values and _any_run_has(view, parameter, chosen):
            values = [*values, chosen]
        options = {"": f"All {parameter}s"} | {value: value for value in values if value}
        return url.select(parameter.capitalize(), parameter, options, width="stretch")

    text = url.search("Search titles, prompts, replies, tool calls and ids", "q")
    with st.container(horizontal=True):
        finding = url.select("Finding", "finding", FINDINGS, width="stretch")
        model = select("model", choices.model_names)
        version = select("version", choices.versions)
        project = select("project", choices.projects) if choices.projects or url.get("project") else ""
    return Selection(
        finding=finding,
        model=model,
        version=version,
        project=project,
        session=url.get("session").strip(),
        fingerprint=url.get("fix"),
        guard=url.get("guard"),
        search=text,
        sort=url.one_of("sort", COLUMNS, "started"),
        ascending=url.one_of("order", ["asc", "desc"], "desc") == "asc",
    )


def _any_run_has(view: View, field: str, value: str) -> bool:
    return bool(runs.page(view.store, ReadScope(), replace(Selection(), **{field: value}), 1).matches)


def _linked_filters(selection: Selection) -> Iterator[Content]:
    """Name the filters that narrow the list and have no control of their own."""
    phrases = {
        "fix": "that one fix would cure",
        "guard": f"with the guard {selection.guard}",
        "session": f"of the session {selection.session}",
    }
    for name in filter(url.get, phrases):
        yield [tag("span.muted", f" {phrases[name]} · "), link("Show all", url.here(**{name: None}, page=None))]


def _sorter(key: str, selection: Selection) -> Markup:
    active = key == selection.sort
    address = url.here(sort=key, order="asc" if active and not selection.ascending else None, page=None)
    return link(tag("b", COLUMNS[key], " ↑" if selection.ascending else " ↓") if active else COLUMNS[key], address)


def _opening(match: search.Match) -> dict[str, str]:
    """Return the parameters that open a run at its match."""
    place = {"view": "conversation", "at": match.id} if match.in_conversation else {"span": match.id}
    return {"q": url.get("q"), **place}


def _row(run: runs.RunLine, match: search.Match | None) -> list[Content]:
    quoted = excerpt(" ".join(map(unescaped, match.parts))) if match else None
    time, spend, tokens = words.waste_amounts(run)
    wasted = spend if run.usd else time if int(run.seconds or 0) else [tokens, " tokens"] if run.tokens else None
    badges = [*map(words.kind_badge, run.kinds), badge("Brake", "waste") if run.stopped_by else None]
    if run.blind_spots and not run.kinds:  # It would otherwise look clean.
        badges.append(tag("span", badge("Not fully checked"), title=" ".join(run.blind_spots)))
    return [
        [
            words.run_link(tag("b", words.run_name(run)), run.run_id, **_opening(match) if match and quoted else {}),
            tag("span.badges", badges),
            aside(words.run_origin(run), ", ".join(run.models[:2])),
            tag("div.excerpt.small", quoted) if quoted else tag("div.clamp", aside(run.verdict)),
        ],
        clock.when(run.start_ns),
        units.seconds((run.end_ns - run.start_ns) / 1e9),
        f"{run.llm_calls:,}",
        words.cost(run),
        wasted,
    ]


PAGE = Page("Runs", "runs", "list", 11, list_runs)
