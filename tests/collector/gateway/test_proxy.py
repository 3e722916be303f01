"""The hop is invisible, and what passes it is recorded."""

import gzip
import json
import os
import socket
import threading
import time
import tracemalloc
from contextlib import suppress
from http.client import HTTPResponse
from urllib.parse import urlsplit

import anthropic
import openai
import pytest
import urllib3
import zstandard
from google import genai
from hypothesis import given, settings
from hypothesis import strategies as st

from spinwatch.core.exchange import read_reply
from spinwatch.core.prices import Prices
from spinwatch.core.recorder.call import Attempt
from spinwatch.core.wire import openai_chat
from spinwatch_collector.gateway import meter, outbox
from spinwatch_collector.gateway.rewriting import KeyMask, UsageRemover
from spinwatch_collector.gateway.server import serving
from tests.collector.gateway.support import DEAR, DEAR_USD, HELLO, gateway_to, post
from tests.harness import free_port, wait_for
from tests.instrument.provider import KEY, Answer, chat, chat_stream, claude, claude_stream, events, user, whole

CHAT = "/v1/chat/completions"


def test_each_sdk_gets_its_answer_and_its_call_is_recorded(upstream):
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "three"}]}
    response = {"id": "r", "model": "gpt-4o", "status": "completed", "output": [said]}
    candidate = {"content": {"role": "model", "parts": [{"text": "four"}]}, "finishReason": "STOP"}
    upstream.will_answer(
        chat("one"),
        claude_stream("tw", "o"),
        whole(response | {"usage": {"input_tokens": 7, "output_tokens": 3}}),
        events({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 4}}),
    )
    with gateway_to(upstream.url) as gateway:
        sdk = anthropic.Anthropic(base_url=gateway.url, api_key=KEY)
        gemini = genai.Client(api_key=KEY, http_options={"base_url": gateway.url})
        texts = [gateway.openai.chat.completions.create(**HELLO).choices[0].message.content]
        with sdk.messages.stream(model="claude-sonnet-4-6", max_tokens=9, messages=[user("Hi")]) as stream:
            texts.append(stream.get_final_text())
        texts.append(gateway.openai.responses.create(model="gpt-4o", input="Hi").output_text)
        texts += [part.text for part in gemini.models.generate_content_stream(model="gemini-2.5-pro", contents="Hi")]
    calls = gateway.run.calls
    assert texts == [call.output for call in calls] == ["one", "two", "three", "four"]
    assert [(call.input_tokens, call.output_tokens) for call in calls] == [(100, 10), (25, 15), (7, 3), (9, 4)]
    assert gateway.budget.used.cost_usd == pytest.approx(sum(call.cost_usd for call in calls))
    assert {call.scope for call in calls} == {"spinwatch.gateway"}
    assert all(KEY in str(request.headers) for request in upstream.requests) and KEY.encode() not in gateway.sent


def test_bytes_headers_and_errors_pass_unchanged(upstream):
    body = b'{ "messages":[{"content":"caf\\u00e9 \xc3\xa9","role":"user"}],\n"model":"gpt-4o", "x":1.10}'
    limited = whole({"error": {"type": "rate_limit", "message": "Slow down."}}, 429)
    limited.headers |= {"x-ratelimit-remaining-tokens": "0", "set-cookie": "a=b"}
    upstream.will_answer(limited, limited)
    with gateway_to(upstream.url) as gateway:
        for base in (upstream.url, gateway.url):
            reply = post(f"{base}{CHAT}?a=%2F%20&b", body, {"anthropic-beta": "x,y"})
    direct, proxied = (
        (seen.path, seen.body, {name.lower(): value for name, value in seen.headers.items()})
        for seen in upstream.requests
    )
    assert proxied == direct
    assert (reply.status, reply.data) == (429, limited.chunks[0])
    assert all(reply.headers[name] == value for name, value in limited.headers.items())
    assert "Slow down." in gateway.run.failed_calls[0].error and gateway.budget.used.cost_usd == 0


