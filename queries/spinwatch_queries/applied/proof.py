"""Whether a change took effect, and what it really saved."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Literal

import msgspec

from spinwatch.core.prices import Prices
from spinwatch_queries import sql_files, units
from spinwatch_queries.applied import Applied
from spinwatch_queries.applied.measure import Linked, Work, costs, linked, saved_share, work_of
from spinwatch_queries.reads.scope import SCOPE, ReadScope
from spinwatch_queries.run.loader import load_runs
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.store import Store
from spinwatch_queries.turns.compactions import compactions_in, habits_of
from spinwatch_queries.what_if import words
from spinwatch_queries.what_if.changes import NO_CHANGE, Changes

LEAST_SESSIONS, MOST_SESSIONS, MOST_SPANS = 5, 200, 30_000  # on each side
NEVER = 2**63 - 1
_SUBJECTS = {  # the changes that show in a record
    "compact_at": "Compacting",
    "clear_results_at": "Clearing",
    "cap_results": "The cap",
    "cache_ttl": "The cache's lifetime",
}


class Effect(msgspec.Struct):
    """Counts the later sessions that showed a change to be in force, and those that showed it not to be."""

    kept: int = 0
    broken: int = 0


class Proof(msgspec.Struct, kw_only=True):
    verdict: Literal["too_early", "unlike", "no_effect", "unclear", "saved", "dearer"] = "too_early"
    sessions_before: int  # those with a price
    sessions_after: int
    effects: dict[str, Effect]  # by the name of a change, for those that show in a record
    cost_usd: float | None = None  # of the later calls that could be compared
    cost_is_lower_bound: bool = False
    cost_is_estimate: bool = False
    would_have_cost_usd: float | None = None
    saved_share: tuple[float, float] | None = None  # the cautious end allows for what was fetched again


class _Session(msgspec.Struct):
    run_ids: list[str]
    spans: int
    is_after: bool
    is_lower_bound: bool
    is_estimate: bool


def of_each(store: Store, prices: Prices, made: Sequence[Applied]) -> list[tuple[Applied, Proof]]:
    """Judge each change, the latest first, on the sessions up to its agent's next change."""
    found, until = [], dict[str, int]()
    for entry in reversed([entry for entry in made if entry.changes != NO_CHANGE]):
        scope, end_ns = ReadScope(agent=entry.agent), until.get(entry.agent, NEVER)
        proof = prove(store, prices, scope, entry.applied_ns, entry.changes, end_ns)
        if end_ns == NEVER or proof.verdict != "too_early":  # or else it will never be known
            found.append((entry, proof))
        until[entry.agent] = entry.applied_ns
    return found


def prove(
    store: Store, prices: Prices, scope: ReadScope, at_ns: int, changes: Changes = NO_CHANGE, until_ns: int = NEVER
) -> Proof:
    text = sql_files.load(__package__, "sessions").replace("$scope", SCOPE)
    listed = store.rows(_Session, text, scope.bind(at_ns=at_ns, until_ns=until_ns, most=MOST_SESSIONS))
    earlier, later = (_latest([one for one in listed if one.is_after == side]) for side in (False, True))
    before = _priced([linked(runs, prices) for runs in _loaded(store, earlier)], changes)
    sessions = _loaded(store, later)
    links = [linked(runs, prices) for runs in sessions]
    after, given = _priced(links, changes), changes.given.items()
    effects = {name: _effect(name, value, links) for name, value in given if name in _SUBJECTS and links}
    proof = Proof(sessions_before=len(before), sessions_after=len(after), effects=effects)
    proof.cost_is_lower_bound = any(session.is_lower_bound for session in later)
    proof.cost_is_estimate = any(session.is_estimate for session in later)
    if effects and all(effect.broken > effect.kept for effect in effects.values()):
        proof.verdict = "no_effect"
    elif min(len(before), len(after)) >= LEAST_SESSIONS:
        seen = [compaction for runs in sessions for run in runs for compaction in compactions_in(run)]
        _judge(proof, before, after, habits_of(seen).refetched_tokens)
    return proof


def _latest(sessions: list[_Session]) -> list[_Session]:
    fitting = sum(spans <= MOST_SPANS for spans in accumulate(session.spans for session in sessions))
    return sessions[: max(fitting, 2 * LEAST_SESSIONS)]


