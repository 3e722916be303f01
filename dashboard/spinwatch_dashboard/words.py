"""How findings, runs and uncertain amounts are named and marked."""

from collections.abc import Callable
from functools import partial

from markupsafe import Markup

from spinwatch_dashboard import clock, theme
from spinwatch_dashboard.ui import Content, aside, badge, dotted, link, tag
from spinwatch_queries import units
from spinwatch_queries.analysis.outcome import ABORTED, FAILURE, SUCCESS
from spinwatch_queries.findings.kinds import KINDS
from spinwatch_queries.reads.findings import InRun
from spinwatch_queries.reads.runs import RunLine
from spinwatch_queries.reads.waste import Waste
from spinwatch_queries.summary import WRONG_ANSWERS, RunSummary

Run = RunLine | InRun | RunSummary

OUTCOMES = {SUCCESS: "Succeeded", FAILURE: "Failed", ABORTED: "Aborted"}
WASTE_HEADERS = ["Wasted spend", "Time", "Tokens"]
CAUSES = {
    "system_changed": "System prompt edited",
    "tools_changed": "Tool list changed",
    "messages_changed": "Earlier message edited",
    "model_changed": "Model switched",
    "settings_changed": "Request settings changed",
    "expired": "Cache expired",
    "not_enabled": "Caching not enabled",
    "resumed": "Session resumed",
    "thinking_dropped": "Earlier thinking dropped",
    "prompt_shrank": "Something left the prompt",
    "prefix_varies": "Prefix differs between runs",
    "lookback": "Beyond the breakpoint's look-back",
    "evicted": "Cache dropped early",
    "provider_missed": "The provider missed",
    "unknown": "The record cannot say",
    "accepted": "Accepted in the end",
    "released": "Released unverified",
    "sent_again": "Rejected, then sent again",
    "shadow": "Let through in shadow mode",
    "abandoned": "Abandoned",
    "unresolved": "Not resolved yet",
    "same_call": "The same call again",
    "known_results": "Results already seen",
    "repeated_error": "The same error again",
    "same_failure": "The same failure after each edit",
    "same_output": "The same output after each edit",
    "output_limit": "Replies cut at the output limit",
    "polling": "Polls with no news",
    "handed_down": "A task handed down unchanged",
    "undone_edits": "Edits that undo each other",
    "refused_edits": "Edits refused",
    "handoff_loop": "Hand-offs in a circle",
    "same_answer": "The same reply again",
    "circular_talk": "Talk that goes round",
    "compaction_loop": "Compaction loop",
    "unconfirmed": "No verdict on the last attempt",
    "tool_result": "Tool result cut short",
    "token_limit": "Reply hit the token limit",
}
_MARKS = {
    units.mark(lower_bound=True): "A lower bound: a part of it is unknown",
    units.mark(estimate=True): "It may include an estimate",
    units.mark(lower_bound=True, estimate=True): "A lower bound that may include an estimate",
}


def cause(name: str) -> str:
    return CAUSES.get(name, name.replace("_", " ").capitalize())


def of_group(count: int, largest: str) -> Content:
    """Describe findings whose waste is summed, given the sentence of the largest."""
    return [tag("b", f"{count:,} findings, added up. "), "The largest: ", largest] if count > 1 else largest


def kind_badge(kind: str) -> Markup:
    colour = kind if kind in theme.COLOURS else "unverified_answer" if kind in WRONG_ANSWERS else "other"
    return badge(KINDS.get(kind, kind), colour)


def agent(name: str, version: str = "") -> str:
    return f"{name or 'Unnamed agent'} {version}".strip()


def run_name(run: Run) -> str:
    return run.title or agent(run.agent, run.version)


def run_origin(run: Run) -> Markup:
    """Give the project and the agent, which go under a run's name."""
    return dotted(units.about("", run.project), run.title and agent(run.agent, run.version))


def run_details(run: Run, *more: Content) -> Markup:
    return aside(run_origin(run), clock.when(run.start_ns), *more)


def run_cell(run: Run, **parameters: object) -> Content:
    return [run_link(run_name(run), run.run_id, **parameters), run_details(run)]


def run_title(run: Run, **parameters: object) -> Markup:
    return run_link(tag("b", run_name(run)), run.run_id, **parameters)


def run_link(text: Content, run_id: str, **parameters: object) -> Markup:
    """A link that names a turn, or a cause to find one by, opens at that turn's evidence."""
    if parameters.get("turn") or parameters.get("cause"):
        parameters["at"] = "turn"
    return link(text, "run", id=run_id, **parameters)


def alert_link(kind: str, run: Run) -> Markup:
    return link("Alert on this", "alerts", kind=kind, agent=run.agent, run=run.run_id)


def percent(share: float | None) -> str:
    if share is None:
        return units.UNKNOWN
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def amount(unit: Callable[[float], str], value: float | None, partial: bool = False, estimated: bool = False) -> Markup:
    """Show a value, with ≥ before a lower bound and ≈ before an estimate."""
    if value is None or (partial and not value):
        return tag("span.muted", units.UNKNOWN)
    if value and (sign := units.mark(partial, estimated)):
        return tag("span.amount", tag("span.sign", sign), unit(value), title=_MARKS[sign])
    return tag("span.amount", unit(value))


usd, tokens, seconds = partial(amount, units.usd), partial(amount, units.tokens), partial(amount, units.seconds)


def cost(priced: units.Priced) -> Markup:
    return usd(priced.cost_usd, priced.cost_is_lower_bound, priced.cost_is_estimate)


def waste_amounts(waste: Waste) -> list[Content]:
    """Return the amounts in the order of WASTE_HEADERS."""
    return [
        usd(waste.usd, waste.usd_partial, waste.estimated or waste.usd_estimated),
        seconds(waste.seconds, waste.seconds_partial, waste.estimated),
        tokens(waste.tokens, estimated=waste.estimated),
    ]


def waste_cells(waste: Waste) -> list[Content]:
    """The cells are empty for a finding that is about correctness, and claims no waste."""
    return waste_amounts(waste) if waste.seconds or waste.usd or waste.tokens else [None] * 3


def waste_stats(waste: Waste) -> list[tuple[str, Content, Content]]:
    spend, time, used = waste_amounts(waste)
    return [("Wasted spend", spend, None), ("Wasted time", time, None), ("Wasted tokens", used, None)]