def test_compressed_bodies_pass_as_they_are_and_are_read(upstream):
    body, answer = zstandard.compress(json.dumps(HELLO).encode()), gzip.compress(chat("Hi", usage=DEAR).chunks[0])
    upstream.will_answer(Answer([answer], headers={"content-encoding": "gzip"}))
    with gateway_to(upstream.url, max_cost=1) as gateway:
        headers = {"content-encoding": "zstd", "accept-encoding": "br, deflate, gzip"}
        assert post(gateway.url + CHAT, body, headers, decode_content=False).data == answer
    assert (upstream.requests[0].body, upstream.requests[0].headers["accept-encoding"]) == (body, "gzip")
    assert gateway.run.calls[0].cost_usd == pytest.approx(DEAR_USD)


def test_a_chunk_arrives_before_the_next_is_sent_and_hanging_up_cancels_the_call(upstream):
    answer, hung_up = chat_stream("word " * 400, "never"), threading.Event()
    answer.chunks.insert(1, lambda connection: connection.recv(1) or hung_up.set())
    upstream.will_answer(answer)
    with gateway_to(upstream.url) as gateway:
        with gateway.openai.chat.completions.create(model="gpt-4o", messages=[user("x" * 8000)], stream=True) as stream:
            assert next(stream).choices[0].delta.content.startswith("word")
        assert hung_up.wait(60)
    [call] = gateway.run.calls
    assert (call.input_tokens, call.output_tokens) == pytest.approx((2000, 500), rel=0.01)
    assert call.usage_estimated and "hung up" in call.error
    assert gateway.budget.used.estimated and gateway.budget.used.cost_usd == pytest.approx(call.cost_usd)


def test_a_stream_that_the_provider_cuts_does_not_look_whole(upstream):
    answer, arrived = claude_stream("word " * 400), threading.Event()
    answer.chunks[3:], answer.cut = [lambda _: arrived.wait(60)], True
    upstream.will_answer(answer)
    with gateway_to(upstream.url) as gateway:
        reply = post(f"{gateway.url}/v1/messages", HELLO | {"max_tokens": 9}, preload_content=False)
        assert reply.read(len(whole := b"".join(answer.chunks[:3]))) == whole
        arrived.set()
        with pytest.raises(urllib3.exceptions.ProtocolError):
            reply.read()
    [call] = gateway.run.calls
    assert (call.input_tokens, call.output_tokens, call.usage_estimated) == (25, 500, True)


@pytest.mark.parametrize("status", [200, 500])
def test_a_bad_chunk_header_ends_the_call_and_frees_its_reservation(upstream, status):
    def garble(connection):
        wait_for(lambda: gateway.budget.in_flight)
        time.sleep(0.2)  # so that it comes apart from the headers
        connection.sendall(b"not a size\r\n")

    upstream.will_answer(Answer([b"data: {}\n\n", garble], status))
    with gateway_to(upstream.url, max_cost=1) as gateway:
        with suppress(urllib3.exceptions.ProtocolError):
            assert post(gateway.url + CHAT).status == 502
        assert not gateway.budget.in_flight


@pytest.mark.parametrize("options", [{}, {"stream_options": {"include_usage": False, "other": 1}}])
def test_usage_is_asked_for_and_kept_from_a_client_that_did_not_ask(upstream, options):
    upstream.will_answer(answer := chat_stream("a", "b"))
    with gateway_to(upstream.url) as gateway:
        reply = post(gateway.url + CHAT, asked := HELLO | {"stream": True} | options)
    wanted = options.get("stream_options", {}) | {"include_usage": True}
    assert json.loads(upstream.requests[0].body) == asked | {"stream_options": wanted}
    assert reply.data == b"".join(chunk for chunk in answer.chunks if b"usage" not in chunk)
    assert (gateway.run.calls[0].input_tokens, gateway.run.calls[0].usage_estimated) == (100, False)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 700)), st.sampled_from([b"\n", b"\r\n"]))
def test_the_usage_chunk_is_removed_wherever_the_stream_is_split(cuts, newline):
    chunks = [chunk.replace(b"\n", newline) for chunk in chat_stream('"usage": {', "b").chunks]
    stream, remover, edges = b"".join(chunks), UsageRemover(), [0, *sorted(cuts)]
    pieces = [stream[start:end] for start, end in zip(edges, [*edges[1:], None], strict=True)]
    passed = [remover.feed(piece, last=index == len(pieces) - 1) for index, piece in enumerate(pieces)]
    assert b"".join(passed) == b"".join([*chunks[:-2], chunks[-1]])


