import asyncio
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

import anthropic
import openai
import pytest
from google import genai

from spinwatch.core.brakes import Stopped
from spinwatch_collector.gateway import budget as budgets
from spinwatch_collector.gateway import meter
from spinwatch_collector.gateway.budget import Amount, Budget, Quote
from spinwatch_queries import units
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.analysis.summarise import summarise
from spinwatch_queries.errors import UserError
from spinwatch_queries.keys.ledger import open_ledger
from spinwatch_queries.keys.limits import Limits, Used
from tests.billed_replies import BEYOND_TEXT, request_for
from tests.collector.gateway.support import DEAR, DEAR_USD, HELLO, gateway_to, post
from tests.harness import wait_for
from tests.instrument.provider import KEY, Answer, chat, user, whole

CHAT = "/v1/chat/completions"


def calls_until_refused(client):
    for made in range(100):
        try:
            client.chat.completions.create(**HELLO, max_tokens=32_000)
        except openai.APIStatusError as error:
            assert error.status_code == 402
            return made, error
    raise AssertionError("never refused")


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ({"max_cost": 0.3}, "spending $0.30; the limit is $0.30"),
        ({"max_tokens": 70_000}, "97,500 tokens; the limit is 70,000"),
        ({"max_calls": 3}, "3 calls; the limit is 3"),
    ],
)
def test_a_refusal_names_the_limit_the_spending_and_the_remedy(upstream, limit, words):
    with gateway_to(upstream.url, **limit) as gateway:
        made, error = calls_until_refused(gateway.openai)
        calls_until_refused(gateway.openai)
    assert made == len(upstream.requests) == 3 and [error.code] == list(limit)
    assert all(part in error.message for part in (words, "$0.30", "To go on"))
    assert [(brake.subject, words in brake.reason) for brake in gateway.run.brakes] == [(error.code, True)]


def test_each_client_is_refused_in_the_shape_that_stops_it(upstream):
    with gateway_to(upstream.url, max_seconds=1e-6) as gateway:
        with pytest.raises(anthropic.APIStatusError) as claude:
            anthropic.Anthropic(base_url=gateway.url, api_key=KEY).messages.create(**HELLO, max_tokens=9)
        with pytest.raises(genai.errors.ClientError) as gemini:
            client = genai.Client(api_key=KEY, http_options={"base_url": gateway.url})
            client.models.generate_content(model="gemini-2.5-pro", contents="Hi")
        codex = post(f"{gateway.url}/v1/responses", {"model": "gpt-4o", "input": "Hi"}, {"originator": "codex_exec"})
    assert (claude.value.status_code, claude.value.body["error"]["type"]) == (402, "billing_error")
    assert claude.value.request.headers["x-stainless-retry-count"] == "0"
    assert gemini.value.code == 402 and "max_seconds" in gemini.value.message
    assert (codex.status, codex.json()["error"]["type"]) == (429, "usage_limit_reached")
    assert "max_seconds" in codex.headers["x-codex-promo-message"] and not upstream.requests


def test_what_cannot_be_priced_is_refused_only_under_a_dollar_limit(upstream):
    local = HELLO | {"model": "my-own.gguf"}
    with gateway_to(upstream.url, max_cost=1) as gateway:
        refused = post(gateway.url + CHAT, local)
        assert refused.status == 402 and b"my-own.gguf" in refused.data and b"[[prices]]" in refused.data
        assert post(gateway.url + CHAT, b"{not json").status == 400
        assert post(f"{gateway.url}/v1/responses", {"model": "gpt-4o", "background": True}).status == 400
        assert not upstream.requests and post(gateway.url + CHAT).status == 200
    with gateway_to(upstream.url, max_tokens=10**6) as gateway:
        assert post(gateway.url + CHAT, local).status == 200
    with gateway_to(upstream.url) as gateway:
        assert post(gateway.url + CHAT, b"{not json").status == 200


def test_a_reply_under_a_name_with_no_price_is_charged_as_the_model_that_was_asked_for(upstream):
    upstream.answer = lambda body: chat("Fine.", usage=DEAR, model="deployment-7")
    with gateway_to(upstream.url, max_cost=0.2) as gateway:
        assert calls_until_refused(gateway.openai)[0] == 2


