import random
from functools import partial

import pytest

from spinwatch.core.segments import RequestedTool
from spinwatch_queries import units
from spinwatch_queries.analysis.pipeline import analyse_runs
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.analysis.summarise import summarise
from spinwatch_queries.errors import UserError
from spinwatch_queries.reads.scope import ReadScope
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.turns import cache
from spinwatch_queries.turns.record import rows_of
from spinwatch_queries.what_if import Replays, choice, replay_batch, words
from spinwatch_queries.what_if.changes import LIFETIMES, Changes
from spinwatch_queries.what_if.choice import choose
from tests.queries.random_runs import random_run
from tests.queries.reads.made_up import DAY, call, store_run
from tests.queries.script import Script, history, page
from tests.queries.what_if.made import PRICES, replay_of


def under(script, **changes):
    return replay_of(RecordedRun(script.spans)).under(Changes(**changes))


def replays(store, progress=None):
    return Replays(choose(store, ReadScope(), AnalysisSettings()), partial(replay_batch, store, PRICES), progress)


@pytest.mark.parametrize("seed", range(3))
def test_any_run_can_be_replayed_and_a_limit_that_is_never_met_changes_nothing(seed):
    dice = random.Random(seed)
    options = {"patience": 2, "max_rejections": 0, "max_cost": 0.5, "model": "gpt-5", "cap_results": 20}
    options |= {"drop_unused_tools": True, "fix_cache": True, "cache_ttl": dice.choice(["5m", "1h"])}
    options |= {"compact_at": 9000, "clear_results_at": 5000}
    for _ in range(150):
        replay = replay_of(random_run(dice))
        result = replay.under(Changes(**dict(dice.sample(sorted(options.items()), dice.randint(1, 4)))))
        assert (result.would_cost_high_usd or 0) >= (result.would_cost_usd or 0) >= 0 or result.changes.model
        assert words.effect(result).endswith(".") and all(words.caveats(result))
        if result.cost_usd is not None and not result.changes.model:
            assert result.saving_usd == pytest.approx(result.cost_usd - result.would_cost_usd)
        same = replay.under(Changes(patience=99, max_rejections=99, max_cost=99, cap_results=10**6, compact_at=10**6))
        assert (same.would_cost_usd, same.runs_changed) == (same.cost_usd, 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_request_that_is_served_again_unchanged_gets_the_recorded_counts(seed):
    dice = random.Random(seed)
    for _ in range(150):
        run = random_run(dice)
        turns = rows_of(run, PRICES)
        for policy in (lambda request: None, lambda request: setattr(request, "readable", request.was.use.read)):
            served = [request.use for request in cache.simulate(turns, [policy])]
            assert served == [cache.recorded(turn.call) for turn in run.turns]
        same = replay_of(run).under(Changes())
        assert (same.would_cost_usd, same.runs_changed) == (
            pytest.approx(summarise(run, AnalysisSettings()).cost_usd),
            0,
        )


def billed(dice, changes=None):
    """A run whose counts follow from its prompts and pauses, with these changes really made."""
    changes, script = changes or Changes(), Script(model="claude-sonnet-4-6", provider="anthropic")
    ticks, was_long = dice.random() < 0.5 and not changes.fix_cache, dice.random() < 0.5
    lifetime, size, before = LIFETIMES[changes.cache_ttl or ("1h" if was_long else "5m")], 6000, 0
    for turn in range(10):
        pause, result = dice.choice([1, 1, 1, 900, 5000]), dice.choice([100, 3000, 9000])
        script.now += pause
        read = 0 if ticks or pause > lifetime else before
        written = {"cache_write_tokens": size - read, "long_cache_write_tokens": (size - read) * (lifetime > 300)}
        call = script.call(f"S{turn * ticks} U {history(turn)}", size, read, cache_ttl_seconds=lifetime, **written)
        call.model = changes.model or call.model
        call.cost_usd = PRICES.cost("anthropic", "", call.model, call.usage, call.start_ns, call.end_ns)
        result = min(result, changes.cap_results or result)
        script.tool("read", "x" * 4 * result)
        before, size = size, size + 50 + 12 + result
    return replay_of(RecordedRun(script.spans))


@pytest.mark.parametrize("seed", range(40))
def test_changes_compose(seed):
    """Predicting two sets of changes at once is the same as making the first, and then predicting the second."""
    options = [
        ("fix_cache", True),
        ("cache_ttl", ["5m", "1h"][seed % 2]),
        ("cap_results", 500),
        ("model", "claude-opus-4-6"),
    ]
    random.Random(seed).shuffle(options)
    first, second = (Changes(**dict(some)) for some in (options[: seed % 3 + 1], options[seed % 3 + 1 :]))
    both = Changes(**dict(options))
    made = billed(random.Random(seed), both).under(Changes()).cost_usd
    assert billed(random.Random(seed)).under(both).would_cost_usd == pytest.approx(made, rel=0.005)
    assert billed(random.Random(seed), first).under(second).would_cost_usd == pytest.approx(made, rel=0.005)


@pytest.fixture
def missed_by_the_provider():
    """A Codex session in which every other call misses the cache, through no fault of its user."""
    script = Script(model="gpt-5.4", scope="spinwatch.transcript", service="codex", provider="openai")
    for turn in range(10):
        call = script.call("", 100_000 + 128 * turn, turn % 2 * 99_968, requested_tools=(RequestedTool("", "read"),))
        call.cost_usd, call.miss_usd_per_token = PRICES.charge("openai", "", call.model, call.usage, call.start_ns, 0)[
            :2
        ]
    script.call("", 102_000, 0, settings_hash="high", cost_usd=0.25575, miss_usd_per_token=2.25e-6)
    return script


def test_fixing_the_cache_as_well_does_not_make_another_model_dearer(missed_by_the_provider):
    alone, both = (under(missed_by_the_provider, model="gpt-5-mini", fix_cache=fix) for fix in (False, True))
    assert both.would_cost_usd < alone.would_cost_usd
    assert f"save ≈ {units.usd(both.saving_usd)} of" in words.effect(both)


def test_fixing_the_cache_spares_no_run_that_a_cost_brake_would_still_stop(missed_by_the_provider):
    assert under(missed_by_the_provider, max_cost=1, fix_cache=True).runs_stopped == 1


def test_the_saving_is_the_one_in_the_sentence(missed_by_the_provider):
    result = under(missed_by_the_provider, fix_cache=True)
    assert result.saving_usd == pytest.approx(101_120 * 2.25e-6)
    assert result.beyond_control_usd == pytest.approx(4 * 100_500 * 2.25e-6, rel=0.01)
    assert words.effect(result).startswith("This would save ≈ $0.23 of")


def test_a_break_between_the_runs_of_one_chat_is_fixed(store):
    for turn in range(3):
        script = Script(f"run{turn}", turn * 20, "gpt-5", session_id="chat")
        script.call(f"S{turn} U {history(turn)}", 12_800 + 128 * turn, 0)
        store.insert("span_rows", script.end().spans)
    analyse_runs(store, ["run0", "run1", "run2"], AnalysisSettings())
    result = replays(store).predict(Changes(fix_cache=True))
    assert (result.runs_changed, result.saving_tokens) == (2, 12_800 + 12_928)


def test_a_brake_shows_how_the_run_that_it_stops_really_ended():
    script = Script()
    for _ in range(6):
        script.turn("search", page("salt"))
    assert under(script, patience=3).stopped_endings == {"unknown": 1}
    script.call()
    result = under(script, patience=3)
    assert (result.stopped_endings, result.stopped[0].turn) == ({"answered": 1}, 5)
    assert result.would_cost_usd == pytest.approx(0.4)
    script.add("verify", subject="done", verdict="pass")
    assert words.caveats(under(script, patience=3))[0] == "It stops 1 of 1 run: 1 went on to succeed."


def test_two_guards_that_reject_one_answer_count_once():
    script = Script()
    for _ in range(4):
        script.attempt(facts="reject", quotes="reject")
    assert under(script, max_rejections=2).stopped[0].turn == 4


def test_a_budget_does_not_pretend_to_stop_an_unpriced_run():
    script = Script()
    for _ in range(3):
        script.call(cost_usd=None)
    result = under(script, max_cost=0.01)
    assert (result.runs_stopped, result.would_cost_usd) == (0, None)
    assert words.effect(result) == "This cannot be judged: the record lacks a price."


def test_a_transcript_s_unseen_tool_definitions_are_not_reported_as_all_used():
    script = Script()
    script.turn("Read")
    script.call()
    assert "cannot be judged" in words.effect(under(script, drop_unused_tools=True))


def test_a_local_model_saves_seconds():
    script = Script()
    asks = {"requested_tools": (RequestedTool("", "search"),), "cost_usd": None, "cached": 0, "seconds": 30}
    script.call("S1 U", tokens=20_000, prefill_seconds=20.0, **asks)
    script.call("S2 U A R", tokens=21_000, prefill_seconds=21.0, **asks)
    result = under(script, fix_cache=True)
    assert words.effect(result) == "This would save ≈ 20 s of model time and ≈ 20k uncached tokens."
    assert "what the runs cost now is unknown" in words.effect(under(script, model="gpt-5"))


@pytest.mark.parametrize(("idle", "saved"), [(0, 20_000), (3_000, 0)])
def test_no_fix_to_a_prompt_brings_back_a_cache_that_a_pause_lost(idle, saved):
    script = Script(model="gpt-5.6")
    script.call("S U", tokens=20_000, cached=0)
    script.now += idle
    script.call("S2 U A U2", tokens=21_000, cached=0)
    assert under(script, fix_cache=True).saving_tokens == saved


def test_a_saving_on_re_reads_of_unknown_cause_is_not_promised():
    script = Script(model="gpt-5.4")
    script.call(tokens=20_000, cached=0, requested_tools=(RequestedTool("", "search"),))
    script.call(tokens=21_000, cached=0, miss_usd_per_token=2e-6)
    result = under(script, fix_cache=True)
    assert (result.saving_usd, words.caveats(result)) == (
        0,
        ["The figure leaves out ≈ $0.040 of re-reads whose cause is unknown."],
    )


def test_a_dearer_change_says_so():
    script = Script()
    script.call(model="claude-haiku-4-5", cost_usd=0.00125)
    assert (
        words.effect(under(script, model="claude-sonnet-4-6")) == "This would cost ≈ $0.0025 more (200%) than $0.0013."
    )


def test_a_model_with_no_price_is_refused_by_name():
    script = Script()
    script.call()
    with pytest.raises(UserError, match=r"'no-such-model'.*\[\[prices\]\]"):
        under(script, model="no-such-model")


def test_batches_add_up_and_report_progress(store, monkeypatch):
    monkeypatch.setattr(choice, "BATCH_SPANS", 3)
    for number in range(1, 4):
        store_run(store, f"run{number}", [call(usd=1.0)] * number, number * DAY)
    seen = []
    result = replays(store, lambda *done: seen.append(done)).predict(Changes(max_cost=0.5))
    assert (result.runs, result.runs_stopped, result.cost_usd, result.would_cost_usd) == (3, 2, 6, 3)
    assert seen == [(0, 3), (2, 3)]
    sample = choose(store, ReadScope(), AnalysisSettings(), most_spans=4)
    assert [group.run_ids for _, groups in sample.batches for group in groups] == [["run2"], ["run3"]]
    assert sample.runs_left_out == 1


@pytest.mark.parametrize(("instructions", "saved"), [("S2", 1792), ("S", 0)])
def test_changed_instructions_are_fixed_where_the_provider_holds_the_history(instructions, saved):
    script = Script()
    script.call("S U", tokens=1800, cached=0, model="gpt-5.4", response_id="first")
    script.call(f"{instructions} U2", tokens=2500, cached=0, model="gpt-5.4", previous_response_id="first")
    assert under(script, fix_cache=True).saving_tokens == saved