def test_a_server_that_rejects_the_usage_option_gets_the_call_as_it_came(upstream):
    upstream.will_answer(whole({"error": "unknown field stream_options"}, 422), chat_stream("Hi", usage=None))
    with gateway_to(upstream.url) as gateway:
        assert post(gateway.url + CHAT, body := json.dumps(HELLO | {"stream": True}).encode()).status == 200
    assert upstream.requests[1].body == body
    assert gateway.run.calls[0].usage_estimated and not gateway.run.failed_calls


@pytest.mark.parametrize("method", ["__init__", "end"])
def test_a_fault_in_recording_breaks_no_call_and_frees_no_budget(upstream, monkeypatch, method):
    # Only the gateway's: other tests leave hooks in this process, which record with the same class.
    monkeypatch.setattr(meter, "Attempt", type("Broken", (Attempt,), {method: lambda *_: 1 / 0}))
    with gateway_to(upstream.url, max_cost=0.005) as gateway:
        assert [post(gateway.url + CHAT).status for _ in range(2)] == [200, 402]


def test_a_store_that_hangs_or_fails_holds_up_no_call_and_loses_no_span(upstream):
    asked, answered, stored = threading.Event(), threading.Event(), []

    def deliver(request):
        if not asked.is_set():
            asked.set()
            answered.wait(60)
            raise OSError("down")
        stored.append(request)

    with gateway_to(upstream.url, deliver) as gateway:
        post(gateway.url + CHAT)
        assert asked.wait(60) and post(gateway.url + CHAT).status == 200
        answered.set()
    assert b"".join(stored).count(b'"chat gpt-4o"') == 2


def test_a_span_that_finds_no_room_marks_its_run(upstream, monkeypatch):
    monkeypatch.setattr(outbox, "QUEUE_BYTES", 5_000)
    with gateway_to(upstream.url) as gateway:
        assert post(gateway.url + CHAT, HELLO | {"messages": [user("x" * 9_000)]}).status == 200
    assert [span.dropped_spans for span in gateway.run.spans] == [1] and gateway.budget.used.cost_usd == DEAR_USD


def test_embeddings_are_metered(upstream):
    upstream.will_answer(whole({"data": [], "model": "text-embedding-3-small", "usage": {"prompt_tokens": 50_000}}))
    with gateway_to(upstream.url) as gateway:
        assert post(f"{gateway.url}/v1/embeddings", b'{"model": "text-embedding-3-small", "input": "a"}').status == 200
    assert [(call.operation, call.input_tokens) for call in gateway.run.calls] == [("embeddings", 50_000)]
    assert gateway.budget.used.cost_usd == pytest.approx(0.001)


def test_routes_that_cost_nothing_pass_and_leave_no_mark(upstream):
    with gateway_to(f"{upstream.url}/v1") as gateway:
        assert post(f"{gateway.url}/moderations", b"anything").status == 200
        assert post(f"{gateway.url}/v1/messages/count_tokens").status == 200
        assert post(gateway.url.replace("/r/", "/r/0") + CHAT).status == 404
        assert urllib3.request("GET", f"{gateway.url}/responses", headers={"upgrade": "websocket"}).status == 426
    assert [request.path for request in upstream.requests] == ["/v1/moderations", "/v1/messages/count_tokens"]
    assert upstream.requests[0].body == b"anything"
    assert not gateway.door.account.unmetered and not gateway.run.spans


def test_a_provider_that_is_down_is_a_502_that_costs_nothing():
    with gateway_to(f"http://127.0.0.1:{free_port()}") as gateway:
        with pytest.raises(openai.InternalServerError, match=r"no answer from 127\.0\.0\.1"):
            gateway.openai.with_options(max_retries=0).chat.completions.create(**HELLO)
        wait_for(lambda: not gateway.budget.in_flight)
    assert len(gateway.run.failed_calls) == 1 and gateway.budget.used.tokens == 0


def test_a_login_in_the_base_url_replaces_the_bearer_token_as_it_does_in_the_sdk(upstream):
    url = upstream.url.replace("//", "//depot:p%40ss@")
    openai.OpenAI(base_url=f"{url}/v1", api_key=KEY).chat.completions.create(**HELLO)
    with gateway_to(url) as gateway:
        gateway.openai.with_options(max_retries=0).chat.completions.create(**HELLO)
    direct, proxied = (request.headers["authorization"] for request in upstream.requests)
    assert proxied == direct and b"depot" not in gateway.sent