def _loaded(store: Store, sessions: list[_Session]) -> list[list[RecordedRun]]:
    runs = load_runs(store, [run_id for session in sessions for run_id in session.run_ids]) if sessions else {}
    return [sorted(filter(None, map(runs.get, one.run_ids)), key=lambda run: run.start_ns) for one in sessions]


def _priced(sessions: list[list[Linked]], changes: Changes) -> list[Work]:
    return [work for links in sessions if (work := work_of(links, changes.cap_results)).strata]


def _judge(proof: Proof, before: Sequence[Work], after: Sequence[Work], refetched_tokens: int) -> None:
    cost, would_cost = costs(before, after)
    if would_cost <= 0 or cost < sum(calls.usd for work in after for calls in work.strata.values()) / 2:
        proof.verdict = "unlike"
        return
    low, high = saved_share(before, after)
    # What an agent fetches again looks like work, and would be credited with the dearer rates.
    earlier, later = (
        sum(w.compactions for w in side) / (sum(w.new_tokens for w in side) or 1) for side in (before, after)
    )
    low = 1 - (1 - low) / (1 - min(0.5, max(0, later - earlier) * refetched_tokens))
    proof.cost_usd, proof.would_have_cost_usd, proof.saved_share = cost, would_cost, (low, high)
    is_idle = bool(proof.effects) and not any(effect.kept for effect in proof.effects.values())
    proof.verdict = "unclear" if is_idle else "saved" if low >= 0.01 else "dearer" if high <= -0.01 else "unclear"


def _effect(name: str, value: Any, sessions: list[list[Linked]]) -> Effect:
    signs = [{_sign(name, value, link) for link in links} - {None} for links in sessions]
    return Effect(signs.count({True}), sum(False in own for own in signs))


def _sign(name: str, value: Any, link: Linked) -> bool | None:
    """Say whether a turn shows a change to be in force, or return None if it shows nothing.

    The margins are there because a program counts tokens in its own way, and may pass its limit once before it acts.
    """
    was, earlier, largest = link.row, link.earlier, max(link.row.new_results, default=0)
    if name == "cap_results":
        return largest < 1.75 * value if largest > 0.75 * value else None
    if name == "cache_ttl":
        return bool(was.use.long) == (value == "1h") if was.use.written and was.terms.rules.strict else None
    if not earlier:
        return None
    is_cleared = was.results < earlier.row.results + sum(was.new_results) / 2
    is_cut = link.turn.compacted if name == "compact_at" else is_cleared
    return is_cut if earlier.turn.size > (0.6 if is_cut else 1.15) * value else None


def percent(shares: tuple[float, float]) -> str:
    return words.between(*shares, lambda share: f"{round(share * 100)}%")


def said(proof: Proof, predicted: tuple[float, float] | None = None) -> list[str]:
    """Return the verdict, and then what it rests on."""
    before, after = units.count(proof.sessions_before, "session"), units.count(proof.sessions_after, "session")
    low, high = proof.saved_share or (0, 0)
    verdicts = {
        "too_early": f"It is too early to tell: that takes {LEAST_SESSIONS} sessions with a price on each side, and "
        f"there are {proof.sessions_before:,} before and {proof.sessions_after:,} after.",
        "unlike": "The saving is unknown, since most later calls went to other models or far deeper into a session.",
        "no_effect": "It has not taken effect. A project's settings, a profile or an older version may override it.",
        "unclear": f"No saving shows yet: it lies between {round(low * 100)}% and {round(high * 100)}%.",
        "saved": f"It saved {percent((low, high))}.",
        "dearer": f"It cost {percent((-high, -low))} more.",
    }
    sentences = [verdicts[proof.verdict]]
    if predicted:
        sentences.append(f"The prediction was a saving of {percent(predicted)}.")
    if proof.saved_share:
        would_have = units.usd(proof.would_have_cost_usd, proof.cost_is_lower_bound, estimate=True)
        sentences.append(
            f"Calls in {after} since then cost {units.cost(proof)}. At the rates of {before} before, for the "
            f"same models and as deep into a session, they would have cost {would_have}."
        )
    for name, effect in sorted(proof.effects.items()):
        kept = f"took effect in {units.count(effect.kept, 'session')}" * bool(effect.kept)
        broken = f"was not followed in {units.count(effect.broken, 'session')}" * bool(effect.broken)
        shown = " and ".join(filter(None, [kept, broken])) or "has had no occasion to act"
        sentences.append(f"{_SUBJECTS[name]} {shown}.")
    return sentences
