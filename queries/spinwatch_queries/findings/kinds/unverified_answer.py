"""An answer went out although a guard objected to it.

    chat  facts ✗   chat  facts ✗   chat  facts ✗, but max_rejections is spent

It takes evidence that the answer went out. An agent that ends on a rejection may have given a fixed reply instead.
"""

from collections.abc import Iterator

from spinwatch.core.attributes import SCOPE
from spinwatch_queries import units
from spinwatch_queries.findings.diagnosis import BlindSpot, Diagnosis, clip, names, turns
from spinwatch_queries.findings.rejections import ended_well, quotable_reasons, releases, streaks
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span

TITLE = "Unverified answer"

_FIXES = {
    "released": "Where a guard gives up, send a fixed reply or hand over to a person: for a ready-made check, that is "
    "when `verdict.unverified` is true.",
    "sent_again": "Have the guard judge every attempt, and send a fixed reply when its retries run out.",
    "shadow": "Remove `shadow=True`: in shadow mode a security check stops nothing.",
}


def detect(run: RecordedRun, thresholds: Thresholds) -> Iterator[Diagnosis | BlindSpot]:
    if not (run.guards or run.shadows or run.brakes):
        return
    if released := releases(run):
        yield _diagnose(run, "released", released, "objected")
    if leaks := [guard for guard in run.shadows if guard.verdict == "shadow_reject" and guard.is_security]:
        yield _diagnose(run, "shadow", leaks, "would have rejected it")
    released_turns = set(map(run.turn, released))
    for streak in streaks(run):
        last = streak.attempts[-1]
        if streak.last_turn.number in released_turns or not last.call.program.owns_code:
            continue
        if streak.ending == "released" and not streak.last_turn.guards:
            yield _diagnose(run, "sent_again", last.rejections, "had just rejected the same text", last.retry[-1])
        elif not (last.following or run.stops or last.turn.asked_for_tools) and ended_well(run, last.turn):
            yield BlindSpot(
                "A run ended on a rejected answer, and the record does not show whether that went out.",
                'If the agent sends it anyway, say so with `record_guard(name, "released")`.',
            )
    if crashed := [guard.subject for guard in run.guards if guard.verdict == "error" and guard.scope == SCOPE]:
        yield BlindSpot(
            f"The {names(crashed)} guard could not check an answer.", "The run's page gives its reason.", total=True
        )


def _diagnose(
    run: RecordedRun, cause: str, evidence: list[Span], objection: str, answer: Span | None = None
) -> Diagnosis:
    guards = [span for span in evidence if span.kind == "guard"]
    subjects = list(dict.fromkeys(guard.subject for guard in guards))
    when = sorted({run.turn(span) for span in ([answer] if answer else evidence)})
    who = f"the {names(subjects)} guard{'s' * (len(subjects) > 1)}" if subjects else "a guard"
    answers = "An answer" if len(when) == 1 else units.count(len(when), "answer")
    headline = f"{answers} went out {turns(when[0], when[-1])} although {who} {objection}"
    reason = next((f": {clip(reason).rstrip('.')}" for reason in quotable_reasons(run, guards)), "")
    return Diagnosis(
        cause=cause,
        summary=headline + reason + "." * (not reason.endswith("…")),
        headline=headline,
        fix=_FIXES[cause],
        evidence=[*evidence, *([answer] if answer else [])],
        subjects=subjects,
    )
