"""Whether a change made an agent worse. The Compare page and `check --baseline` both show this one judgement.

Outcomes come first, since a run that ends early is cheap and has no findings. Then come the cost and the findings.
"""

from collections import Counter
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from spinwatch_queries import units
from spinwatch_queries.analysis.outcome import ABORTED
from spinwatch_queries.comparison import problems
from spinwatch_queries.comparison.chance import FEW_RUNS, beyond_chance
from spinwatch_queries.comparison.problems import CRASHED, NO_CHECK, STOPPED, UNSUCCESSFUL, Problem
from spinwatch_queries.comparison.side import Amount, Side

TOLERANCE = 5  # percent
_DID = {
    CRASHED: "had its {} guard crash",
    STOPPED: "was stopped by the {} brake",
    ABORTED: "aborted",
    UNSUCCESSFUL: "did not succeed",
    NO_CHECK: "did not reach its check",
}


class Rise(NamedTuple):
    """A figure that went the wrong way."""

    clause: str  # follows the later side's name in a headline
    sentence: str  # gives both sides' figures
    counts: bool  # false if it is put down to chance
    may_be_chance: bool


class Comparison:
    def __init__(self, before: Side, after: Side, tolerance: int = TOLERANCE, *, same_tasks: bool = True) -> None:
        """Unless both sides did the `same_tasks`, a cost must rise beyond chance however few the runs are."""
        self.before, self.after, self._tolerance = before, after, tolerance
        self._takes_any_rise = same_tasks and min(len(before.runs), len(after.runs)) <= FEW_RUNS
        self.outcomes = [one for one in problems.of_outcomes(before, after) if one.before.runs or one.after.runs]
        self.findings = problems.of_findings(before, after)
        self._problems = self.outcomes + self.findings
        of_outcomes = [_outcome_rise(one) for one in self.outcomes if one.is_worse or one.rise > 0]
        of_findings = [_finding_rise(one) for one in self.findings if one.is_worse or one.rise > 0]
        self._of_cost = self._cost_rise()
        rises = list(filter(None, [*of_outcomes, self._of_cost, *of_findings]))
        self.worse = [rise for rise in rises if rise.counts]  # These fail the gate.
        self.within_chance = [rise for rise in rises if not rise.counts]
        self.ends_worse = any(rise.counts for rise in of_outcomes)
        self.unknown_cost, self.doubts = _unknown_cost(before, after), self._doubts()
        remains = any(one.change != "gone" for one in self._problems)
        self.is_healthy = not (rises or remains or self.unknown_cost or self.doubts)

    @property
    def may_be_chance(self) -> bool:
        """Say whether the verdict rests only on changes that chance could have made."""
        gains = [one for one in self._problems if one.is_better]
        doubted = [rise.may_be_chance for rise in self.worse] or [one.may_be_chance for one in gains]
        return bool(doubted) and all(doubted)

    def _doubts(self) -> list[str]:
        """Say where the later runs may have a finding that could not be seen."""
        if kinds := sorted({one.kind for one in self.findings if one.change == "unchecked"}):
            return [f"no later run could be checked for {', '.join(kinds)}"]
        blind = self.after.blind_runs
        return [f"{units.count(blind, 'later run')} could not be checked for all waste"] if blind else []

    def headline(self, subject: str) -> str:
        """Say what matters most in one sentence, in which `subject` names the later side."""
        if self.ends_worse:
            return f"{subject} {self.worse[0].clause}."
        if self._of_cost and self._of_cost.counts:
            gained = next(self._finding_phrases()) if any(one.is_worse for one in self.findings) else ""
            return f"{subject} {self.worse[0].clause}{f', and has {gained}' * bool(gained)}."
        if ended := [one for one in self.outcomes if one.after.runs == len(self.after.runs)]:
            return f"{subject} {_clause(ended[0])}, as before."
        clauses = ["ends well more often"] * any(one.is_better for one in self.outcomes)
        if had := list(self._finding_phrases()):
            clauses.append(f"has {', and '.join(had)}")
        elif any(one.change == "unchecked" for one in self.findings):
            clauses.append("could not be checked for the earlier problems")
        elif not clauses and (self.within_chance or self.findings):
            clauses.append("differs by no more than chance")
        return f"{subject} {', and '.join(clauses)}." if clauses else "No waste was found on either side."

    def _finding_phrases(self) -> Iterator[str]:
        # A problem that chance could have kept from one side is neither new nor gone, and yet not on both sides.
        told = [one for one in self.findings if one.change != "stays" or (one.before.runs and one.after.runs)]
        changes = Counter(one.change for one in told)
        gone, known = changes["gone"], len(told) - changes["new"] - changes["unchecked"]
        if changes["new"]:
            yield units.count(changes["new"], "new problem")
        if gone and gone == known:
            yield "none of the earlier problems" + " that could be checked" * bool(changes["unchecked"])
        elif gone and not changes["commoner"]:
            yield f"{known - gone} of the {known} earlier problems"
        elif moved := changes["commoner"] or changes["rarer"]:
            which = f"{moved} of " * (moved < known) + "the earlier problem" + "s" * (known > 1)
            yield f"{which} {'more' if changes['commoner'] else 'less'} often"
        elif known:
            yield "the same problem" + "s" * (known > 1)

    def _cost_rise(self) -> Rise | None:
        before, after = sides = self.before, self.after
        if times := self._growth(before.cost, after.cost):
            clause, what, field = f"costs {_more(times, 'much')}", "cost", "cost_usd"
            old, new = units.usd(*before.cost), units.usd(*after.cost)
        elif not before.cost.is_known and (times := self._growth(before.tokens, after.tokens)):
            clause, what, field = f"uses {_more(times, 'many')} tokens", "number of tokens", "tokens"
            old, new = units.tokens(before.tokens.value), units.tokens(after.tokens.value)
        else:
            return None
        sure = beyond_chance(*[[getattr(run, field) or 0 for run in side.runs] for side in sides])
        # A few runaways can double the bill, and a test would put them down to chance.
        counts = sure or self._takes_any_rise or times >= 2
        return Rise(clause, f"the {what} per run rose from {old} to {new}", counts, not sure)

    def _growth(self, before: Amount, after: Amount) -> float | None:
        """Return how many times as large a figure became, if that is past the tolerance."""
        old, new = before.value, after.value or 0
        if old is None or (before.partial and not old) or round(new, 9) <= round(old * (1 + self._tolerance / 100), 9):
            return None
        return new / old if old else inf


