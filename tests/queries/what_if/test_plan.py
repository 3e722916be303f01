from functools import partial

import pytest

from spinwatch.core.prices import Prices
from spinwatch_queries.analysis.pipeline import analyse_runs
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.reads.scope import ReadScope
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.turns.compactions import compactions_in
from spinwatch_queries.what_if import Replays, replay_batch, words
from spinwatch_queries.what_if.changes import Changes, Result
from spinwatch_queries.what_if.choice import choose
from spinwatch_queries.what_if.plan import Advice, AgentPlan, Plan, search
from tests.queries.script import Script, history, page

PRICES = Prices()
CODEX = {"scope": "spinwatch.transcript", "service": "codex", "model": "gpt-5.5", "provider": "openai"}
CLAUDE_CODE = CODEX | {"service": "claude-code", "model": "claude-opus-4-6", "provider": "anthropic"}
OWN = CLAUDE_CODE | {"scope": "spinwatch", "service": "clerk"}


def session(sizes, run_id="run", now=0, pause=0, before=0, **sender):
    """Each call has a prompt of the next size, and reads what it can of the one before."""
    script = Script(run_id, now, **sender)
    for turn, size in enumerate(sizes):
        read = before if size >= before and pause < 300 else 0
        written = {"cache_write_tokens": size - read} if sender["provider"] == "anthropic" else {}
        call = script.call("", size, read, **written)
        charge = PRICES.charge(call.provider, "", call.model, call.usage, call.start_ns, call.end_ns)
        call.cost_usd, call.miss_usd_per_token = charge[:2]
        script.tool("read", page(f"{run_id} {turn}"), str(turn))
        before, script.now = size, script.now + pause
    return script.spans


def replays(store, *runs):
    for spans in runs:
        store.insert("span_rows", spans)
    analyse_runs(store, [spans[0].run_id for spans in runs], AnalysisSettings())
    return Replays(choose(store, ReadScope(), AnalysisSettings()), partial(replay_batch, store, PRICES))


def growing(turns, step=2000, start=20_000):
    return list(range(start, start + turns * step, step))


def test_each_agent_gets_only_what_its_user_can_do(store):
    senders = {"codex": CODEX, "claude": CLAUDE_CODE, "own": OWN}
    plan = search(replays(store, *(session(growing(40, 6000), name, **sender) for name, sender in senders.items())))
    hows = {own.agent.name: " ".join(advice.how for advice in own.advice) for own in plan.agents}
    assert "model_auto_compact_token_limit = " in hows["codex"]
    assert "autoCompactWindow" in hows["claude-code"] and "result" not in hows["claude-code"]
    assert "compact_20260112" in hows["clerk"] and "settings" not in hows["clerk"]
    for own in plan.agents:
        assert all(advice.result.saving_low_usd > 0 and words.risk(advice.result.changes) for advice in own.advice)
        assert own.together.saving_low_usd >= own.advice[0].result.saving_low_usd
        assert {"model", "max_cost", "max_rejections"}.isdisjoint(own.together.changes.given)
    assert plan.total.would_cost_high_usd == pytest.approx(sum(own.together.would_cost_high_usd for own in plan.agents))


def test_an_older_program_is_told_to_update(store):
    runs = (session(growing(90), version, version=version, agent=version, **CODEX) for version in ("0.99.0", "1.0.0"))
    hows = {own.agent.name: own.advice[0].how for own in search(replays(store, *runs)).agents}
    assert "Update first" in hows["0.99.0"] and "Update first" not in hows["1.0.0"]


def test_the_value_is_the_best_on_the_cautious_figure(store):
    found = replays(store, session(growing(150), **CLAUDE_CODE))
    [[advice]] = [own.advice for own in search(found).agents]
    for limit in (67_000, 110_000, 200_000):
        assert advice.result.would_cost_high_usd <= found.predict(Changes(compact_at=limit)).would_cost_high_usd


