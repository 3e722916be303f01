"""What can be wrong with a run, by its outcome or by a finding, and how often that was so on each side."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from spinwatch_queries import units
from spinwatch_queries.analysis.outcome import ABORTED, SUCCESS
from spinwatch_queries.comparison.chance import FEW_RUNS, beyond_chance
from spinwatch_queries.comparison.side import Side
from spinwatch_queries.summary import SPIRAL as SPIRAL

STOPPED, CRASHED, UNSUCCESSFUL, NO_CHECK = "stopped", "crashed", "unsuccessful", "no_check"  # with ABORTED, outcomes

Counts = Sequence[int | None]  # how often each run has a problem, or None where it could not be seen


class Share:
    """How many of a side's runs have a problem, of those in which it could be seen."""

    def __init__(self, side: Side, counts: Counts) -> None:
        self.counts = [number for number in counts if number is not None]
        self.affected = [run for run, number in zip(side.runs, counts, strict=True) if number]
        self.runs, self.checked, self.times = len(self.affected), len(self.counts), sum(self.counts)

    def __str__(self) -> str:
        return f"{self.runs:,} of {units.count(self.checked, 'run')}"


class Problem:
    def __init__(self, sides: Sequence[Side], kind: str, counts: Counts, *names: str, example: str = "") -> None:
        """`counts` covers the earlier side's runs, and then the later side's."""
        self.kind = kind  # of finding or of outcome
        self.names = names  # the brake, the guards, or else a finding's cause
        self.example = example  # a finding's sentence, from the later side
        self.before = before = Share(sides[0], counts[: len(sides[0].runs)])
        self.after = after = Share(sides[1], counts[len(sides[0].runs) :])
        self.rise = after.times * before.checked - before.times * after.checked  # positive if it is commoner per run
        self.may_be_chance = bool(self.rise) and not beyond_chance(before.counts, after.counts)
        self.change = self._change()
        self.is_worse, self.is_better = self.change in ("new", "commoner"), self.change in ("rarer", "gone")

    def _change(self) -> Literal["new", "commoner", "stays", "rarer", "gone", "unchecked"]:
        before, after = self.before, self.after
        if not after.checked:
            return "unchecked"
        if not before.checked:
            return "new"
        if not self.rise or (self.may_be_chance and min(before.checked, after.checked) > FEW_RUNS):
            return "stays"
        if self.rise > 0:
            return "commoner" if before.runs else "new"
        return "rarer" if after.runs else "gone"


def of_outcomes(before: Side, after: Side) -> Iterator[Problem]:
    sides, runs = (before, after), before.runs + after.runs
    crashed = [[guard.name for guard in run.guards if guard.errors] for run in runs]
    for name in sorted({name for names in crashed for name in names}):
        yield Problem(sides, CRASHED, [name in names for names in crashed], name)
    for name in sorted({run.stopped_by for run in runs} - {""}):
        yield Problem(sides, STOPPED, [run.stopped_by == name for run in runs], name)
    yield Problem(sides, ABORTED, [run.outcome == ABORTED and not run.stopped_by for run in runs])
    if before.has_checks:
        yield Problem(sides, UNSUCCESSFUL, [run.outcome != SUCCESS if run.outcome else None for run in runs])
        yield Problem(sides, NO_CHECK, [not run.outcome for run in runs])


def of_findings(before: Side, after: Side) -> list[Problem]:
    """A finding is known by its cause. A spiral's cause is only how it ended, so it is known by its guards."""
    runs = before.runs + after.runs
    found = [(at, one) for at, run in enumerate(runs) for one in run.findings if not one.beyond_control]
    together: dict[str, tuple[str, ...]] = {}  # Guards that join in a spiral are one problem, whichever of them fire.
    for guards in {tuple(one.subjects) for _, one in found if one.kind == SPIRAL}:
        joined = tuple(sorted({other for guard in guards for other in together.get(guard, [guard])}))
        together |= dict.fromkeys(joined, joined)
    times, examples = defaultdict[tuple[str, tuple[str, ...]], Counter[int]](Counter), {}
    for at, one in found:
        key = one.kind, together[one.subjects[0]] if one.kind == SPIRAL and one.subjects else (one.cause,)
        times[key][at] += 1
        examples[key] = one.summary
    # A run that ended early is not free of a problem just because it never came to it.
    without, problems = [None if run.is_cut_short else 0 for run in runs], []
    for (kind, names), own in times.items():
        counts = [own.get(at) or (None if kind in run.unchecked else without[at]) for at, run in enumerate(runs)]
        problems.append(Problem((before, after), kind, counts, *names, example=examples[kind, names]))
    return sorted(problems, key=lambda one: (not one.is_worse, -one.before.runs - one.after.runs, one.kind, one.names))
