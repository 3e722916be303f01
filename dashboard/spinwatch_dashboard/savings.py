"""What a change would save, by a replay, and what the changes that the user made did save."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from spinwatch_dashboard import clock, context, url, words
from spinwatch_dashboard.filters import View
from spinwatch_dashboard.ui import Content, aside, badge, dotted, link, section, show, table, tag, with_code
from spinwatch_queries import applied, units
from spinwatch_queries.applied import Applied, proof
from spinwatch_queries.reads.scope import ReadScope, last_analysis
from spinwatch_queries.summary import RunSummary, weight
from spinwatch_queries.what_if import Replays, replay_batch
from spinwatch_queries.what_if import words as said
from spinwatch_queries.what_if.changes import NO_CHANGE, Changes, Result
from spinwatch_queries.what_if.choice import Chosen, choose
from spinwatch_queries.what_if.plan import Advice, Plan, search

TOP, SAMPLE_SPANS = 3, 50_000
KEPT, FRESH_SECONDS, SETTLED_SECONDS = 16, 60, 600  # A live page reloads with every span, so results are kept.
_FIXED = Changes(fix_cache=True), "the cache fixed", "writes cost extra, and no fix to a prompt cures every cause"
_KEPT = Changes(cache_ttl="1h"), "an hour's cache", "the hour's writes cost more, and a longer pause still loses it"
_PROVED = {
    "saved": ("Saved", "new"),
    "dearer": ("Cost more", "waste"),
    "no_effect": ("Not in effect", "waste"),
    "unclear": ("No saving yet", "other"),
    "too_early": ("Too early", "other"),
    "unlike": ("Cannot say", "other"),
}


class Replayed(NamedTuple):
    plan: Plan  # of a change that was named, only the total
    runs_left_out: int
    analysed_us: int
    made_ns: int

    @property
    def extent(self) -> str:
        runs = self.plan.total.runs
        left_out = self.runs_left_out
        return f"the latest {runs:,} of {runs + left_out:,} runs" if left_out else units.count(runs, "run")


def replayed(view: View, most_spans: int, changes: Changes = NO_CHANGE) -> Replayed:
    """The result is kept until a run changes. A sample of a large store is kept for a minute even then."""
    kept: dict[object, Replayed] = st.session_state.setdefault("replayed", {})
    key = msgspec.structs.replace(view.scope, since_ns=0), url.get("time"), most_spans, changes
    analysed_us = last_analysis(view.store)
    if known := kept.get(key):
        age = (clock.now_ns() - known.made_ns) / 1e9
        if age < (SETTLED_SECONDS if known.analysed_us == analysed_us else FRESH_SECONDS * bool(known.runs_left_out)):
            return known
    chosen = choose(view.store, view.scope, context.current.analysis, most_spans)
    kept[key] = made = Replayed(_replay(chosen, changes, st.empty()), chosen.runs_left_out, analysed_us, clock.now_ns())
    if len(kept) > KEPT:
        del kept[next(iter(kept))]
    return made


@st.cache_resource(max_entries=KEPT, ttl=SETTLED_SECONDS, show_spinner=False, hash_funcs={Changes: repr})
def _replayed_run(agent: str, run_id: str, analysed_us: int, changes: Changes) -> Plan:
    chosen = choose(context.current.store, ReadScope(agent=agent), context.current.analysis, run_id=run_id)
    return _replay(chosen, changes)


def _replay(chosen: Chosen, changes: Changes, progress_bar: DeltaGenerator | None = None) -> Plan:
    def progress(done: int, runs: int) -> None:
        if done and progress_bar:
            progress_bar.progress(done / runs, f"Replaying {units.count(runs, 'run')}")

    replays = Replays(chosen, partial(replay_batch, context.current.store, context.current.prices))
    replays.progress = progress
    try:
        return search(replays) if changes == NO_CHANGE else Plan([], replays.predict(changes))
    finally:
        if progress_bar:
            progress_bar.empty()


def saving(result: Result) -> Content:
    """Show a range, from the cautious figure, where both ends are savings."""

    def between(high: float, low: float, unit: Callable[[float], str]) -> Content:
        return words.amount(lambda _: said.between(low if low > 0 else abs(high), abs(high), unit), 1, estimated=True)

    if result.saving_usd:
        return between(result.saving_usd, result.saving_low_usd or 0, units.usd)
    if result.saving_seconds:
        return between(result.saving_seconds, result.saving_low_seconds, units.seconds)
    return between(result.saving_tokens, result.saving_low_tokens, lambda tokens: f"{units.tokens(tokens)} tokens")


def draw_plan(plan: Plan, note: Content, most: int | None = None) -> None:
    if advised := plan.ranked():
        section("What would save most", note)
        table(["Change", "Would save"], map(_advice_row, advised[:most]), numeric=[1])
    if len(advised) > 1:
        which = f"the plan's {len(advised):,}" if most and len(advised) > most else f"these {len(advised):,}"
        show(tag("p", said.together(plan.total, f"Together, {which} changes")))


def _advice_row(advice: Advice) -> list[Content]:
    agent = advice.agent
    result = advice.result
    changes = advice.result.changes
    title = link(tag("b", said.title(changes)), "what-if", agent=agent, **changes.given)
    already = [entry for entry in made() if entry.covers(agent, changes)]
    done = f"You made this change: {clock.when(already[-1].applied_ns)}" if already else None
    change = [dotted(title, words.agent(agent)), tag("div", with_code(advice.how)), aside(done, said.risk(changes))]
    return [change, [saving(result), aside(f"of {units.cost(result)}") if result.cost_usd else None]]


def top_three(view: View) -> None:
    found = replayed(view, SAMPLE_SPANS)
    draw_plan(found.plan, [f"from a replay of {found.extent}. ", link("Try other changes", "what-if")], TOP)


def top_three_of_run(run: RunSummary) -> None:
    if run.span_count <= SAMPLE_SPANS:
        note = "from a replay of this run. Each link tries the change on all of its agent's runs"
        draw_plan(_replayed_run(run.agent, run.run_id, run.analysed_us, NO_CHANGE), note, TOP)


def of_the_fix(run: RunSummary) -> Content:
    """Say what a run's fix would save, if its waste is mostly re-reads and curing them would save less than that."""
    rereads = [finding for finding in run.findings if finding.kind == "cache_reread" and not finding.minor]
    wasted = sum(finding.wasted_usd or 0 for finding in rereads)
    if not run.wasted_usd or wasted < run.wasted_usd / 2 or run.span_count > SAMPLE_SPANS:
        return None
    cure, how, why = _KEPT if max(rereads, key=weight).cause in ("expired", "evicted") else _FIXED
    result = _replayed_run(run.agent, run.run_id, run.analysed_us, cure).total
    less = f", by a replay with {how}. Re-reads wasted {run.waste_in_usd(*rereads)}, but {why}."
    is_less = 0 < (result.saving_usd or 0) < 0.95 * wasted
    return tag("p", tag("b", "Saving: "), saving(result), less) if is_less else None