def _more(times: float, much: str) -> str:
    if times < 2:
        return f"{max(times - 1, 0.01):.0%} more"
    return "more" if times == inf else f"{times:,.{1 if times < 10 else 0}f} times as {much}".replace(".0 ", " ")


def _unknown_cost(before: Side, after: Side) -> str:
    """Say why the cost cannot be compared, if it cannot. Tokens stand in where it was not known before."""
    what, old, new = "cost", before.cost, after.cost
    if not old.is_known:
        what, old, new = "number of tokens", before.tokens, after.tokens
    if not before.runs or (old.is_known and new.is_known):
        return ""
    return f"the {what} is unknown {'now' if old.is_known else 'in the earlier runs'}, so it cannot be compared"


def _clause(problem: Problem) -> str:
    runs, checked = problem.after.runs, problem.after.checked
    did = _DID[problem.kind].format(*problem.names)
    return did if checked == 1 else f"{did} in {'every run' if runs == checked else problem.after}"


def _outcome_rise(problem: Problem) -> Rise:
    sentence = f"it {_clause(problem)}" + f", against {problem.before} before" * bool(problem.before.checked)
    if problem.kind == UNSUCCESSFUL:
        old, new = (1 - share.runs / share.checked for share in (problem.before, problem.after))
        sentence = f"the success rate fell from {old:.0%} to {new:.0%}"
    return Rise(_clause(problem), sentence, problem.is_worse, problem.may_be_chance)


def _finding_rise(problem: Problem) -> Rise:
    before, after = problem.before, problem.after
    rates = f"{after.times:,} in {units.count(after.checked, 'run')}"
    rates += f", against {before.times:,} in {before.checked:,}" * bool(before.checked)
    sentence = f"gained a {problem.kind} finding ({rates}): {problem.example}"
    return Rise("", sentence, problem.is_worse, problem.may_be_chance)