def test_gemini_takes_one_message_in_place_of_a_list(upstream):
    with gateway_to(upstream.url, max_calls=5) as gateway:
        body = {"contents": {"parts": [{"text": "Count the parcels."}]}}
        assert post(f"{gateway.url}/v1beta/models/gemini-2.5-pro:generateContent", body).status == 200
    assert b"Count the parcels." in gateway.sent


def test_a_fault_in_pricing_breaks_no_call_and_holds_no_reservation(upstream, monkeypatch):
    monkeypatch.setattr(Prices, "charge", lambda *_: 1 / 0)
    with gateway_to(upstream.url, max_tokens=10**6) as gateway:
        assert post(gateway.url + CHAT).status == 200
    assert (gateway.budget.used.tokens, gateway.budget.in_flight) == (32_500, [])


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        ("gzip", lambda chunks: [*map(gzip.compress, chunks)]),
        ("zstd", lambda chunks: [*map(zstandard.compress, chunks)]),
    ],
)
def test_a_reply_in_many_frames_is_read_whole(upstream, coding, compress):
    answer = chat_stream(os.urandom(40_000).hex(), "b", usage=DEAR)
    upstream.will_answer(Answer(compress(answer.chunks), headers=answer.headers | {"content-encoding": coding}))
    with gateway_to(upstream.url) as gateway:
        post(gateway.url + CHAT, decode_content=False)
    assert (gateway.budget.used.cost_usd, gateway.budget.used.estimated) == (DEAR_USD, False)


def test_reading_a_stream_takes_little_more_memory_than_its_bytes():
    body = b"".join(chat_stream(*["word "] * 10_000, usage=DEAR).chunks)
    tracemalloc.start()
    try:
        reply = read_reply(openai_chat, 200, body, span=None)
        assert tracemalloc.get_traced_memory()[1] < len(body) and len(reply.text) == 50_000
    finally:
        tracemalloc.stop()


def test_asking_for_usage_changes_no_other_byte(upstream):
    body = b'{"model": "gpt-4o", "stream": true, "stream_options": null, "messages": [{"content": "half \\ud83d"}]}'
    upstream.will_answer(whole({"error": "unknown field stream_options.include_usage"}, 400), chat_stream("a"))
    with gateway_to(upstream.url) as gateway:
        post(gateway.url + CHAT, body)
    assert [seen.body for seen in upstream.requests] == [body.replace(b"null", b'{"include_usage":true}'), body]


def test_a_header_keeps_every_character(upstream):
    upstream.will_answer(Answer(chat("Hi").chunks, headers={"x-old": "é"}))
    with gateway_to(upstream.url) as gateway:
        reply = post(gateway.url + CHAT, headers={"x-old": "é".encode("latin-1"), "x-new": "é".encode()})
    seen = upstream.requests[0].headers
    assert {value.encode("latin-1").decode() for value in (seen["x-old"], seen["x-new"], reply.headers["x-old"])} == {
        "é"
    }


def test_a_reply_that_the_client_did_not_wait_for_is_charged_for_its_output(upstream):
    with gateway_to(upstream.url) as gateway:
        gateway.openai.chat.completions.create(**HELLO)
        upstream.will_answer(Answer([b" ", lambda connection: connection.recv(1)]))
        post(gateway.url + CHAT, preload_content=False).close()
    assert [(call.output_tokens, call.usage_estimated) for call in gateway.run.calls] == [(2_500, False), (2_500, True)]


@pytest.mark.parametrize(("store", "calls_in_front"), [("shared", 0), ("own", 3)])
def test_a_call_through_two_gateways_is_in_each_store_once(upstream, store, calls_in_front):
    upstream.answer, messages = lambda body: chat(calls=[("look", {})], usage=DEAR), [user("Count.")]
    with gateway_to(upstream.url, store="shared") as behind, gateway_to(behind.url, store=store) as front:
        for _ in range(3):
            reply = front.openai.chat.completions.with_raw_response.create(model="gpt-4o", messages=messages)
            said = reply.parse().choices[0].message
            messages += [said, {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "Full."}]
    assert (len(behind.run.calls), len(behind.run.steps)) == (3, 2)
    assert (len(front.run.calls), len(front.run.spans)) == (calls_in_front, calls_in_front and 5)
    assert reply.headers["spinwatch-run"] == (front if calls_in_front else behind).door.run_id
    assert front.budget.used.cost_usd == pytest.approx(3 * DEAR_USD)


