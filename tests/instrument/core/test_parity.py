"""One exchange gives the same call, segments, usage and price, whether we watched it or another sender reported it."""

import json
from pathlib import Path

import httpx
import pytest

import spinwatch
from spinwatch._agent import braking
from spinwatch_collector.inputs.normalise.spans import normalise
from spinwatch_collector.inputs.otlp.decode import decode_json
from tests.collector.inputs.normalise.shapes import SHAPES
from tests.collector.spans import PRICES, raw, recording
from tests.harness import CORPUS
from tests.instrument.provider import Answer, chat, claude, user

REPLIES = sorted((CORPUS / "provider-replies").glob("*/*.json"))
SAME = [
    "kind",
    "model",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "long_cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
    "context_tokens",
    "cost_usd",
    "cost_source",
    "miss_usd_per_token",
    "cache_ttl_seconds",
    "segments",
    "hash_version",
    "offered_tools",
    "delivered_results",
]
HI = {"messages": [user("Hi")], "max_tokens": 9}


def facts(calls):
    return sorted(({field: getattr(call, field) for field in SAME} for call in calls if call.kind == "llm"), key=str)


def watched(recorded):
    spans = [span for line in recorded.text.splitlines() for span in decode_json(line.encode()).spans]
    return normalise(spans, PRICES)


def reported(call, request, usage):
    """As Logfire sends it: the request and the provider's own usage, as they were."""
    where = {"gen_ai.provider.name": call.provider, "server.address": call.server, "gen_ai.response.model": call.model}
    tier = {"openai.response.service_tier": call.service_tier, "gen_ai.operation.name": "chat"}
    attributes = where | tier | {"request_data": json.dumps(request), "gen_ai.usage.raw": json.dumps(usage)}
    return normalise([raw(attributes, start_ns=call.start_ns)], PRICES)


def stated_usage(body):
    """What an SDK holds once it has read the whole reply."""
    is_whole = body.lstrip().startswith(("{", "["))
    lines = [body] if is_whole else [line[5:] for line in body.splitlines() if line.startswith("data: {")]
    usage = {}
    for document in map(json.loads, lines):
        for event in document if isinstance(document, list) else [document]:
            for holder in (event, *map(event.get, ("message", "response", "interaction"))):
                given = isinstance(holder, dict) and (holder.get("usage") or holder.get("usageMetadata"))
                usage |= {key: value for key, value in (given or {}).items() if value is not None}
    return usage


@pytest.fixture
def both_ways(provider, recorded):
    def exchange(path, request, answer):
        recorded.path.unlink(missing_ok=True)
        provider.will_answer(answer)
        httpx.post(provider.url + path, json=request, verify=False)
        spans, texts = watched(recorded)
        *_, call = (span for span in spans if span.kind == "llm")
        theirs, their_texts = reported(call, request, stated_usage(b"".join(answer.chunks).decode()))
        for their_call, our_call in zip(facts(theirs), facts(spans), strict=True):
            if call.fee_usd and not theirs[0].fee_usd:  # Only the reply shows OpenAI's and Gemini's searches.
                assert theirs[0].cost_is_lower_bound
                our_call["cost_usd"] = pytest.approx(call.cost_usd - call.fee_usd)
            assert their_call == our_call
        assert {(t.segment, t.outline) for t in their_texts} >= {(t.segment, t.outline) for t in texts} != set()
        return call, spans

    return exchange


@pytest.mark.parametrize("path", REPLIES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_recorded_exchange(both_ways, path):
    for exchange in json.loads(path.read_text()):
        if not exchange["path"].endswith("count_tokens"):
            with spinwatch.run("replay"):
                answer = Answer([exchange["response"].encode()], exchange["status"])
                both_ways(exchange["path"], exchange["request"], answer)


def test_openrouter_with_the_users_own_key(both_ways):
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.05, "is_byok": True}
    usage["cost_details"] = {"upstream_inference_cost": 1.0}
    assert both_ways("/v1/chat/completions", HI, chat("Hi", usage=usage))[0].cost_usd == 1.05


def test_moonshots_cached_tokens(both_ways):
    usage = {"prompt_tokens": 1000, "completion_tokens": 1, "cached_tokens": 900}
    assert both_ways("/v1/chat/completions", HI, chat("Hi", usage=usage))[0].cache_read_tokens == 900


