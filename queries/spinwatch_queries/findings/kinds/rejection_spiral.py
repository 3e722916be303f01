"""Guards rejected one attempt after another.

    chat  quote ✗   chat  length ✓ quote ✗   chat  source ✗   chat  quote ✓ source ✓
    attempt 1       attempt 2                attempt 3        accepted

The waste is the retries: every call after the first attempt, up to the one that ended the spiral.
"""

from collections import Counter
from collections.abc import Iterator

from spinwatch.core.progress.signs import VALIDATION
from spinwatch.core.vendors import programs
from spinwatch.core.vendors.programs import Program
from spinwatch_queries.findings.diagnosis import Diagnosis, clip, names, turns, whole
from spinwatch_queries.findings.rejections import UNDECLARED, Streak, quotable_reasons, releases, streaks
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.run.run import RecordedRun

TITLE = "Rejection spiral"

_ENDINGS = {
    "accepted": "before one was accepted",
    "released": "until one was released unverified",
    "unconfirmed": "with no sign that the next one passed",
    "abandoned": "before the agent gave up",
    "stopped": "until a brake stopped the run",
    "unresolved": "with none accepted so far",
}
_RETRY_LIMITS = {
    "instructor": "Lower instructor's max_retries",
    "Pydantic AI": "Lower the agent's retries in Pydantic AI",
    "CrewAI": "Lower the task's guardrail_max_retries in CrewAI",
    VALIDATION: "Limit the retries after a validation error",
}


def detect(run: RecordedRun, thresholds: Thresholds) -> Iterator[Diagnosis]:
    released = {run.turn(release) for release in releases(run)}
    for streak in streaks(run):
        if len(streak.attempts) >= thresholds.spiral_attempts:
            yield _diagnose(run, streak, _ending(run, streak, released))


def _diagnose(run: RecordedRun, streak: Streak, ending: str) -> Diagnosis:
    rejections = streak.rejections
    retries = [call for attempt in streak.attempts for call in attempt.retry]
    counts = Counter(guard.subject for guard in rejections)
    [(strictest, _)] = counts.most_common(1)
    declared = any(guard.name != UNDECLARED for guard in rejections if guard.subject == strictest)
    noun = "guard" if declared else "step" if strictest == VALIDATION else "validator"
    noun = "hook" if strictest == programs.STOP_HOOK else noun
    guards = f"{names(counts)} {noun}{'s' if len(counts) > 1 else ''}"
    when = turns(streak.attempts[0].turn.number, streak.attempts[-1].turn.number)
    reasons = Counter(map(clip, quotable_reasons(run, rejections))).most_common(1)
    why = "".join(f"; the {'usual' if n > 1 else 'first'} reason was: {reason.rstrip('.')}" for reason, n in reasons)
    headline = f"The {guards} rejected {len(streak.attempts)} attempts in a row {when} {_ENDINGS[ending]}"
    return Diagnosis(
        cause="abandoned" if ending == "stopped" else ending,
        cause_decides_fix=False,
        summary=headline + why + "." * (not why.endswith("…")),
        headline=headline,
        fix=_fix(streak, strictest, rejections[0].program, released=ending == "released", declared=declared),
        evidence=list({span.span_id: span for span in (*rejections, streak.attempts[0].call, *retries)}.values()),
        subjects=list(counts),
        waste=[whole(call) for call in retries],
    )


def _ending(run: RecordedRun, streak: Streak, released: set[int]) -> str:
    last = streak.attempts[-1]
    if not released.isdisjoint(range(last.turn.number, streak.last_turn.number + 1)):
        return "released"
    if not streak.ending and any(brake.start_ns >= last.call.start_ns for brake in run.stops):
        return "stopped"
    return streak.ending or ("abandoned" if run.is_over(last.call) else "unresolved")


def _fix(streak: Streak, guard: str, reader: Program, *, released: bool, declared: bool) -> str:
    name, where = names([guard]), reader.instructions
    if security := names(rejection.subject for rejection in streak.rejections if rejection.is_security):
        return (
            f"Keep {security} as strict as it is, and answer its first rejection with a fixed reply instead of a "
            "retry. Take what it protects out of the model's reach: a secret out of the prompt, a tool off the list."
        )
    if guard == programs.STOP_HOOK and not (declared and reader.owns_code):
        return programs.STOP_HOOK_FIX
    if not declared:
        tools = names(tool.name for attempt in streak.attempts for tool in attempt.call.requested_tools)
        if not reader.owns_code:
            return f"Show {reader.name}, {where}, a valid {f'call to {tools}' if tools else 'answer'}."
        place = f"the description of {tools} or of its field" if tools else "the prompt"
        return f"Put the rule that keeps failing in {place}. {_RETRY_LIMITS[guard]}, so that it fails sooner."
    if not reader.owns_code:
        if guard == "permission":
            return f"Allow the command in {reader.name}'s permissions, or say {where} what to do instead."
        return f"Have the {name} hook's message say what to do instead, and put its rule {where}."
    if released:
        return f"Check that the {name} guard can be satisfied and that its warning says what to change."
    cap = ", as with `spinwatch.run(max_rejections=2)`," if reader is programs.PYTHON else " at two"
    return (
        f"Make the {name} guard's warning say what to change. Capping the rejections{cap} ends the loop sooner, but "
        "the last answer then goes out unchecked, unless the run is stopped."
    )