def test_a_saving_that_fetching_again_would_undo_is_not_recommended(store):
    found = replays(store, session(growing(42), **CLAUDE_CODE))
    result = found.predict(Changes(compact_at=67_000))
    assert result.saving_low_usd < 0 < result.saving_usd
    assert "more if the agent fetches again" in words.effect(result)
    plan = search(found)
    assert (plan.agents[0].advice, plan.total.would_cost_high_usd) == ([], plan.total.cost_usd)


def test_compacting_pays_for_the_summary_and_gains_what_a_long_context_tier_cost(store):
    found = replays(store, session([20_000, 190_000, 210_000, 212_000], **CLAUDE_CODE | {"model": "claude-sonnet-4-5"}))
    first_two = 3.75 * 190_000 + 0.3 * 20_000
    summary = 0.6 * 190_000 + 7.5 * 20_000 + 22.5 * 1000  # it reads the long prompt, at the tier's prices
    after = 0.3 * (20_000 + 21_000) + 3.75 * (1000 + 2000)
    result = found.predict(Changes(compact_at=200_000, summary_tokens=1000))
    assert result.would_cost_usd == pytest.approx((first_two + summary + after + 15 * 4 * 50) / 1e6)


def test_the_summary_and_the_allowance_follow_the_agent_s_own_compactions(store):
    after = [29_000, *growing(30, start=61_000)]  # a summary of 9,000 tokens, and 30,000 more than the usual growth
    found = replays(store, session(growing(70) + after, **CODEX))
    [habits] = [agent.habits for agent in found.agents]
    assert (habits.compactions, habits.summary_tokens, habits.refetched_tokens) == (1, 9000, (30_000 + 3 * 12_000) / 4)
    learnt, told = (found.predict(Changes(compact_at=80_000, summary_tokens=size)) for size in (None, 9000))
    assert learnt.would_cost_usd == told.would_cost_usd
    assert "Going by 1 compaction of codex, a summary has 9,000 tokens" in words.caveats(learnt)[1]


def test_a_compaction_is_learnt_from_although_its_prompt_continues_no_other():
    script = Script()
    for turn in range(30):
        script.call(f"S U {history(turn)}", 10_000 + 2000 * turn)
    for turn in range(11):
        script.call(
            f"S Usummary {history(turn).replace('A', 'Anew').replace('R', 'Rnew')}",
            13_000 + 3000 * turn,
            compacted=not turn,
        )
    run = RecordedRun(script.spans)
    assert run.turns[30].earlier is None
    assert [(one.summary, one.refetched) for one in compactions_in(run)] == [(3000, 10_000)]


def test_a_compaction_lasts_into_the_next_runs_of_a_chat(store):
    sizes, chat = growing(60), CODEX | {"session_id": "chat"}
    parts = [
        session(sizes[at : at + 10], f"part{at}", at * 3, 0, at and sizes[at - 1], **chat) for at in range(0, 60, 10)
    ]
    changes = Changes(compact_at=70_000)
    in_parts = replays(store, *parts).predict(changes)
    with_the_whole = replays(store, session(sizes, "whole", **CODEX)).predict(changes)
    assert in_parts.saving_usd > 0
    assert with_the_whole.saving_usd == pytest.approx(2 * in_parts.saving_usd, rel=0.02)


def test_nothing_is_fetched_again_after_a_brake_has_stopped_the_run(store):
    found = replays(store, session(growing(40, 6000), "run", **CODEX))
    result = found.predict(Changes(compact_at=100_000, max_cost=0.01))
    assert result.runs_stopped == 1
    assert result.would_cost_high_usd == result.would_cost_usd


def test_a_local_model_s_minutes_can_outrank_small_change():
    priced = Result(changes=Changes(), cost_usd=1.0, saving_low_usd=0.05)
    local = Result(changes=Changes(), saving_low_seconds=1800)
    plans = [AgentPlan(None, [Advice("", result, "", {})], result) for result in (priced, local)]
    assert [one.result for one in Plan(plans, priced).ranked()] == [local, priced]