COMPACTED = {"input_tokens": 1000, "output_tokens": 10, "cache_read_input_tokens": 0}
COMPACTED["iterations"] = [
    {"type": "compaction", "input_tokens": 150_000, "output_tokens": 2000},
    COMPACTED | {"type": "message"},
]
FOR_AN_HOUR = {
    "input_tokens": 3,
    "output_tokens": 10,
    "cache_read_input_tokens": 0,
    "cache_creation_input_tokens": 5000,
}
FOR_AN_HOUR["cache_creation"] = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 5000}


def test_a_compaction_on_the_server(both_ways):
    call, _ = both_ways("/v1/messages", HI, claude(usage=COMPACTED))
    assert (call.input_tokens, call.output_tokens, call.context_tokens) == (151_000, 2010, 1000)


@pytest.mark.parametrize("marker", [{}, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}])
def test_a_one_hour_write(both_ways, marker):
    assert both_ways("/v1/messages", HI | marker, claude(usage=FOR_AN_HOUR))[0].cache_ttl_seconds == 3600


def test_an_advisor_is_a_call_at_its_own_price(both_ways):
    advisor = {"type": "advisor_message", "model": "claude-opus-4-6", "input_tokens": 100_000, "output_tokens": 2000}
    usage = {"input_tokens": 10, "output_tokens": 10, "iterations": [advisor]}
    _, spans = both_ways("/v1/messages", HI, claude(usage=usage))
    assert {span.model: span.cost_usd for span in spans}["claude-opus-4-6"] == pytest.approx(0.55)


@pytest.mark.parametrize("usage", [COMPACTED, FOR_AN_HOUR], ids=["compaction", "one hour"])
def test_the_span_that_anthropics_sdk_makes_itself(provider, recorded, usage):
    tracing, rows = recording()
    provider.will_answer(claude(usage=usage))
    client = provider.anthropic.with_options(open_telemetry={"tracer_provider": tracing})
    client.beta.messages.create(model="claude-sonnet-4-5", **HI)
    ([ours], _), [theirs] = watched(recorded), rows()
    for field in ("input_tokens", "output_tokens", "context_tokens", "cost_usd", "cache_ttl_seconds"):
        assert getattr(theirs, field) == getattr(ours, field), field


@pytest.mark.parametrize(
    ("shape", "path", "key"),
    [
        ("openai chat", "/v1/chat/completions", "messages"),
        ("openai responses", "/v1/responses", "input"),
        ("anthropic", "/v1/messages", "messages"),
        ("gemini", "/v1beta/models/m:generateContent", "contents"),
    ],
)
def test_a_prompt_has_the_segments_of_its_standard_form(provider, recorded, shape, path, key):
    httpx.post(provider.url + path, json={"model": "m", "max_tokens": 9, key: SHAPES[shape]}, verify=False)
    standard = raw({"gen_ai.operation.name": "chat", "gen_ai.input.messages": SHAPES["genai"]})
    assert facts(watched(recorded)[0])[0]["segments"] == normalise([standard], PRICES)[0][0].segments


@pytest.mark.parametrize(("model", "priced"), [("gpt-4o", True), ("openai/gpt-4o", True), ("deepseek-chat", False)])
def test_the_brake_prices_a_local_address_as_the_collector_does(provider, recorded, model, priced):
    provider.will_answer(chat("Hi", model=model))
    with pytest.raises(spinwatch.Stopped) as stopped, spinwatch.run("budgeted", max_cost=1e-9):
        for _ in range(2):
            provider.ask(HI["messages"])
    [cost] = [call["cost_usd"] for call in facts(watched(recorded)[0])]
    assert (cost is not None) == priced
    assert (f"after spending ${cost:.4f}" if priced else "no price for deepseek-chat") in str(stopped.value)


def test_the_brake_takes_the_users_own_prices(provider, recorded, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    Path("spinwatch.toml").write_text('[[prices]]\nmodel = "mine"\ninput = 1000\noutput = 1000\n')
    braking.prices.cache_clear()
    request.addfinalizer(braking.prices.cache_clear)
    provider.will_answer(chat("Hi", model="mine"))
    with pytest.raises(spinwatch.Stopped, match=r"spending \$0.1100"), spinwatch.run("budgeted", max_cost=0.1):
        for _ in range(2):
            provider.ask(HI["messages"])
