"""Did the fix work: two versions of an agent, its runs before and after a date, or two runs."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import combinations

import streamlit as st
from msgspec.structs import replace
from streamlit.delta_generator import DeltaGenerator

from spinwatch_dashboard import clock, savings, url, words
from spinwatch_dashboard.filters import View, open_view
from spinwatch_dashboard.ui import Content, aside, badge, bar, empty, join, legend, section, show, table, tag
from spinwatch_queries import units
from spinwatch_queries.analysis.outcome import ABORTED
from spinwatch_queries.comparison import Comparison, problems
from spinwatch_queries.comparison.side import Amount, Side
from spinwatch_queries.findings.kinds import KINDS
from spinwatch_queries.reads import compare, runs
from spinwatch_queries.reads.scope import ReadScope, Selection

OFFERED_RUNS = 100
NOTICEABLE = 0.005
MODES = {"versions": "Versions", "date": "Before and after a date", "runs": "Runs"}
CHANGES = {
    "gone": ("Gone", "new"),
    "rarer": ("Less often", "new"),
    "stays": ("Still there", "other"),
    "commoner": ("More often", "waste"),
    "new": ("New", "waste"),
    "unchecked": ("Not checked", "other"),
}
NAMES = {
    problems.CRASHED: "The {} guard crashed",
    problems.STOPPED: "Stopped by the {} brake",
    ABORTED: "Aborted by an error",
    problems.UNSUCCESSFUL: "Did not succeed",
    problems.NO_CHECK: "Did not reach its check",
    problems.SPIRAL: "Rejected by {}",
}

Unit = Callable[[float], str]
Measures = dict[str, tuple[Unit, Amount, Amount]]  # by label, with the earlier and the later amount


def draw() -> None:
    if not (view := open_view("Compare", "Did the change work?")):
        return
    versioned = next((entry.agent for entry in view.agents if entry.versions > 1 and entry.agent), None)
    with (controls := st.container(horizontal=True, vertical_alignment="center")):
        mode = url.switch("Compare", "mode", MODES, "versions" if versioned else "runs", resets=["a", "b", "with"])
    if mode == "date":
        _around_a_date(view, controls)
    elif mode == "runs":
        if not versioned and not url.get("mode"):
            show(aside(["Runs are compared, since ", _why_no_versions(view)]))
        _runs(view, controls)
    elif versioned:
        _versions(view, replace(view.scope, agent=versioned), controls)
    else:
        empty("No two versions to compare", "That is because ", _why_no_versions(view))


def _why_no_versions(view: View) -> Content:
    named = [entry.agent for entry in view.agents if entry.versions]
    reason = f"only one version of {words.agent(named[0])} ran" if named else "no run has a version"
    call = tag("code", 'spinwatch.run("research", version="v2")')
    return [f"{reason} in this range. Name each version, as in ", call, "."]


def _versions(view: View, scope: ReadScope, controls: DeltaGenerator) -> None:
    counts = compare.versions(view.store, scope)
    labels = {key: f"{key} · {units.count(size, 'run')} of {scope.agent}" for key, size in counts.items()}
    names = list(counts)
    after = url.one_of("b", names, names[-1])
    before = names[names.index(after) - 1] if after != names[0] else ""
    if pair := _choose_pair(controls, labels, before, after, "version"):
        old, new = compare.of_versions(view.store, scope, pair)
        _draw_comparison(Comparison(old, new), pair, words.agent(scope.agent, after))


def _around_a_date(view: View, controls: DeltaGenerator) -> None:
    """The time filter does not apply, since it would cut off the earlier side."""
    agent = view.agents[0]
    scope = replace(view.scope, agent=agent.agent, since_ns=0)
    made = [entry for entry in savings.made() if entry.agent == agent.agent]
    default_ns = made[-1].applied_ns if made else (agent.first_ns + agent.last_ns) // 2
    at_ns = url.parsed("date", _moment_ns) or default_ns
    controls.date_input("Date", label_visibility="collapsed", width=180, **url.bind("date", clock.local(at_ns).date()))
    name, when = words.agent(agent.agent), clock.when(at_ns)
    before, after = compare.around(view.store, scope, at_ns)
    if not (before.runs and after.runs):
        empty("Nothing to compare with", f"{name} has runs on only one side of {when}.")
        return
    headers = [f"Before · {units.count(len(before.runs), 'run')}", f"After · {units.count(len(after.runs), 'run')}"]
    subject = f"Since {when.replace('Today', 'today')}, {name}"
    _draw_comparison(Comparison(before, after, same_tasks=False), headers, subject)
    section("On like work", "the average run also changes with the tasks, so this is the fairer measure")
    show(tag("p", " ".join(savings.around(scope, at_ns))))


def _moment_ns(date: str) -> int | None:
    moment = datetime.fromisoformat(date).replace(tzinfo=clock.zone())
    return round(moment.timestamp()) * 10**9 if 1970 < moment.year < 2200 else None


def _runs(view: View, controls: DeltaGenerator) -> None:
    named = {run.run_id: run for run in runs.lines(view.store, [url.get(name) for name in ("with", "a", "b")])}
    offered = {run.run_id: run for run in runs.top(view.store, view.scope, Selection(), OFFERED_RUNS)} | named
    if len(offered) < 2:
        empty("Nothing to compare with", "It takes two runs.")
        return
    in_order = sorted(offered.values(), key=lambda run: run.start_ns)
    alike = [(old.run_id, new.run_id) for old, new in combinations(in_order, 2) if _are_alike(old, new)]
    a, b, one = (url.get(name) if url.get(name) in named else "" for name in ("a", "b", "with"))
    fitting = [pair for pair in alike if a in ("", pair[0]) and b in ("", pair[1]) and (a or b or one in ("", *pair))]
    before, after = fitting[-1] if fitting else ("", one * (one != a))
    labels = {  # the time first, since a long title is cut and two sessions can share one
        run.run_id: f"{clock.when(run.start_ns)} · {units.about(words.run_name(run), run.project)}"
        for run in reversed(in_order)
    }
    if pair := _choose_pair(controls, labels, before, after, "run"):
        headers = [words.run_link("First run", pair[0]), words.run_link("Second run", pair[1])]
        old, new = compare.of_runs(view.store, pair)
        _draw_comparison(Comparison(old, new), headers, "The second run")


def _are_alike(one: runs.RunLine, other: runs.RunLine) -> bool:
    """Two runs are worth comparing unasked if they have the same task, or are two versions of one agent."""
    same = (one.agent, one.project, one.title) == (other.agent, other.project, other.title)
    return same and bool(one.title or (one.version != other.version and not one.project))


def _choose_pair(controls: DeltaGenerator, labels: dict[str, str], before: str, after: str, noun: str) -> list[str]:
    """Offer both choices, with these defaults. Until two different ones are made, ask for them and return nothing."""

    def choose(label: str, name: str, default: str) -> str:
        unchosen = {} if default or url.get(name) in labels else {"": f"Choose a {noun}"}
        return url.select(label, name, unchosen | labels, default)

    with controls:
        before = choose("Before", "a", before)
        st.markdown(":material/arrow_forward:", width="content")
        after = choose("After", "b", after)
        st.button("Swap", icon=":material/swap_horiz:", type="tertiary", on_click=lambda: url.update(a=after, b=before))
    if before and after and before != after:
        return [before, after]
    why = f"No earlier {noun} goes with this one." if after and not before else "The earlier one goes on the left."
    empty(f"Choose two {'different ' * bool(before and after)}{noun}s", why)
    return []


def _draw_comparison(compared: Comparison, headers: Sequence[Content], subject: str) -> None:
    """`headers` name the two columns, and `subject` names the later side in a sentence."""
    before = compared.before
    after = compared.after
    measures = _measures(before, after)
    tone = "" if compared.worse else ".healthy" if compared.is_healthy else ".unsure"
    details = join(_details(compared, measures), " ")
    show(tag(f"div.verdict{tone}", tag("p.sentence", compared.headline(subject)), tag("p", details)))
    for title, found in ("Outcome", compared.outcomes), ("Finding", compared.findings):
        if found:
            section(f"{title}s")
            table([title, *headers, "Change"], (_problem_row(one, before, after) for one in found), numeric=range(1, 4))
    most = max(len(before.runs), len(after.runs))
    cut = f", among each side's latest {compare.MOST_RUNS:,}" * (most == compare.MOST_RUNS)
    section("Cost and time", f"of the average run{cut}" if most > 1 else None)
    table(["", legend({"other": "Before", "new": "After"}), *headers, "Change"], _measure_rows(measures), range(2, 5))


def _measures(before: Side, after: Side) -> Measures:
    def measure(unit: Unit, of: Callable[[Side], Amount]) -> tuple[Unit, Amount, Amount]:
        return unit, of(before), of(after)

    def plain(value: float) -> str:
        return f"{value:,.1f}".removesuffix(".0")

    return {
        "Success rate": measure(words.percent, lambda side: Amount(side.success_rate)),
        "Cost per successful run": measure(units.usd, lambda side: side.cost_per_success),
        "Duration": measure(units.seconds, lambda side: side.seconds),
        "Cost": measure(units.usd, lambda side: side.cost),
        "Tokens": measure(units.tokens, lambda side: side.tokens),
        "Cache hit rate": measure(words.percent, lambda side: side.hit_rate),
        "Turns": measure(plain, lambda side: Amount(side.mean("llm_calls"))),
        "Tool calls": measure(plain, lambda side: Amount(side.mean("tool_calls"))),
        "Rejections": measure(plain, lambda side: Amount(side.mean("rejections"))),
        "Wasted time": measure(units.seconds, lambda side: side.wasted("wasted_seconds")),
        "Wasted spend": measure(units.usd, lambda side: side.wasted("wasted_usd")),
        "Wasted tokens": measure(units.tokens, lambda side: side.wasted("wasted_tokens")),
    }


def _details(compared: Comparison, measures: Measures) -> Iterator[Content]:
    if compared.may_be_chance:
        yield "In so few runs, that may be chance."
    if compared.ends_worse:
        yield "A run that goes wrong is often cheap and has no findings, so a fall in those is no gain."
        return
    for label in ("Duration", "Cost", "Cost per successful run"):
        unit, old, new = measures[label]
        if old.value and new.value is not None and unit(old.value) != unit(new.value):
            yield [f"{label} went from ", words.amount(unit, *old), " to ", words.amount(unit, *new), "."]
    yield from (f"{doubt.capitalize()}." for doubt in [compared.unknown_cost, *compared.doubts] if doubt)


def _problem_row(problem: problems.Problem, before: Side, after: Side) -> list[Content]:
    names = ", ".join(problem.names)
    what = NAMES[problem.kind].format(names) if problem.kind in NAMES else words.cause(names)
    kind = words.kind_badge(problem.kind) if problem.kind in KINDS else None
    change = badge(*CHANGES[problem.change])
    if problem.may_be_chance:
        change = badge("Within chance") if problem.change == "stays" else join([change, aside("too few runs to tell")])
    return [[kind, what], _frequency(problem.before, before), _frequency(problem.after, after), change]


def _frequency(share: problems.Share, side: Side) -> Content:
    if not share.checked:
        return tag("span.muted", "not checked")
    if len(side.runs) == 1:
        text = {0: "none", 1: "once"}.get(share.times, f"{share.times:,} times")
    else:
        times = f", {share.times:,} times" * (share.times > share.runs)
        text = f"{words.percent(share.runs / share.checked)} ({share}{times})"
    return words.run_link(text, share.affected[-1].run_id) if share.runs else tag("span.muted", text)


def _measure_rows(measures: Measures) -> Iterator[list[Content]]:
    for label, (unit, old, new) in measures.items():
        if not (most := max(old.value or 0, new.value or 0)) and label != "Cost":
            continue
        figures = words.amount(unit, *old), words.amount(unit, *new)
        if old.partial or new.partial:
            yield [label, None, *figures, tag("span.muted", "cannot say")]
        else:
            bars = tag("div.pair", bar({"other": old.value}, most), bar({"new": new.value}, most))
            yield [label, bars, *figures, change(old.value, new.value, points=unit is words.percent)]


def change(old: float | None, new: float | None, *, points: bool = False) -> str:
    if old is None or new is None:
        return ""
    if abs(new - old) <= NOTICEABLE * (1 if points else old):
        return "same"
    arrow = "↑" if new > old else "↓"
    if points:
        return f"{arrow} {abs(new - old) * 100:.0f} points"
    if not old:
        return f"{arrow} from none"
    return f"{arrow} {words.percent(abs(new - old) / old)}" if new < 2 * old else f"{arrow} {new / old:,.1f} times"
