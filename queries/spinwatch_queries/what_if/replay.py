"""Prices a session under a change: once with the same steps, and once with what the agent would fetch again."""

from collections.abc import Sequence
from functools import reduce
from math import inf

import msgspec

from spinwatch.core.prices import Prices
from spinwatch.core.prices.rates import MILLION, Tariff
from spinwatch.core.usage import Usage
from spinwatch_queries import units
from spinwatch_queries.errors import UserError
from spinwatch_queries.turns import cache
from spinwatch_queries.turns.cache import Request, Use
from spinwatch_queries.turns.record import Recorded
from spinwatch_queries.units import total
from spinwatch_queries.what_if import braking
from spinwatch_queries.what_if.changes import Changes, Result, Stop
from spinwatch_queries.what_if.choice import Agent
from spinwatch_queries.what_if.policies import POLICIES, Session
from spinwatch_queries.what_if.stored import StoredRun

_Changed = dict[int, Request]  # the requests of a run that differ from the record, by the index of their turn


class _Price(msgspec.Struct, gc=False):
    """What a call costs as its input changes."""

    was: Recorded
    tariff: Tariff
    scale: float = 1.0  # The real cost moves as the list price does, which keeps a discount or a stated cost.
    plain_to: float = -1  # Up to this size of prompt the base rates hold, which is much quicker to work out.

    def __post_init__(self) -> None:
        if not self.was.unusual:
            self.plain_to = self.tariff.long_context[0][0] if self.tariff.long_context else inf

    def listed(self, use: Use, output: int | None = None) -> float:
        """Return the list price with this input. With an `output`, return that of another call beside it."""
        was, tariff = self.was, self.tariff
        unusual, reasoning = (was.unusual, was.reasoning) if output is None else (None, 0)
        output = was.output if output is None else output
        if use.prompt > self.plain_to:
            one_pass = was.unusual.context_tokens if was.unusual else None
            usage = Usage(
                input_tokens=use.prompt,
                cache_read_tokens=use.read,
                cache_write_tokens=use.written,
                long_cache_write_tokens=use.long,
                output_tokens=output,
                reasoning_tokens=reasoning,
                context_tokens=one_pass and one_pass * use.prompt // (was.use.prompt or 1),
                details=unusual.details if unusual else {},
            )
            return tariff.charge(usage).usd or 0.0
        fresh, read, write, long_write, answer, thought = tariff.base
        usd = (use.prompt - use.read - use.written) * fresh + use.read * read
        if use.written:
            usd += (use.written - use.long) * write + use.long * long_write
        return (usd + (output - reasoning) * answer + reasoning * thought) / MILLION + tariff.per_request


