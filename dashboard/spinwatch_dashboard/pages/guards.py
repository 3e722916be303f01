"""Rejection spirals, and the health of each guard."""

from collections.abc import Iterator

import streamlit as st

from spinwatch_dashboard import clock, finding_lists, firings, ui, url, words
from spinwatch_dashboard.filters import open_view
from spinwatch_dashboard.text import readable
from spinwatch_dashboard.ui import Content, aside, badge, link, section, table, tag
from spinwatch_queries import units
from spinwatch_queries.reads import findings, pages
from spinwatch_queries.reads.guards import Health, Listing, Precision
from spinwatch_queries.reads.waste import Waste
from spinwatch_queries.summary import SPIRAL

QUESTIONS = {  # by the parameter that chooses whose firings are listed
    "guard": ("Guard", "Was the guard right?", "mark its rejections and edits"),
    "shadow": ("Shadow check", "Would it have been right?", "mark what it would have rejected"),
}


def draw() -> None:
    if not (view := open_view("Spirals and guards", "Where guards kept sending the model back")):
        return
    chosen = [(url.get(choice), url.number(f"{choice}_page")) for choice in QUESTIONS]
    health, endings, worst, of_guard, marks, enforced, shadowed = pages.of_guards(view.store, view.scope, *chosen)
    if not health:
        advice = ui.with_code("Mark a check with `@spinwatch.guard` to see how often it rejects, and at what cost.")
        ui.empty(f"No guard ran in {units.count(view.runs, 'run')}", advice)
        return
    if endings:
        ui.stats(("Spirals", f"{sum(one.findings for one in endings):,}", None), *finding_lists.waste_stats(endings))
        section("How they ended")
        finding_lists.draw_causes(SPIRAL, "Ending", "spiral", endings, worst)
    else:
        blind = findings.blind_agents(view.store, view.scope, [SPIRAL])
        finding_lists.nothing_found(view, blind, "No spirals")
        finding_lists.not_checked(view, blind)
    if enforcing := [guard for guard in health if not 0 < guard.shadow_checks == guard.checks - guard.errors]:
        section("Guard health", "precision comes from your own marks; a spiral counts for each guard in it")
        rows = (_health_row(guard, of_guard.get(guard.name), marks.get((guard.name, False))) for guard in enforcing)
        table(["Guard", "Checks", "Rejected", "Retries", "Spirals", "Precision"], rows, numeric=range(1, 6))
        _firings(enforced, "guard")
    if trials := [guard for guard in health if guard.shadow_checks]:
        section("In shadow mode", "these checks let everything through, and cause no retry or spiral")
        rows = (_shadow_row(guard, marks.get((guard.name, True))) for guard in trials)
        table(["Guard", "Checks", "Would reject", "Precision"], rows, numeric=range(1, 4))
        _firings(shadowed, "shadow")


def _health_row(guard: Health, spirals: findings.Group | None, marks: Precision | None) -> list[Content]:
    retries = Waste(
        usd=guard.retry_usd,
        seconds=guard.retry_seconds,
        usd_partial=guard.retry_usd_partial,
        usd_estimated=guard.retry_usd_estimated,
    )
    return [
        _name(guard),
        f"{guard.checks - guard.shadow_checks:,}",
        words.percent(guard.rejection_rate) if guard.rejection_rate is not None else None,
        [f"{guard.retries:,}", _cost(retries) if guard.retries else None],
        [f"{spirals.findings:,}", _cost(spirals)] if spirals else "0",
        _precision(marks, guard.rejections + guard.modifications),
    ]


def _cost(waste: Waste) -> Content:
    spend, time, _ = words.waste_amounts(waste)
    return [aside(spend if waste.usd is not None else "cost unknown"), aside(time)]


def _shadow_row(guard: Health, marks: Precision | None) -> list[Content]:
    share = words.percent(guard.shadow_rejections / guard.shadow_checks)
    return [_name(guard), f"{guard.shadow_checks:,}", share, _precision(marks, guard.shadow_rejections)]


def _name(guard: Health) -> Content:
    return [link(tag("b", guard.name), "runs", guard=guard.name), tag("span.badges", _troubles(guard))]


def _precision(marks: Precision | None, firings: int) -> Content:
    if marks:
        return [words.percent(marks.right / marks.marked), aside(f"{marks.right:,} of {marks.marked:,} right")]
    return tag("span.muted", "not marked" if firings else None)


def _troubles(guard: Health) -> Iterator[Content]:
    if not guard.checks:
        yield badge("Declared, never ran", "waste")
    elif guard.idle_runs:
        yield badge(f"Did not run in {guard.idle_runs:,} of {guard.runs:,} runs")
    if guard.errors:
        yield badge(f"Crashed {units.count(guard.errors, 'time')}", "waste")
    if guard.undoes:
        yield badge(f"Undoes the edits of {', '.join(guard.undoes)}", "waste")
    if guard.modifications:
        yield badge(units.count(guard.modifications, "edit"))


def _firings(listed: Listing | None, choice: str) -> None:
    if not listed:
        return
    label, question, note = QUESTIONS[choice]
    paging = f"{choice}_page"
    with ui.section_row(question, note, at=paging):
        url.select(label, choice, {name: name for name in listed.fired}, listed.guard, resets=[paging], width=220)
    with st.container(gap=None):
        for firing in listed.firings:
            evidence = words.run_link("See it in the run", firing.run_id, span=firing.span_id)
            description = [
                tag("div.clamp", firing.reason or tag("span.muted", "No reason given")),
                tag("pre.answer", readable(firing.answer)) if firing.answer else None,
                aside(firings.VERDICTS[firing.verdict], clock.when(firing.start_ns), evidence),
            ]
            firings.markable(description, firing, firing.mark)
    if listed.pages > 1:
        ui.show(ui.pager(listed.pages, listed.page, paging, parameter=paging))