def made() -> list[Applied]:
    return [entry for entry in applied.read(context.current.folder) if entry.changes != NO_CHANGE]


def draw_made(view: View) -> None:
    if entries := [entry for entry in made() if view.scope.agent in ("", entry.agent)]:
        section("Changes you made", "each is judged on its agent's latest sessions, whatever the filters")
        table(["Change", "Result"], (_made_row(*each) for each in _proofs(entries)), numeric=[1])


def _made_row(entry: Applied, found: proof.Proof) -> list[Content]:
    verdict, *details = proof.said(found, entry.predicted)
    date = f"{clock.local(entry.applied_ns):%Y-%m-%dT%H:%M:%S}"
    title = link(tag("b", said.title(entry.changes)), "compare", mode="date", agent=entry.agent, date=date)
    sentences = tag("div", tag("b", verdict), " ", " ".join(details))
    return [[title, sentences, aside(entry.agent, clock.when(entry.applied_ns))], badge(*_PROVED[found.verdict])]


@st.cache_resource(max_entries=KEPT, ttl=FRESH_SECONDS, show_spinner=False, hash_funcs={Applied: repr})
def _proofs(entries: list[Applied]) -> list[tuple[Applied, proof.Proof]]:
    return proof.of_each(context.current.store, context.current.prices, entries)


@st.cache_resource(max_entries=KEPT, ttl=FRESH_SECONDS, show_spinner=False, hash_funcs={ReadScope: repr})
def around(scope: ReadScope, at_ns: int) -> list[str]:
    return proof.said(proof.prove(context.current.store, context.current.prices, scope, at_ns))
