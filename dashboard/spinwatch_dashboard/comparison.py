"""Two sides laid against each other: the verdict, their findings, and their cost and time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from spinwatch_dashboard import words
from spinwatch_dashboard.markup import Content, join, show, tag
from spinwatch_dashboard.widgets import badge, bar, legend, section, table
from spinwatch_queries import units
from spinwatch_queries.reads.compare import Affected, Side

NOTICEABLE = 0.005
GONE, STILL, NEW = "Gone", "Still there", "New"


class Measure(NamedTuple):
    label: str
    field: str
    unit: Callable[[float | None], str]


def _plain(value: float | None) -> str:
    return f"{value:,.1f}".removesuffix(".0")


DURATION, COST = Measure("Duration", "seconds", units.seconds), Measure("Cost", "cost", units.usd)
HIT_RATE = Measure("Cache hit rate", "hit_rate", words.percent)
MEASURES = [
    DURATION,
    COST,
    Measure("Prompt tokens", "prompt_tokens", units.tokens),
    HIT_RATE,
    Measure("Turns", "turns", _plain),
    Measure("Tool calls", "steps", _plain),
    Measure("Rejections", "rejected", _plain),
    Measure("Avoidable time", "avoidable_seconds", units.seconds),
    Measure("Avoidable spend", "avoidable_usd", units.usd),
    Measure("Avoidable tokens", "avoidable_tokens", units.tokens),
]


def draw(before: Side, after: Side, found: Sequence[Affected], headers: Sequence[Content], subject: str) -> None:
    """`headers` name the two columns, and `subject` names `after` in a sentence."""
    problems: dict[tuple[str, str], dict[str, Affected]] = defaultdict(dict)
    for entry in found:
        problems[entry.kind, entry.cause][entry.key] = entry
    states = {
        problem: GONE if after.key not in sides else STILL if before.key in sides else NEW
        for problem, sides in problems.items()
    }
    _verdict(subject, Counter(states.values()), before, after)
    if problems:
        section("Findings")
        rows = (
            [
                [words.kind_badge(kind), words.cause(cause)],
                *(_frequency(sides.get(side.key), side) for side in (before, after)),
                badge(states[kind, cause], "new" if states[kind, cause] == GONE else "waste"),
            ]
            for (kind, cause), sides in problems.items()
        )
        table(["Finding", *headers, "Change"], rows, numeric=range(1, 4))
    section("Cost and time", "of the average run" if before.runs + after.runs > 2 else None)
    shown = [one for one in MEASURES if one is COST or getattr(before, one.field) or getattr(after, one.field)]
    key = legend({"other": "Before", "new": "After"})
    table(["", key, *headers, "Change"], (_measure_row(one, before, after) for one in shown), numeric=range(2, 5))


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


def _verdict(subject: str, states: Counter[str], before: Side, after: Side) -> None:
    known = states[GONE] + states[STILL]
    clauses = []
    if known and not states[STILL]:
        clauses.append("none of the earlier problems")
    elif states[GONE]:
        clauses.append(f"{states[STILL]} of the {known} earlier problems")
    elif known:
        clauses.append("the same problems" if known > 1 else "the same problem")
    if states[NEW]:
        clauses.append(units.count(states[NEW], "new problem"))
    headline = f"{subject} has {', and '.join(clauses)}." if clauses else "No waste was found on either side."
    changes = (
        [f"{measure.label} went from ", _amount(measure, before), " to ", _amount(measure, after), "."]
        for measure in (DURATION, COST)
        if getattr(before, measure.field) and getattr(after, measure.field) is not None
    )
    style = "div.verdict" if states[STILL] or states[NEW] else "div.verdict.healthy"
    show(tag(style, tag("p.sentence", headline), tag("p", join(changes, " "))))


def _frequency(found: Affected | None, side: Side) -> Content:
    if not found:
        return tag("span.muted", "none")
    in_one = "once" if found.findings == 1 else f"{found.findings:,} times"
    return words.run_link(in_one if side.runs == 1 else f"{found.runs:,} of {side.runs:,} runs", found.latest_run_id)


def _amount(measure: Measure, side: Side) -> Content:
    value = getattr(side, measure.field)
    partial = side.cost_partial and measure.unit is units.usd and bool(value)
    estimated = side.estimated and measure.field.startswith("avoidable")
    return words.amount(measure.unit, value, partial=partial, estimated=estimated)


def _measure_row(measure: Measure, before: Side, after: Side) -> list[Content]:
    old, new = getattr(before, measure.field), getattr(after, measure.field)
    most = max(old or 0, new or 0)
    bars = tag("div.pair", bar({"other": old}, most), bar({"new": new}, most))
    difference = change(old, new, points=measure is HIT_RATE)
    return [measure.label, bars, _amount(measure, before), _amount(measure, after), difference]
