"""The measured agent. It runs as a script in each contender's environment, and prints its timings as JSON.

The SDK's own time is many times the overhead, and drifts. So an uninstrumented twin process makes the same calls in
step, and each call is compared with its twin.
"""

import gc
import importlib
import json
import multiprocessing
import os
import random
import sys
import time

import httpx2
import openai

CALLS = 100
CONVERSATIONS = 9
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object", "properties": {}}}}]
WORDS = (
    "the of and to in is that for with as on by from at this which report market river council budget growth station "
    "measured between during several national However, results. published. history system design region 2019 14.5 (see"
)


def prose(randomness, characters):
    words = randomness.choices(WORDS.split(), k=characters // 4)
    return "\n".join(" ".join(words[at : at + 14]) for at in range(0, len(words), 14))[:characters]


def reply(randomness, turn):
    arguments = json.dumps({"page": turn, "query": prose(randomness, 40)})
    request = {"id": f"call_{randomness.getrandbits(64):x}", "type": "function"}
    request["function"] = {"name": "read", "arguments": arguments}
    message = {"role": "assistant", "content": prose(randomness, 300), "tool_calls": [request]}
    usage = {"prompt_tokens": 500 * turn + 500, "completion_tokens": 90}
    usage |= {"total_tokens": 500 * turn + 590, "prompt_tokens_details": {"cached_tokens": 500 * turn}}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
    return {"id": f"chat-{turn}", "object": "chat.completion", "model": "gpt-4o", "choices": [choice], "usage": usage}


def converse(seed):
    """Yields the CPU seconds and the request's bytes of each call. Every seed gives different text."""
    randomness, answer, sizes = random.Random(seed), {}, []

    def serve(request):
        sizes.append(len(request.content))
        return httpx2.Response(200, content=iter([answer["body"]]), headers={"content-type": "application/json"})

    client = openai.OpenAI(api_key="unused", http_client=httpx2.Client(transport=httpx2.MockTransport(serve)))
    messages = [{"role": role, "content": prose(randomness, 1_000)} for role in ("system", "user")]
    gc.collect()
    for turn in range(CALLS):
        completion = reply(randomness, turn)
        answer["body"] = json.dumps(completion).encode()
        started = time.thread_time()
        client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS)
        yield time.thread_time() - started, sizes[-1]
        asked = completion["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": prose(randomness, 1_400)}
        messages += [asked, result]


def instrument(module):
    """Returns the function that sends whatever is waiting."""
    if module.startswith("spinwatch"):
        import spinwatch.auto

        if module.endswith("brake"):  # a brake, like a guard or a timed tool, has each call read on the agent's thread
            spinwatch.run("braked", max_tokens=10**12).__enter__()
        return spinwatch.flush

    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    importlib.import_module(module).OpenAIInstrumentor().instrument(tracer_provider=provider)
    return provider.force_flush


def twin(pipe):
    for seed in range(CONVERSATIONS):
        calls = converse(seed)
        for _ in range(CALLS):
            pipe.recv()
            pipe.send(next(calls)[0])


def main(module):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=twin, args=[theirs], daemon=True).start()
    flush = instrument(module)
    added, exporting = [], []
    for seed in range(CONVERSATIONS):
        others = time.process_time() - time.thread_time()
        added.append([])
        for seconds, size in converse(seed):  # noqa: B007 - the last size is the conversation's
            ours.send(None)
            added[-1].append(seconds - ours.recv())
        before_flush = time.thread_time()
        flush()
        # The CPU of every other thread, and of this one where a flush exports on it.
        exporting.append(time.process_time() - before_flush - others)
    print(json.dumps({"added": added, "exporting": exporting, "size": size}))


if __name__ == "__main__":
    main(sys.argv[1])
