"""The agent met the same thing again and again, however its requests were worded.

    search "a b" → X Y    search "b a" → Y X    edit → ok    test → 1 failed    edit → ok    test → 1 failed
    new                   repeat                change       new                change       repeat ...

The rule is in `spinwatch.core.progress.judge`. The waste is the repeats, the edits between repeats of a failure,
and the calls that asked for nothing else.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping

from spinwatch.core.progress.observe import headline
from spinwatch.core.progress.verdicts import Reason, Verdict
from spinwatch_queries import sql_files
from spinwatch_queries.findings.diagnosis import BlindSpot, Diagnosis, Waste, clip, turns, whole
from spinwatch_queries.findings.kinds.no_progress import wording
from spinwatch_queries.findings.kinds.no_progress.compactions import compaction_loops
from spinwatch_queries.findings.rejections import streaks
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span, Text
from spinwatch_queries.store import Store
from spinwatch_queries.summary import SPIRAL
from spinwatch_queries.turns.progress import Progress, progress_of

TITLE = "No progress"

_CAUSES = {
    Reason.SAME_CALL: "same_call",
    Reason.KNOWN_RESULT: "known_results",
    Reason.SAME_ERROR: "repeated_error",
    Reason.SAME_FAILURE: "same_failure",
    Reason.SAME_OUTPUT: "same_output",
    Reason.SAME_EDIT: "undone_edits",
    Reason.REFUSED_EDIT: "refused_edits",
    Reason.POLL: "polling",
    Reason.IDLE: "same_answer",
    Reason.HANDED_DOWN: "handed_down",
    Reason.SAME_TALK: "circular_talk",
    Reason.SMALL_TALK: "circular_talk",
}
_HANDS_OFF = re.compile(r"(?i)^transfer|hand_?(?:off|over)")  # The name only chooses the wording.
_FAILURES = (Reason.SAME_ERROR, Reason.SAME_FAILURE, Reason.REFUSED_EDIT)
_FAIR_POLLS = 10  # in a run
_QUOTED_STALLS = 20  # in a run

Stall = list[Verdict]


def detect(run: RecordedRun, thresholds: Thresholds, texts: Mapping[str, str] = {}) -> Iterator[Diagnosis | BlindSpot]:
    length, progress = thresholds.stall_steps, progress_of(run, thresholds.exempt_tools)
    yield from _blind_spots(run, progress, length)
    told = {
        attempt.call.span_id
        for streak in (streaks(run) if progress.stale and SPIRAL not in thresholds.disabled else ())
        if len(streak.attempts) >= thresholds.spiral_attempts
        for attempt in streak.attempts
    }
    for loop in compaction_loops(run, progress, length):
        told.update(call.span_id for call in loop.evidence)
        yield loop
    found = _stalls(run, thresholds, told)
    if not progress.stale and run.chats and any(brake.subject == "patience" for brake in run.brakes):
        found = [[Verdict(run.chats[-1].span_id, 0, Reason.KNOWN_RESULT)]]  # The refused prompt held the repeat.
    for stall in sorted(found, key=lambda stall: _CAUSES[stall[0].reason] == "circular_talk"):
        untold = [verdict for verdict in stall if verdict.span_id not in told]  # A talk is judged in two ways.
        if len(untold) >= min(len(stall), length):
            told.update(verdict.span_id for verdict in stall)
            yield _diagnose(run, progress, untold, texts)


def detect_all(store: Store, runs: Mapping[RecordedRun, Thresholds]) -> dict[RecordedRun, list[Diagnosis | BlindSpot]]:
    """Read the failures that the stalls will quote, and then detect them."""
    stalls = [(run, stall) for run in runs for stall in _stalls(run, runs[run])[:_QUOTED_STALLS]]
    texts: dict[str, dict[str, str]] = defaultdict(dict)
    if wanted := [(run.spans[0].run_id, key) for run, stall in stalls if (key := _failure_key(run, stall))]:
        run_ids, keys = map(list, zip(*wanted, strict=True))
        for row in store.rows(Text, sql_files.load(__package__, "failures"), {"run_ids": run_ids, "keys": keys}):
            texts[row.run_id][row.segment] = row.text
    return {run: list(detect(run, runs[run], texts[run.spans[0].run_id])) for run in runs}


def _stalls(run: RecordedRun, thresholds: Thresholds, told: Container[str] = ()) -> list[Stall]:
    """`told` holds the calls that another finding accounts for."""
    stale = progress_of(run, thresholds.exempt_tools).stale
    if not stale:
        return []
    polls = [verdict for verdict in stale if verdict.reason is Reason.POLL]
    repeats = [verdict for verdict in stale if verdict.reason is not Reason.POLL]
    # A run that the brake stopped has a finding, however little patience it had.
    stopped = repeats[-1] if repeats and any(brake.subject == "patience" for brake in run.brakes) else None
    found, order = [], {verdict: index for index, verdict in enumerate(repeats)}
    for stall in _gathered([v for v in repeats if v.repeats >= thresholds.stall_steps or v is stopped]):
        own = sorted(filter(order.__contains__, stall), key=order.__getitem__)
        untold = [verdict for verdict in own if _call_of(run, verdict).span_id not in told]
        if len(untold) >= min(len(own), thresholds.stall_steps):
            found.append(untold)
    return [*found, polls] if len(polls) >= _FAIR_POLLS else found


def _gathered(reached: list[Verdict]) -> list[set[Verdict]]:
    """Join each of these with the repeats that led up to it. Those that share one are one stall."""
    stall_of: dict[Verdict, set[Verdict]] = {}
    for last in reached:
        stall, pending = set[Verdict](), [last]
        while pending:
            if (other := stall_of.get(verdict := pending.pop())) is None:
                stall.add(verdict)
                stall_of[verdict] = stall
                pending += verdict.follows
            elif other is not stall:
                other |= stall
                stall_of |= dict.fromkeys(stall, other)
                stall = other
    return list({id(stall): stall for stall in stall_of.values()}.values())


def _call_of(run: RecordedRun, verdict: Verdict) -> Span:
    """Give the model call behind a step, or the step itself in a run that shows no calls."""
    turn = run.turn_of.get(verdict.span_id)
    return turn.call if turn else run.by_id[verdict.span_id]


def _failure_key(run: RecordedRun, stall: Stall) -> str:
    """Say where a stall's last failure is: the id of its step, or of the message that answered its reply."""
    span_id = next((verdict.span_id for verdict in reversed(stall) if verdict.reason in _FAILURES), "")
    if not span_id or run.by_id[span_id].kind == "tool":
        return span_id
    following = run.next_turn.get(run.turn_of[span_id])
    return following.prompt.last if following and following.prompt.length else ""


