"""A scripted model for the fake provider, which speaks Chat Completions and Responses, whole or streamed."""

import json
import uuid

from tests.instrument.provider import chat, chat_stream, events, whole


def play(provider, script):
    """`script` maps a question to its replies in order. A reply is a text, or a tool's name and arguments."""

    def answer(body):
        request = json.loads(body)
        items = request.get("messages") or request["input"]
        question = next(question for question in script if question in json.dumps(items))
        reply = script[question][sum(map(_is_reply, items))]
        return (_chat if "messages" in request else _response)(reply, request.get("stream"))

    provider.default = answer


def _is_reply(item):
    return item.get("role") == "assistant" or item.get("type") == "function_call"


def _chat(reply, streamed):
    answer = chat(reply) if isinstance(reply, str) else chat(calls=[reply])
    completion = json.loads(answer.chunks[0]) | {"object": "chat.completion", "created": 1}
    completion["usage"]["total_tokens"] = 110
    if not streamed:
        return whole(completion)
    message = completion["choices"][0]["message"]
    for call in message["tool_calls"] or ():
        call["index"] = 0
    answer = chat_stream(message, usage=completion["usage"])
    answer.chunks = [chunk.replace(b"chat-s", completion["id"].encode()) for chunk in answer.chunks]
    return answer


def _response(reply, streamed):
    key = uuid.uuid4().hex
    if isinstance(reply, str):
        content = [{"type": "output_text", "text": reply, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "call_id": f"call_{key}", "name": reply[0], "arguments": json.dumps(reply[1])}
    item |= {"id": f"item_{key}", "status": "completed"}
    usage = {
        "input_tokens": 100,
        "output_tokens": 10,
        "total_tokens": 110,
        "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    response = {"id": f"resp_{key}", "model": "gpt-4o", "status": "completed", "output": [item], "usage": usage}
    if not streamed:
        return whole(response)
    return events(
        {"type": "response.output_item.done", "item": item, "output_index": 0},
        {"type": "response.completed", "response": response},
    )