@pytest.mark.parametrize(
    "rest",
    [
        "?key={key} x HTTP/1.1\r\n\r\n",
        " HTTP/1.1\r\nx-api-key : {key}\r\n\r\n",
        " HTTP/1.1\r\nx-api-key: {key}\0\r\n\r\n",
        " HTTP/1.1\r\nx-api-key: {key}" + "x" * 66_000 + "\r\n\r\n",
        " HTTP/1.1\r\nhost: x\r\ntransfer-encoding: chunked\r\n\r\nz{key}\r\n",
    ],
    ids=["address", "name", "value", "length", "body"],
)
def test_a_request_that_is_not_http_is_not_quoted(upstream, caplog, rest):
    with gateway_to(upstream.url) as gateway:
        url = urlsplit(gateway.url)
        with socket.create_connection((url.hostname, url.port), timeout=60) as client:
            client.sendall(f"POST {url.path}{CHAT}{rest.format(key=KEY)}".encode())
            (reply := HTTPResponse(client)).begin()
            assert reply.status == 400 and KEY not in reply.read().decode() + caplog.text


def test_a_step_that_compaction_shows_again_is_recorded_once(upstream):
    """Claude Code asks for a summary of all but the latest step, with its request added to the result before that."""
    uses = [{"type": "tool_use", "id": f"toolu_{n}", "name": "Bash", "input": {"shelf": n}} for n in range(3)]
    first, second, third = (
        [{"role": "assistant", "content": [use]}, user([{"type": "tool_result", "tool_use_id": use["id"]}])]
        for use in uses
    )
    task, summary = user("Count."), {"type": "text", "text": "Two shelves are counted."}
    compaction = [task, *first, second[0], user([*second[1]["content"], {"type": "text", "text": "Sum it up."}])]
    upstream.will_answer(*map(claude, uses), whole({}, 400), claude(summary), claude())
    with gateway_to(upstream.url) as gateway:
        history = [task, *first, *second, *third]
        for messages in (history[:1], history[:3], history[:5], history, compaction, [user([summary]), *third]):
            post(f"{gateway.url}/v1/messages", {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": messages})
    assert sorted(span.tool_call_id for span in gateway.run.spans if span.kind == "tool") == [use["id"] for use in uses]


def test_workers_whose_server_gives_every_tool_call_one_id_each_have_their_steps(upstream):
    with gateway_to(upstream.url) as gateway:
        for number, messages in enumerate([[user("North.")], [user("South.")]] * 3):
            upstream.will_answer(claude(use := {"type": "tool_use", "id": "call_0", "name": "Bash", "input": number}))
            post(f"{gateway.url}/v1/messages", {"model": "m", "max_tokens": 9, "messages": messages})
            result = {"type": "tool_result", "tool_use_id": "call_0", "content": f"Shelf {number}."}
            messages += [{"role": "assistant", "content": [use]}, user([result])]
    assert len(gateway.run.steps) == 4


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 60)))
def test_a_key_is_masked_wherever_the_stream_is_split(cuts):
    key, edges = b"sk-sk-0123-s", [0, *sorted(cuts)]
    stream, mask = b"sk-%b%b, sk-sk-01\n\n%b sk" % (key, key, key), KeyMask(key.decode())
    pieces = [stream[start:end] for start, end in zip(edges, [*edges[1:], None], strict=True)]
    passed = [mask.feed(piece, last=index == len(pieces) - 1) for index, piece in enumerate(pieces)]
    assert b"".join(passed) == stream.replace(key, b"*" * len(key))


def test_a_gateway_that_cannot_start_says_so_before_anything_relies_on_it():
    listener = socket.create_server(("127.0.0.1", 0))
    listener.close()
    with pytest.raises(OSError), serving(None, Prices(), listener, drain_seconds=0):
        pytest.fail("The gateway is not serving.")
