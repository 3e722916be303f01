"""A run's tool calls, with repeats collapsed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

from spinwatch_dashboard import words
from spinwatch_dashboard.run_view.story import Story, show_page, span_link, turn_range
from spinwatch_dashboard.text import unescaped
from spinwatch_dashboard.ui import Content, aside, badge, empty, join, tag
from spinwatch_queries import units
from spinwatch_queries.reads.run import StepPreview
from spinwatch_queries.span import Span

PAGE_SIZE = 20
EDGE = 10  # of a long repeat, this many calls are listed from each end
FEWEST_REPEATS, MOST_NAMES = 3, 3


def draw(story: Story, turn: int) -> None:
    if not (groups := collapse(story.run.steps, story.stalls)):
        empty("No tool calls", "None were recorded in this run.")
        return

    def page(rows: slice) -> Content:
        previews = story.reader.previews([step for group in groups[rows] for step in group])
        return (_group(story, group, previews) for group in groups[rows])

    focus = story.position([group[-1] for group in groups], turn)
    show_page(story, [group[0] for group in groups], PAGE_SIZE, focus, page)


def arguments(story: Story, preview: StepPreview) -> Content:
    """Say in a line what a tool was asked, with paths taken from the project's folder."""
    folder = f"{story.summary.project}/" if "/" in story.summary.project else ""
    values = []
    for one in preview.arguments:
        if one.start not in ("false", "null", '""'):
            text = unescaped(one.start).replace(folder, "")
            text = text[1:].removesuffix('"') if text.startswith('"') else text
            values.append([one.name and f"{one.name}: ", tag("code", text)])
    return join(values, ", ")


def collapse(steps: Sequence[Span], stalls: Mapping[str, object]) -> list[list[Span]]:
    """Neighbours stay together when they are in one stall, or else call one tool."""
    groups = []
    for _, neighbours in groupby(steps, lambda step: stalls.get(step.span_id, step.subject)):
        group = list(neighbours)
        groups += [group] if len(group) >= FEWEST_REPEATS else [[step] for step in group]
    return groups


def describe(steps: Sequence[Span], previews: Sequence[StepPreview]) -> Content:
    """Say what differed between repeated calls, as far as that was recorded."""
    one_tool = len({step.subject for step in steps}) == 1
    changed = _changed_arguments(previews) if one_tool and all(preview.has_arguments for preview in previews) else None
    return join([changed, _results(steps, previews)], ", ")


def _changed_arguments(previews: Sequence[StepPreview]) -> Content:
    calls = [{one.name: one.hash for one in preview.arguments} for preview in previews]
    names = list(dict.fromkeys(name for call in calls for name in call))
    changed = [name for name in names if len({call.get(name) for call in calls}) > 1]
    if not changed:
        return "same arguments"
    if "" in changed or len(changed) > MOST_NAMES:
        return "different arguments"
    return ["only " * (len(changed) < len(names)), join((tag("code", name) for name in changed), ", "), " changed"]


def _results(steps: Sequence[Span], previews: Sequence[StepPreview]) -> str | None:
    if not all(preview.result or step.error for step, preview in zip(steps, previews, strict=True)):
        return None
    distinct = len({(preview.result_hash, step.error) for step, preview in zip(steps, previews, strict=True)})
    return "same result" if distinct == 1 else f"{distinct:,} different results"


def _group(story: Story, steps: list[Span], previews: Mapping[str, StepPreview]) -> Content:
    first, last = story.run.turn(steps[0]), story.run.turn(steps[-1])
    own = [previews[step.span_id] for step in steps]
    failed = sum(bool(step.error) for step in steps)
    if len(steps) == 1:
        what = [tag("b", steps[0].subject), " ", tag("bdi.muted.small", arguments(story, own[0]))]
    else:
        tools = Counter(step.subject for step in steps)
        names = ", ".join(f"{tool} \N{MULTIPLICATION SIGN}{count:,}" for tool, count in tools.items())
        what = [join([tag("b", names), describe(steps, own)], ", ")]
    line = [
        tag("span.muted.small.lead", turn_range(first, last) if last else None) if story.run.calls else None,
        tag("span.line", what),
        words.kind_badge("no_progress") if steps[0].span_id in story.stalls else None,
        badge("Failed" if len(steps) == 1 else f"{failed:,} failed", "waste") if failed else None,
        tag("span.muted.small.number", units.seconds(sum(step.seconds for step in steps))),
    ]
    listed = steps[:EDGE] + steps[EDGE:][-EDGE:]
    calls = [_call(story, step, previews[step.span_id]) for step in listed]
    if hidden := len(steps) - len(listed):
        calls.insert(EDGE, tag("div.call", aside(f"{hidden:,} more, all listed in the conversation")))
    return tag("details.step", tag("summary", line), calls, id=f"step-{steps[0].span_id}")


def _call(story: Story, step: Span, preview: StepPreview) -> Content:
    reason = story.reasons.get(step.span_id)
    name = [span_link(step.subject, step), " ", reason and [badge(reason), " "]]
    asked = tag("div.line", name, tag("bdi.muted", arguments(story, preview)))
    result = unescaped(preview.result) or step.error or "no result recorded"
    return tag("div.call.small", asked, tag("div.line.muted", "→ ", tag("bdi", result)))
