"""What each guard did in one run, and what its rejections cost."""

from collections import defaultdict
from collections.abc import Iterator

from spinwatch_queries.findings.rejections import streaks
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.summary import GuardTally
from spinwatch_queries.units import total


def tally_guards(run: RecordedRun) -> list[GuardTally]:
    declared = [name for span in run.spans for name in span.declared_guards]
    tallies = {name: GuardTally(name=name) for name in dict.fromkeys([*(g.subject for g in run.guards), *declared])}
    for guard in run.guards:
        tally = tallies[guard.subject]
        tally.checks += 1
        tally.rejections += guard.verdict in ("reject", "released")
        tally.modifications += guard.verdict == "modify"
        tally.errors += guard.verdict == "error"
    for attempt in (attempt for streak in streaks(run) for attempt in streak.attempts if attempt.retry):
        objectors = {guard.subject for guard in attempt.rejections} & tallies.keys()
        usd = total(call.cost_usd for call in attempt.retry)
        for name in objectors:  # They share one retry's cost, so that the guards' costs add up.
            tally = tallies[name]
            tally.retries += 1
            tally.retry_seconds += sum(call.seconds for call in attempt.retry) / len(objectors)
            tally.retry_usd = total([tally.retry_usd, usd and usd / len(objectors)])
    for shadow in run.shadows:  # They come last, since they cause no retry.
        tally = tallies.setdefault(shadow.subject, GuardTally(name=shadow.subject))
        tally.checks += 1
        tally.shadow_checks += 1
        tally.shadow_rejections += shadow.verdict == "shadow_reject"
    for name, undone in dict.fromkeys(_reverted_edits(run.guards)):
        tallies[name].undoes.append(undone)
    return list(tallies.values())


def _reverted_edits(guards: list[Span]) -> Iterator[tuple[str, str]]:
    """Yield each guard that turned B into A, with another that had turned A into B."""
    editors: dict[tuple[str, str], set[str]] = defaultdict(set)
    for guard in guards:
        if guard.verdict == "modify" and guard.before_hash != guard.after_hash:
            for earlier in sorted(editors[guard.after_hash, guard.before_hash] - {guard.subject}):
                yield guard.subject, earlier
            editors[guard.before_hash, guard.after_hash].add(guard.subject)
