"""Find runs: filter, search, sort, page and export."""

from math import ceil

import streamlit as st
from msgspec.structs import replace

from spinwatch_dashboard import clock, ui, url, words
from spinwatch_dashboard.filters import View, open_view
from spinwatch_dashboard.text import excerpt, unescaped
from spinwatch_dashboard.ui import Content, aside, badge, link, link_here, show, tag
from spinwatch_queries import units
from spinwatch_queries.findings.kinds import KINDS
from spinwatch_queries.reads import runs, search
from spinwatch_queries.reads.scope import ANY_FINDING, NO_FINDING, ReadScope, Selection

PAGE_SIZE = 25
SEARCH = "Search titles, prompts, replies, tool calls and ids"
FINDINGS = {"": "All runs", ANY_FINDING: "Need attention", NO_FINDING: "Nothing found", **KINDS}
COLUMNS = {"started": "Started", "duration": "Duration", "turns": "Turns", "cost": "Cost", "waste": "Wasted"}
# Links set these filters, which have no control of their own.
LINKED = {"fix": " that one fix would cure · ", "guard": " with the guard {} · ", "session": " of the session {} · "}


def draw() -> None:
    if not (view := open_view("Runs", live=True)):
        return
    selection = _filters(view)
    page = url.number("page")
    found = search.page(view.store, view.scope, selection, PAGE_SIZE, (page - 1) * PAGE_SIZE)
    if page > 1 and not found.lines:
        page = url.number("page", highest=page - 1)
        found = search.page(view.store, view.scope, selection, PAGE_SIZE)
    if not found.matches:
        ui.empty("No run matches these filters", link("Clear them", "runs"))
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        count = "At least " * (not found.counted_all) + units.count(found.matches, "run")
        show(tag("span.muted", count, id="list"), map(_linked_filter, filter(url.get, LINKED)))
        ui.offer_csv("Export CSV", "runs.csv", lambda: runs.export(view.store, view.scope, selection), type="tertiary")
    matches = search.first_matches(view.store, found.lines, selection.search) if selection.search else {}
    rows = (_row(run, matches.get(run.run_id)) for run in found.lines)
    ui.table(["Run", *(_sorter(key, selection) for key in COLUMNS)], rows, numeric=range(1, 6))
    if found.matches > PAGE_SIZE:
        show(ui.pager(ceil(found.matches / PAGE_SIZE), page, "list"))


def _filters(view: View) -> Selection:
    choices = runs.choices(view.store, view.scope)
    bound = url.bind("q", url.get("q"))
    st.text_input(SEARCH, placeholder=SEARCH, icon=":material/search:", label_visibility="collapsed", **bound)
    with st.container(horizontal=True):
        return Selection(
            finding=url.select("Finding", "finding", FINDINGS),
            model=_select(view, "model", choices.model_names),
            version=_select(view, "version", choices.versions),
            project=_select(view, "project", choices.projects) if choices.projects or url.get("project") else "",
            session=url.get("session").strip(),
            fingerprint=url.get("fix"),
            guard=url.get("guard"),
            search=url.get("q").strip(),
            sort=url.one_of("sort", COLUMNS, "started"),
            ascending=url.one_of("order", ["asc", "desc"]) == "asc",
        )


def _select(view: View, field: str, values: list[str]) -> str:
    """The chosen value stays on offer when the other filters leave no run with it, if any run has it."""
    chosen = url.get(field)
    is_missing = chosen and chosen not in values
    if is_missing and runs.page(view.store, ReadScope(), replace(Selection(), **{field: chosen}), 1).matches:
        values = [*values, chosen]
    return url.select(field.capitalize(), field, {"": f"All {field}s"} | {value: value for value in values if value})


def _linked_filter(name: str) -> Content:
    phrase = LINKED[name].format(url.get(name).strip())
    return [tag("span.muted", phrase), link_here("Show all", **{name: None}, page=None)]


def _sorter(key: str, selection: Selection) -> Content:
    active = key == selection.sort
    header = tag("b", COLUMNS[key], " ↑" if selection.ascending else " ↓") if active else COLUMNS[key]
    return link_here(header, sort=key, order="asc" if active and not selection.ascending else None, page=None)


def _row(run: runs.RunLine, match: search.Match | None) -> list[Content]:
    title = words.run_title(run)
    about = tag("div.clamp", aside(run.verdict))
    if match and (quoted := excerpt(" ".join(map(unescaped, match.parts)))):
        place = {"view": "conversation", "at": match.id} if match.in_conversation else {"span": match.id}
        title = words.run_title(run, q=url.get("q"), **place)
        about = tag("div.excerpt.small", quoted)
    badges = [*map(words.kind_badge, run.kinds), badge("Brake", "waste") if run.stopped_by else None]
    if run.blind_spots and not run.kinds:  # It would otherwise look clean.
        badges.append(tag("span", badge("Not fully checked"), title=" ".join(run.blind_spots)))
    spend, time, tokens = words.waste_amounts(run)
    return [
        [title, tag("span.badges", badges), aside(words.run_origin(run), ", ".join(run.models[:2])), about],
        clock.when(run.start_ns),
        units.seconds((run.end_ns - run.start_ns) / 1e9),
        f"{run.llm_calls:,}",
        words.cost(run),
        spend if run.usd else time if int(run.seconds or 0) else [tokens, " tokens"] if run.tokens else None,
    ]
