import asyncio
import gzip
import json
import zlib

import anthropic
import httpx
import httpx2
import ollama
import openai
import pytest
from google import genai

import spinwatch
from spinwatch import _attributes as attr
from tests.instrument.provider import KEY, Answer, chat, chat_stream, claude, claude_stream, events, system, user, whole

SEARCH = {"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}
MARKER = {"cache_control": {"type": "ephemeral"}}


def counts(call):
    return call[attr.INPUT_TOKENS], call[attr.CACHE_READ_TOKENS], call[attr.OUTPUT_TOKENS]


def roles(call):
    return "".join(segment[0] for segment in call[attr.SEGMENTS].split())


def steps(recorded):
    return [(tool[attr.TOOL_NAME], tool[attr.TOOL_ARGUMENTS], tool[attr.TOOL_RESULT]) for tool in recorded.tools]


def test_a_prompt_is_tools_then_system_then_messages_as_readable_text(provider, recorded):
    picture = [{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    head = [{"role": "developer", "content": " Be  brief.\n"}, user(picture)]
    provider.ask([*head, system("A late note.")], tools=[SEARCH])
    (call,) = recorded.calls
    assert roles(call) == "TSUU"
    assert list(call.texts) == call[attr.SEGMENTS].split()
    assert list(call.texts.values()) == [json.dumps(SEARCH), " Be  brief.\n", "Look.\n[image_url]", "A late note."]
    assert call[attr.OFFERED_TOOLS] == ["search"]


def test_a_change_of_whitespace_changes_only_its_own_segment(provider, recorded):
    provider.ask([system("Be brief."), user("Hi")])
    provider.ask([system("Be brief. "), {"content": "Hi", "role": "user"}])
    before, after = (call[attr.SEGMENTS].split() for call in recorded.calls)
    assert before[0] != after[0]
    assert before[1] == after[1]


def test_a_setting_that_breaks_the_cache_is_hashed_and_others_are_not(provider, recorded):
    for effort, temperature in [("low", 0), ("low", 1), ("high", 1)]:
        provider.ask([user("Hi")], reasoning_effort=effort, temperature=temperature)
    first, second, third = (call[attr.SETTINGS_HASH] for call in recorded.calls)
    assert first == second != third


def test_a_streamed_tool_call_is_put_together(provider, recorded):
    first = {"index": 0, "id": "c1", "function": {"name": "search", "arguments": '{"q":'}}
    pieces = [first, {"index": 0, "function": {"arguments": '"x"}'}}, first | {"id": "c2"}]
    provider.will_answer(chat_stream("On ", "it.", *({"tool_calls": [piece]} for piece in pieces)))
    list(provider.openai.chat.completions.create(model="gpt-4o", messages=[user("Hi")], stream=True))
    (call,) = recorded.calls
    text, request, _ = json.loads(call[attr.OUTPUT_MESSAGES])[0]["parts"]
    assert (text["content"], request["arguments"]) == ("On it.", '{"q":"x"}')
    assert [tool["id"] for tool in json.loads(call[attr.REQUESTED_TOOLS])] == ["c1", "c2"]
    assert counts(call) == (100, 60, 10)
    assert 0 < call[attr.FIRST_CHUNK_SECONDS] <= (call.end - call.start) / 1e9


@pytest.mark.parametrize(
    ("usage", "extra", "expected"),
    [
        pytest.param({"prompt_cache_hit_tokens": 70}, {}, {attr.CACHE_READ_TOKENS: 70}, id="deepseek"),
        pytest.param({"prompt_tokens_details": None}, {}, {attr.CACHE_READ_TOKENS: None}, id="vllm-silent"),
        pytest.param(
            {"prompt_tokens_details": {"cached_tokens": 16, "created_cache_tokens": 32}},
            {},
            {attr.CACHE_READ_TOKENS: 16, attr.CACHE_WRITE_TOKENS: 32},
            id="vllm",
        ),
        pytest.param({}, {"service_tier": "flex"}, {attr.SERVICE_TIER: "flex"}, id="openai"),
        pytest.param({"cost": 0.25}, {}, {attr.REPORTED_COST: 0.25}, id="openrouter"),
        pytest.param(
            {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}},
            {},
            {attr.REPORTED_COST: 5.25},
            id="openrouter-own-key",
        ),
        pytest.param(
            {"prompt_tokens": None},
            {"timings": {"cache_n": 90, "prompt_n": 8, "prompt_ms": 250.0}},
            {attr.INPUT_TOKENS: 98, attr.CACHE_READ_TOKENS: 90, attr.PREFILL_SECONDS: 0.25},
            id="llama.cpp",
        ),
        pytest.param(
            {"completion_tokens_details": {"reasoning_tokens": 40}, "total_tokens": 150},
            {},
            {attr.OUTPUT_TOKENS: 50, attr.REASONING_TOKENS: 40},
            id="xai",
        ),
        pytest.param(
            {"prompt_tokens": -1, "completion_tokens": 10**30, "cost": float("nan")},
            {},
            {attr.INPUT_TOKENS: None, attr.OUTPUT_TOKENS: None, attr.REPORTED_COST: None},
            id="nonsense",
        ),
    ],
)
def test_fields_of_compatible_servers(provider, recorded, usage, extra, expected):
    provider.will_answer(chat("Hi", usage={"prompt_tokens": 100, "completion_tokens": 10} | usage, **extra))
    provider.ask([user("Hi")])
    (call,) = recorded.calls
    assert {name: call[name] for name in expected} == expected


def test_the_host_names_the_provider(recorded):
    reply = httpx2.Response(200, content=chat("Hi").chunks[0], headers={"content-type": "application/json"})
    client = httpx2.Client(transport=httpx2.MockTransport(lambda request: reply))
    azure = openai.AzureOpenAI(
        azure_endpoint="https://example.openai.azure.com", api_key=KEY, api_version="1", http_client=client
    )
    azure.chat.completions.create(model="my-deployment", messages=[user("Hi")])
    (call,) = recorded.calls
    assert (call[attr.PROVIDER], call[attr.REQUEST_MODEL]) == ("azure.ai.openai", "my-deployment")
    assert counts(call) == (100, 60, 10)


@pytest.mark.parametrize("library", [httpx, httpx2])
@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
@pytest.mark.parametrize("answer", [chat("Hi"), chat_stream("Hi")], ids=["whole", "streamed"])
def test_compressed_replies_sync_and_async(provider, recorded, library, encoding, compress, answer):
    body = b"".join(answer.chunks)
    packed = compress(body)
    provider.default = lambda _: Answer([packed[:9], packed[9:]], 200, answer.headers | {"content-encoding": encoding})
    request = {"url": f"{provider.url}/v1/chat/completions", "json": {"model": "m", "messages": [user("Hi")]}}

    async def post():
        async with library.AsyncClient(verify=False) as client:
            return await client.post(**request)

    assert library.post(**request, verify=False).content == asyncio.run(post()).content == body
    assert [counts(call) for call in recorded.calls] == [(100, 60, 10)] * 2


def test_each_attempt_is_a_span_of_the_same_run(provider, recorded):
    provider.will_answer(whole({"error": {"message": "Busy"}}, 503), whole({}, 429), chat("Hi"))
    provider.ask([user("Hi")])
    assert recorded.shapes == ["chat chat chat"]
    assert [call[attr.ERROR_TYPE] for call in recorded.calls] == ["503", "429", None]
    assert [call.status.get("code") for call in recorded.calls] == [2, 2, None]
    assert "Busy" in recorded.calls[0].status["message"]
    assert counts(recorded.calls[0]) == (None, None, None)


def test_a_failed_connection_is_an_attempt(recorded):
    def refuse(request):
        raise httpx2.ConnectError("refused")

    http = httpx2.Client(transport=httpx2.MockTransport(refuse))
    with pytest.raises(openai.APIConnectionError):
        openai.OpenAI(api_key=KEY, http_client=http, max_retries=0).responses.create(model="m", input="Hi")
    assert [call[attr.ERROR_TYPE] for call in recorded.calls] == ["ConnectError"]


def test_responses_with_history_at_the_provider(provider, recorded):
    request = {"type": "function_call", "call_id": "c1", "name": "search", "arguments": "{}"}
    details = {"cached_tokens": 40, "cache_write_tokens": 30, "cache_write_tokens_details": {"ttl_12h_tokens": 20}}
    done = {
        "id": "r2",
        "status": "incomplete",
        "incomplete_details": {"reason": "max_output_tokens"},
        "output": [],
        "usage": {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": details},
        "prompt_cache_diagnostics": {"type": "cache_miss", "reason": "tools_changed"},
    }
    provider.will_answer(whole({"id": "r1", "status": "completed", "output": [request]}), whole(done))
    provider.openai.responses.create(model="m", instructions="Be brief.", input="Hi")
    result = {"type": "function_call_output", "call_id": "c1", "output": "Found."}
    options = {"prompt_cache_options": {"ttl": "12h"}}
    provider.openai.responses.create(model="m", previous_response_id="r1", input=[result], extra_body=options)

    first, second = recorded.calls
    assert recorded.shapes == ["chat execute_tool chat"]
    assert steps(recorded) == [("search", "{}", "Found.")]
    assert (roles(first), first[attr.FINISH_REASONS], second[attr.FINISH_REASONS]) == ("SU", ["tool_calls"], ["length"])
    assert (second[attr.CACHE_WRITE_TOKENS], second[attr.LONG_CACHE_WRITE_TOKENS]) == (30, 20)
    assert (second[attr.CACHE_MISS_REASON], second[attr.CACHE_TTL_SECONDS]) == ("tools_changed", 43_200)
    assert second[attr.PREVIOUS_RESPONSE_ID] == "r1"


def test_the_responses_stream_helper_has_usage(provider, recorded):
    response = {"id": "r1", "status": "in_progress", "output": []}
    done = response | {"status": "completed", "usage": {"input_tokens": 7, "output_tokens": 3}}
    provider.will_answer(
        events({"type": "response.created", "response": response}, {"type": "response.completed", "response": done})
    )
    with provider.openai.responses.stream(model="m", input="Hi") as stream:
        stream.until_done()
    assert [counts(call) for call in recorded.calls] == [(7, None, 3)]


def test_anthropic_usage_is_made_inclusive(provider, recorded):
    usage = {
        "input_tokens": 5,
        "cache_read_input_tokens": 128_955,
        "cache_creation_input_tokens": 1_253,
        "cache_creation": {"ephemeral_5m_input_tokens": 253, "ephemeral_1h_input_tokens": 1_000},
        "output_tokens": 9,
    }
    compaction = {"type": "compaction", "input_tokens": 1_000, "output_tokens": 100}
    provider.will_answer(
        claude(usage=usage, diagnostics={"cache_miss_reason": {"type": "system_changed"}}),
        claude({"type": "compaction"}, usage=usage | {"iterations": [compaction, usage | {"type": "message"}]}),
    )
    for _ in range(2):
        provider.anthropic.messages.create(model="claude", max_tokens=9, messages=[user("Hi")])
    plain, compacted = recorded.calls
    assert (counts(plain), counts(compacted)) == ((130_213, 128_955, 9), (131_213, 128_955, 109))
    assert (plain[attr.LONG_CACHE_WRITE_TOKENS], plain[attr.CACHE_MISS_REASON]) == (1_000, "system_changed")
    assert (plain[attr.CACHE_REQUESTED], plain[attr.COMPACTED], compacted[attr.COMPACTED]) == (False, None, True)


def test_a_moving_cache_marker_changes_no_segment(provider, recorded):
    def ask(*messages, **options):
        provider.anthropic.messages.create(model="claude", max_tokens=9, messages=messages, **options)

    use = {"type": "tool_use", "id": "t1", "name": "search", "input": {"q": "x"}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "No such page", "is_error": True}
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    tool = {"name": "search", "input_schema": {"type": "object"}}
    provider.will_answer(claude(use), claude())
    ask(user([{"type": "text", "text": "Hi"} | hour]), system="Be brief.", tools=[tool | hour])
    history = user("Hi"), {"role": "assistant", "content": [use]}, user([result | MARKER])
    ask(*history, system=[{"type": "text", "text": "Be brief."} | MARKER], tools=[tool])

    first, second = recorded.calls
    assert second[attr.SEGMENTS].startswith(first[attr.SEGMENTS])
    assert roles(second) == "TSUAR"
    assert [(c[attr.CACHE_REQUESTED], c[attr.CACHE_TTL_SECONDS]) for c in (first, second)] == [
        (True, 3600),
        (True, None),
    ]
    assert steps(recorded) == [("search", '{"q":"x"}', "No such page")]
    assert recorded.tools[0][attr.ERROR_TYPE] == "tool_error"


def test_an_error_in_mid_stream_fails_the_attempt_and_keeps_its_usage(provider, recorded):
    answer = claude_stream("Hi")
    answer.chunks[3:] = events({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}).chunks
    provider.will_answer(answer)
    with pytest.raises(anthropic.APIError):
        list(provider.anthropic.messages.create(model="claude", max_tokens=9, messages=[user("Hi")], stream=True))
    (call,) = recorded.calls
    assert (call[attr.ERROR_TYPE], call[attr.USAGE_PARTIAL], counts(call)) == ("overloaded_error", True, (25, None, 1))


def test_gemini_calling_a_function_by_itself(provider, recorded):
    def weather(city: str) -> str:
        return f"Rain in {city}"

    def answer(part):
        usage = {"promptTokenCount": 324, "candidatesTokenCount": 1_364, "thoughtsTokenCount": 495}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return whole({"candidates": [candidate], "usageMetadata": usage})

    request = {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}}
    provider.will_answer(answer(request), answer(request), answer({"text": "Rain."}))
    client = genai.Client(api_key=KEY, http_options={"base_url": provider.url})
    config = {"tools": [weather], "system_instruction": "Be brief."}
    client.models.generate_content(model="gemini-2.5-pro", contents="Weather?", config=config)

    assert recorded.shapes == ["chat execute_tool chat execute_tool chat"]
    assert steps(recorded) == [("weather", '{"city":"Oslo"}', "Rain in Oslo")] * 2
    last = recorded.calls[-1]
    assert (last[attr.REQUEST_MODEL], roles(last), counts(last)) == ("gemini-2.5-pro", "TSUARAR", (324, 0, 1_859))
    assert last[attr.OFFERED_TOOLS] == ["weather"]


def test_ollama_chat_and_generate(provider, recorded):
    done = {"model": "qwen", "done": True, "prompt_eval_count": 50, "eval_count": 5, "prompt_eval_duration": 2 * 10**9}
    message = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "ls", "arguments": {"a": 1}}}]}
    lines = [{"message": {"role": "assistant", "content": text}} for text in ("Two ", "files.")]
    lines[-1] |= done | {"prompt_eval_cached_count": 40}
    stream = Answer(
        [json.dumps(line).encode() + b"\n" for line in lines], 200, {"content-type": "application/x-ndjson"}
    )
    provider.will_answer(whole(done | {"message": message}), stream, whole(done | {"response": "Hi"}), whole(done))
    client = ollama.Client(provider.url)
    history = [user("Files?"), client.chat("qwen", [user("Files?")]).message, {"role": "tool", "content": "a b"}]
    list(client.chat("qwen", history, stream=True))
    client.generate("qwen", "Hello", system="Be brief.")
    client.generate("qwen", keep_alive=0)

    assert recorded.shapes == ["chat execute_tool chat", "chat"]
    assert steps(recorded) == [("ls", '{"a":1}', "a b")]
    assert [counts(call) for call in recorded.calls] == [(50, None, 5), (50, 40, 5), (50, None, 5)]
    assert "Two files." in recorded.calls[1][attr.OUTPUT_MESSAGES]
    assert recorded.calls[0][attr.PREFILL_SECONDS] == 2


def test_a_model_in_the_process_is_recorded_by_hand(recorded):
    messages = [system("Be brief."), user("Files?")]
    request = {"id": "c1", "function": {"name": "ls", "arguments": "{}"}}
    with spinwatch.model_call("qwen", messages, provider="mlx") as call:
        call.reply(tool_calls=[request], input_tokens=20, cache_read_tokens=5, output_tokens=2)
    messages += [{"role": "assistant", "tool_calls": [request]}, {"role": "tool", "tool_call_id": "c1", "content": "a"}]
    with pytest.raises(MemoryError), spinwatch.model_call("qwen", messages):
        raise MemoryError

    first, second = recorded.calls
    assert recorded.shapes == ["chat execute_tool chat"]
    assert (first[attr.PROVIDER], roles(first), counts(first)) == ("mlx", "SU", (20, 5, 2))
    assert second[attr.ERROR_TYPE] == "MemoryError"