def _blind_spots(run: RecordedRun, progress: Progress, length: int) -> Iterator[BlindSpot]:
    unread = [step for step in run.steps if step.span_id not in progress.observed] if len(run.steps) >= length else []
    replies = [turn.call for turn in run.chat_turns if not turn.steps and turn.call.span_id not in progress.exchanges]
    is_unheard = not run.steps and not any(exchange.heard for exchange in progress.exchanges.values())
    if any(step.fingerprint for step in unread) or sum([bool(call.fingerprint) for call in replies]) >= length:
        yield BlindSpot(
            "Progress was not checked on steps that an older release recorded without their text.",
            "Upgrade spinwatch where the agent runs, or import its transcript again.",
            total=is_unheard or (bool(unread) and not progress.observed),
        )
    elif unread:
        yield BlindSpot(
            "Progress was not checked on tool steps with no recorded result.",
            "Have the instrumentation record tool results, or start the agent with `spinwatch wrap`.",
            total=not progress.observed,
        )
    elif is_unheard and len(run.chats) > length:
        sentence = "Progress was not checked: the run shows neither tool steps nor messages."
        yield BlindSpot(sentence, run.chats[0].program.record_requests, total=True)


def _diagnose(run: RecordedRun, progress: Progress, stall: Stall, texts: Mapping[str, str]) -> Diagnosis:
    causes = Counter(_CAUSES[verdict.reason] for verdict in stall)
    causes["undone_edits"] *= 2  # A check follows each.
    cause = causes.most_common(1)[0][0]
    typical = [run.by_id[verdict.span_id] for verdict in stall if _CAUSES[verdict.reason] == cause]
    tools = [tool for tool, _ in Counter(tool for span in typical for tool in _tools(span)).most_common()]
    spans = [run.by_id[verdict.span_id] for verdict in stall]
    repeats, key = len(spans), _failure_key(run, stall)
    if cause in ("same_failure", "same_output"):
        repeats, spans = len(typical), _with_edits(run, progress, stall)
    if 2 * sum([_call_of(run, verdict).finish_reason == "length" for verdict in stall]) > len(stall):
        cause, repeats = "output_limit", len(stall)
    elif cause == "same_call" and tools and all(map(_HANDS_OFF.search, tools)):
        cause = "handoff_loop"
    failure = texts.get(key) or (run.by_id[key].error if key in run.by_id else "")
    when = turns(run.turn(spans[0]), run.turn(spans[-1])) if run.calls else ""
    return Diagnosis(
        cause=cause,
        summary=wording.summary(cause, repeats, tools, when, clip(headline(failure), 120)),
        fix=wording.fix(cause, tools, spans[0].program),
        evidence=spans,
        subjects=tools,
        waste=_waste(run, spans),
    )


def _tools(span: Span) -> list[str]:
    return [span.subject] if span.kind == "tool" else [tool.name for tool in span.requested_tools]


def _with_edits(run: RecordedRun, progress: Progress, stall: Stall) -> list[Span]:
    """Add the agent's edits between the repeats, which came to nothing."""
    first, last, own = progress.verdicts.index(stall[0]), progress.verdicts.index(stall[-1]), set(stall)
    agent = run.invocations[stall[0].span_id]
    return [
        run.by_id[verdict.span_id]
        for verdict in progress.verdicts[first : last + 1]
        if verdict in own or (verdict.reason is Reason.CHANGE and run.invocations[verdict.span_id] is agent)
    ]


def _waste(run: RecordedRun, spans: list[Span]) -> list[Waste]:
    steps = {span.span_id: span for span in spans if span.kind == "tool"}
    asked = dict.fromkeys(filter(None, [run.turn_of.get(span.span_id) for span in spans]))
    idle = [turn.call for turn in asked if all(step.span_id in steps for step in turn.steps)]
    return [*map(whole, idle), *(Waste(step, None, None, max(step.seconds, 0.0)) for step in steps.values())]