def test_forty_threads_stop_within_two_calls_of_the_limit(upstream):
    upstream.answer = lambda body: time.sleep(0.05) or chat("Fine.", usage=DEAR)
    with gateway_to(upstream.url, max_cost=12.5 * DEAR_USD) as gateway, ThreadPoolExecutor(40) as pool:
        made = sum(count for count, _ in pool.map(calls_until_refused, [gateway.openai] * 40))
    assert 13 <= made == len(upstream.requests) == len(gateway.run.calls) <= 14


def test_calls_reserve_their_likely_cost_and_so_run_side_by_side(upstream):
    """At its `max_tokens` each would cost $0.32."""
    together = threading.Barrier(8, timeout=60)
    with gateway_to(upstream.url, max_cost=0.05) as gateway, ThreadPoolExecutor(8) as pool:
        upstream.will_answer(chat("Fine."))
        post(gateway.url + CHAT)
        upstream.answer = lambda body: (together.wait(), chat("Fine."))[1]
        replies = pool.map(lambda _: post(gateway.url + CHAT, HELLO | {"max_tokens": 32_000}), range(8))
        assert [reply.status for reply in replies] == [200] * 8


def test_patience_lets_news_through_and_stops_a_loop(upstream):
    upstream.answer = lambda body: chat(calls=[("look", {"shelf": min(len(upstream.requests), 5)})])
    messages = [user("Count the parcels.")]
    with gateway_to(upstream.url, patience=3, max_cost=9) as gateway:
        with pytest.raises(openai.APIStatusError, match="nothing new"):
            for shelf in range(20):
                said = gateway.openai.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
                result = f"Shelf {shelf} holds {shelf * 7} parcels." if shelf < 4 else "Error: no such shelf."
                messages += [said, {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": result}]
        for model in ("unpriced", "gpt-4o"):  # a new conversation is no way round
            assert post(gateway.url + CHAT, HELLO | {"model": model}).json()["error"]["code"] == "patience"
    assert 7 <= len(upstream.requests) == gateway.budget.used.calls <= 9
    assert [brake.subject for brake in gateway.run.brakes] == ["patience"]


def test_patience_skips_the_tools_that_the_settings_exempt(upstream):
    upstream.answer, messages = lambda body: chat(calls=[("look", {})]), [user("Count the parcels.")]
    with gateway_to(upstream.url, patience=2, analysis=AnalysisSettings(exempt_tools=["look"])) as gateway:
        for _ in range(8):
            said = gateway.openai.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
            messages += [said, {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "Error: no shelf."}]
    assert not gateway.run.brakes


@pytest.mark.parametrize(("path", "reply", "usd", "is_estimate"), BEYOND_TEXT.values(), ids=BEYOND_TEXT)
def test_a_budget_counts_what_the_run_is_charged(upstream, path, reply, usd, is_estimate):
    upstream.answer, body = lambda _: whole(reply), request_for(reply)
    with gateway_to(upstream.url, max_cost=1.5 * usd) as gateway:
        assert [post(gateway.url + path, body).status for _ in range(3)] == [200, 200, 402]
    used, summary = gateway.budget.used, summarise(gateway.run, AnalysisSettings())
    assert used.cost_usd == pytest.approx(summary.cost_usd) == pytest.approx(2 * usd)
    assert used.cost == units.cost(summary) and used.estimated == is_estimate


def settle(budget, quote, usd):
    budget.settle(quote, Amount(usd, 1), typical=True)


@pytest.mark.parametrize("seed", range(20))
def test_workers_spend_the_budget_and_pass_it_by_less_than_two_calls(seed):
    dice = random.Random(seed)
    budget = Budget(Limits(max_cost=(limit := dice.uniform(0.05, 6))))

    async def work():
        while True:
            await budget.admit(quote := Quote("m", 10, 2.5e-6, 1e-5))
            for _ in range(dice.randrange(1, 30)):
                await asyncio.sleep(0)
            settle(budget, quote, dice.uniform(0.08, 0.1))

    async def everyone():
        return await asyncio.gather(*(work() for _ in range(40)), return_exceptions=True)

    assert {type(ending) for ending in asyncio.run(everyone())} == {Stopped}
    assert limit <= budget.used.cost_usd < limit + 0.2


@pytest.mark.parametrize(("per", "renewed"), [("day", (1, 31)), ("month", (2, 1))])
def test_an_agents_budget_starts_again(per, renewed, monkeypatch):
    now = datetime(2026, 1, 30, 23, 59, tzinfo=UTC).timestamp()
    monkeypatch.setattr(budgets, "time", SimpleNamespace(time=lambda: now, monotonic=time.monotonic))
    budget = Budget(Limits(max_cost=1, per=per))
    asyncio.run(budget.admit(quote := Quote("m", 1)))
    settle(budget, quote, 1)
    now = datetime(2026, *renewed, tzinfo=UTC).timestamp() - 1
    with pytest.raises(Stopped, match=r"today|this month"):
        asyncio.run(budget.admit(quote))
    now += 1
    asyncio.run(budget.admit(quote))
    assert (budget.used.cost_usd, budget.used.calls) == (0, 1)


def test_a_clock_that_steps_back_over_midnight_frees_no_budget(tmp_path, monkeypatch):
    now = time.time() + 86_400
    monkeypatch.setattr(budgets, "time", SimpleNamespace(time=lambda: now, monotonic=time.monotonic))
    budget = Budget(Limits(max_cost=1, per="day"))
    asyncio.run(budget.admit(quote := Quote("m", 1)))
    settle(budget, quote, 1)
    now -= 86_400
    with pytest.raises(Stopped):
        asyncio.run(budget.admit(quote))
    with open_ledger(tmp_path) as ledger:
        new = ledger.create(budget.limits, "support")
        ledger.save(new.id, budget.used, budget.used)
        assert ledger.get(new.id).state == "spent"


def test_a_call_waits_for_room_only_so_long_and_may_then_be_retried(upstream, monkeypatch):
    monkeypatch.setattr(budgets, "LONGEST_WAIT_SECONDS", 0.1)
    release = threading.Event()
    upstream.answer = lambda body: release.wait(60) and chat("Cheap.")
    with gateway_to(upstream.url, max_cost=0.005) as gateway, ThreadPoolExecutor() as pool:
        first = pool.submit(post, gateway.url + CHAT)
        wait_for(lambda: upstream.requests)
        waited = post(gateway.url + CHAT)
        release.set()
        assert (waited.status, first.result().status, post(gateway.url + CHAT).status) == (429, 200, 200)
    assert "x-should-retry" not in waited.headers and not gateway.run.brakes


@pytest.mark.parametrize("limit", [0, -1, float("nan"), float("inf")])
def test_a_limit_is_a_positive_number(limit):
    with pytest.raises(UserError, match="max_cost must be above 0"):
        Limits(max_cost=limit)


@pytest.mark.parametrize(
    "usage",
    [{"prompt_tokens": 0, "completion_tokens": 0}, {"completion_tokens": 1_000}, {"prompt_tokens": 2_000}],
)
def test_counts_that_a_server_leaves_out_or_at_zero_are_estimated(upstream, usage):
    upstream.answer = lambda body: chat("word" * 1_000, usage=usage)
    with gateway_to(upstream.url, max_cost=1) as gateway:
        post(gateway.url + CHAT, HELLO | {"messages": [user("x" * 8_000)]})
    assert gateway.budget.used.estimated and gateway.budget.used.cost_usd == pytest.approx(0.015, rel=0.01)


def test_cached_tokens_beyond_the_input_give_no_money_back(upstream):
    usage = {"prompt_tokens": 10, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 80_000}}
    upstream.answer = lambda body: chat("Fine.", usage=usage)
    with gateway_to(upstream.url, max_cost=0.15) as gateway:
        assert calls_until_refused(gateway.openai)[0] == 2
    assert gateway.budget.used.cost_usd == pytest.approx(sum(call.cost_usd for call in gateway.run.calls))


def test_an_unpriced_side_call_does_not_stop_the_run_or_hide_its_later_stop(upstream):
    with gateway_to(upstream.url, max_cost=0.15) as gateway:
        assert post(gateway.url + CHAT, HELLO | {"model": "titles"}).status == 402
        assert post(gateway.url + CHAT).status == 200
        after_the_side_call = gateway.budget.used.stopped_by
        calls_until_refused(gateway.openai)
    assert [brake.reason[:17] for brake in gateway.run.brakes] == ["There is no price", "Stopped after spe"]
    assert (after_the_side_call, gateway.budget.used.stopped_by) == ("", "max_cost")


def test_a_model_priced_only_by_its_replies_is_held_to_the_budget(upstream, monkeypatch):
    monkeypatch.setattr(meter, "provider_at", lambda *_: "openrouter")
    monkeypatch.setattr(budgets, "SLOW_START_SECONDS", 60)
    body, stated = HELLO | {"model": "new/model"}, chat("Fine.", usage=DEAR | {"cost": 0.1}, model="new/model")
    upstream.answer = lambda _: time.sleep(0.3) or stated
    with gateway_to(upstream.url, max_cost=0.15) as gateway, ThreadPoolExecutor(10) as pool:
        assert [reply.status for reply in pool.map(post, [gateway.url + CHAT] * 10, [body] * 10)].count(200) == 2
    upstream.will_answer(stated, *[chat("Fine.", usage=None, model="new/model")] * 2)
    with gateway_to(upstream.url, max_cost=0.15) as gateway:
        assert [post(gateway.url + CHAT, body).status for _ in range(3)] == [200, 200, 402]


@pytest.mark.parametrize("path", ["/v1/images/generations", "/v1/ocr", "/v2/chat"])
def test_a_route_that_may_cost_money_is_refused_under_a_dollar_limit(upstream, path):
    with gateway_to(upstream.url, max_cost=1) as gateway:
        refused = post(gateway.url + path)
        assert refused.status == 402 and f"{path} cannot be priced" in refused.data.decode()
        assert not upstream.requests and post(f"{gateway.url}/v1/files").status == 200
    assert len(gateway.run.brakes) == 1


@pytest.mark.parametrize(
    ("path", "body"),
    [("/v1/images/generations", {}), ("/v1/ocr", {}), ("/v1/responses", {"model": "gpt-4o", "background": True})],
)
def test_without_one_it_makes_the_stored_cost_a_lower_bound(upstream, path, body):
    with gateway_to(upstream.url) as gateway:
        assert [post(gateway.url + CHAT).status, post(gateway.url + path, body).status] == [200, 200]
    summary = summarise(gateway.run, AnalysisSettings())
    assert (summary.cost_usd, summary.cost_is_lower_bound, summary.llm_calls) == (pytest.approx(DEAR_USD), True, 1)


@pytest.mark.parametrize(("limit", "status"), [({}, 307), ({"max_cost": 1}, 402)])
def test_so_it_is_with_a_call_that_the_provider_sends_elsewhere(upstream, limit, status):
    upstream.will_answer(Answer([], 307, {"location": f"{upstream.url}/v2/chat/completions"}))
    with gateway_to(upstream.url, **limit) as gateway:
        assert post(gateway.url + CHAT, redirect=False).status == status
    assert any(span.uncounted for span in gateway.run.spans) == (not limit)


def _hang_up(body):
    raise ConnectionAbortedError


@pytest.mark.parametrize("answer", [_hang_up, lambda body: whole({}, 504)], ids=["dropped", "timed out"])
def test_an_attempt_that_was_sent_and_never_answered_is_charged_and_marks_the_run(upstream, answer):
    with gateway_to(upstream.url, max_cost=0.15) as gateway:
        post(gateway.url + CHAT)
        upstream.answer = answer
        assert post(gateway.url + CHAT).status >= 500
        assert b"spending about $0.20" in post(gateway.url + CHAT).data
    summary = summarise(gateway.run, AnalysisSettings())
    assert (summary.cost_usd, summary.cost_is_lower_bound) == (pytest.approx(DEAR_USD), True)


def test_a_key_is_shown_as_spent_when_its_budget_refuses(tmp_path):
    with open_ledger(tmp_path) as ledger:
        new = ledger.create(Limits(max_cost=0.8))
        ledger.save(new.id, used := Used(cost_usd=0.7 + 0.1), used)
        assert ledger.get(new.id).state == "spent"


@pytest.mark.parametrize(("models", "ending"), [("ab", ("", "")), ("aba", ("max_cost", "aborted"))])
def test_a_run_is_stopped_only_by_a_refusal_that_no_call_followed(upstream, models, ending):
    with gateway_to(upstream.url, max_cost=1) as gateway:
        for model in models:
            post(gateway.url + CHAT, HELLO | {"model": {"a": "titles", "b": "gpt-4o"}[model]})
    summary = summarise(gateway.run, AnalysisSettings())
    assert (summary.stopped_by, summary.outcome) == ending