class Replay(Session):
    def __init__(self, runs: Sequence[StoredRun], prices: Prices, agent: Agent) -> None:
        super().__init__(runs, agent)
        self._price_list = prices
        self._costs = [[row.cost_usd for row in run.record.rows] for run in runs]
        self._totals = list(map(total, self._costs))
        self._prices: dict[str | None, dict[Recorded, _Price | None]] = {}  # by the model that is swapped in
        self._refetch_usd = 0.0  # what the calls that fetch again have cost in the replay under way

    def under(self, changes: Changes) -> Result:
        result = cautious = self._replay(changes, is_cautious=False)
        if self.has_cut:
            cautious, result.assumed = self._replay(changes, is_cautious=True), [_assumed(changes, self.agent)]
        # Fetching again moves the later compactions, which by luck can come out cheaper, but its calls are paid for.
        more = max((cautious.would_cost_usd or 0) - (result.would_cost_usd or 0), self._refetch_usd)
        result.would_cost_high_usd = None if result.would_cost_usd is None else result.would_cost_usd + more
        result.saving_low_usd = None if result.saving_usd is None else result.saving_usd - more
        result.saving_low_tokens = min(result.saving_tokens, cautious.saving_tokens)
        result.saving_low_seconds = min(result.saving_seconds, cautious.saving_seconds)
        result.dropped_tools = sorted(self.unused_tools) if changes.drop_unused_tools else []
        for row, finding in self.rereads.items() if changes.fix_cache else ():
            result.beyond_control_usd += finding.beyond_control * (finding.wasted_usd or 0)
            result.unknown_cause_usd += (finding.cause == "unknown") * (finding.wasted_usd or 0)
            if row in self.cured and finding.cause != "expired":
                result.fixes[finding.fix] = result.fixes.get(finding.fix, 0) + (finding.wasted_tokens or 0)
        return result

    def _replay(self, changes: Changes, is_cautious: bool) -> Result:
        self.is_cautious, self.has_cut, self._refetch_usd = is_cautious, False, 0.0
        made = [make(changes, self) for name, make in POLICIES.items() if getattr(changes, name)]
        sent = cache.simulate(self.turns, policies) if (policies := list(filter(None, made))) else []
        results = []
        for run, first, before, cost in zip(self.runs, self.firsts, self._costs, self._totals, strict=True):
            own = enumerate(sent[first : first + len(before)])
            changed = {at: request for at, request in own if request.extra_calls or request.use != request.was.use}
            results.append(self._run_under(run, changes, changed, before, cost))
        return reduce(Result.add, results)

    def _run_under(
        self, run: StoredRun, changes: Changes, changed: _Changed, before: list[float | None], cost: float | None
    ) -> Result:
        """`before` has the recorded cost of each call, and `cost` is their sum."""
        rows, model = run.record.rows, changes.model
        result = Result(changes=changes, runs=1, cost_usd=cost, lacking=self._lacking(run, changes, cost))
        result.cost_is_lower_bound, result.cost_is_estimate = run.cost_is_lower_bound, run.cost_is_estimate
        result.runs_unjudged = int(bool(result.lacking))
        costs = before.copy()
        refetches = self._reprice(costs, rows, changed, model)
        stop = braking.first_refused(run.record, changes, costs) if changes.has_brake else None
        made, tokens = stop[0] if stop else len(costs), 0
        self._refetch_usd = sum([usd for at, usd in refetches if at < made], self._refetch_usd)
        for at, request in changed.items():
            if at < made:
                was, now = request.was, request.use
                if request.extra_calls or was.terms.is_timed:
                    tokens -= round(sum(_more_tokens(request)))
                    result.saving_seconds -= _more_seconds(request) if was.terms.is_timed and not model else 0.0
                else:
                    tokens += was.use.prompt - was.use.read - now.prompt + now.read
        if stop:
            for row in rows[made:]:
                tokens += row.use.prompt - row.use.read + row.output
                result.saving_seconds += max(row.seconds, 0.0) if row.terms.is_timed else 0.0
            costs[made:] = [cost and 0.0 for cost in costs[made:]]
            ending, saving = run.record.ending, total(before[made:])
            result.runs_stopped, result.stopped_endings = 1, {ending: 1}
            result.stopped = [Stop(run.run_id, run.agent, stop[1], made + 1, len(costs), saving, ending)]
        result.saving_tokens, result.runs_changed = tokens, int(bool(stop or changed) or costs != before)
        result.would_cost_usd = total(costs) if result.runs_changed else cost
        result.saving_usd = cost and 0.0
        if cost is not None and result.runs_changed:
            priced = [now for was, now in zip(before, costs, strict=True) if was is not None] if model else costs
            result.saving_usd = cost - sum(filter(None, priced))
            result.runs_dearer = int(result.saving_usd < -1e-9)
        return result

    def _lacking(self, run: StoredRun, changes: Changes, cost: float | None) -> list[str]:
        lacking = [what for what in run.record.lacking if any(what == option.needs for option in changes.options)]
        if changes.drop_unused_tools and run.record.may_have_tools and self.hides_tools:
            lacking.append("the tool definitions")
        if changes.max_cost is not None and not changes.model and cost is None:
            lacking.append("a price")
        return lacking

    def _reprice(
        self, costs: list[float | None], rows: list[Recorded], changed: _Changed, model: str | None
    ) -> list[tuple[int, float]]:
        """Change `costs` to what the calls would cost. Return what each call that fetches again adds, with its turn."""
        for at, row in enumerate(rows) if model else ():
            if at not in changed and not row.terms.keeps_model and (price := self._price(row, model)):
                costs[at] = price.listed(row.use)
        prices, refetches = self._prices.setdefault(model, {}), []
        for at, request in changed.items():
            was = request.was
            if price := prices.get(was) or prices.setdefault(was, self._price(was, model)):
                listed = price.listed(request.use)
                for extra in request.extra_calls:
                    listed += (usd := extra.times * price.listed(extra.use, extra.output))
                    refetches += [(at, price.scale * usd)] if extra.refetches else []
                costs[at] = price.scale * listed
            elif was.cost_usd and was.terms.is_hourly and was.seconds:
                costs[at] = was.cost_usd + was.cost_usd * _more_seconds(request) / was.seconds
        return refetches

    def _price(self, was: Recorded, model: str | None) -> _Price | None:
        """Return None if the call is not paid for by the token."""
        if not model or was.terms.keeps_model:
            price = _Price(was, was.terms.tariff) if was.cost_usd and not was.terms.is_hourly else None
            if not (price and (listed := price.listed(was.use))):
                return None
            price.scale = (was.cost_usd or 0) / listed
            return price
        for seller in (was.terms.provider, ""):
            _, tariff = self._price_list.tariff(seller, "", model, was.terms.service_tier, was.start_ns)
            if isinstance(tariff, Tariff):
                return _Price(was, tariff)
        raise UserError(f"No price by the token is known for {model!r}. Add one under [[prices]] in spinwatch.toml.")


def _more_tokens(request: Request) -> tuple[float, float]:
    """Return how many more tokens than recorded the model would have read anew, and written."""
    was, now = request.was.use, request.use
    read, written = float(now.prompt - now.read - was.prompt + was.read), 0.0
    for extra in request.extra_calls:
        read, written = read + extra.times * (extra.use.prompt - extra.use.read), written + extra.times * extra.output
    return read, written


def _more_seconds(request: Request) -> float:
    """Return how much longer it would have taken, at the pace at which the recorded call read and wrote."""
    was, (read, written) = request.was, _more_tokens(request)
    if (reading := was.reading_seconds) is None or was.use.prompt == was.use.read:
        return 0.0
    writing = max(0.0, was.seconds - reading) / (was.output or 1)
    return read * reading / (was.use.prompt - was.use.read) + written * writing


def _assumed(changes: Changes, agent: Agent) -> str:
    habits = agent.habits
    source = (
        f"{units.count(habits.compactions, 'compaction')} of {agent.name}" if habits.compactions else "public sessions"
    )
    summary = f"a summary has {units.tokens(habits.summary_tokens)} tokens, and "
    return (
        f"Going by {source}, {summary * bool(changes.compact_at and not changes.summary_tokens)}"
        f"up to {units.tokens(habits.refetched_tokens)} tokens are fetched again after each cut."
    )
