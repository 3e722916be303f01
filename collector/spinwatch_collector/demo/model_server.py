"""An OpenAI-compatible chat server: replies are scripted, while usage and timing follow from a prefix cache."""

import json
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from os.path import commonprefix
from typing import Any

import openai

from spinwatch_collector.demo import clock

CHARS_PER_TOKEN = 4
HOSTED_CACHE_MINIMUM, HOSTED_CACHE_BLOCK = 1024, 128


@dataclass(frozen=True)
class Model:
    name: str
    read_rate: float  # tokens a second
    write_rate: float
    local: bool = False  # A local one reports `timings` as llama.cpp does. Others cache in blocks as OpenAI does.


Reply = str | dict[str, str]  # an answer, or the call of a tool


def use_tool(tool: str, **arguments: str) -> Reply:
    return {"name": tool, "arguments": json.dumps(arguments, ensure_ascii=False)}


class ScriptedModel:
    """It gives its replies in order, and keeps the last conversation in its cache."""

    def __init__(self, model: Model, script: Iterable[Reply]) -> None:
        self._model, self._script, self._cache = model, iter(script), ""

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        model, message = self._model, _message(next(self._script))
        prompt = json.dumps(request.get("tools", [])) + "".join(map(_render, request["messages"]))
        total, written = _tokens(prompt), _tokens(_render(message))
        cached = _tokens(commonprefix([self._cache, prompt]))  # noqa: RUF071
        if not model.local:
            cached = cached - cached % HOSTED_CACHE_BLOCK if cached >= HOSTED_CACHE_MINIMUM else 0
        self._cache, read_seconds = prompt + _render(message), (total - cached) / model.read_rate
        clock.spend(read_seconds + written / model.write_rate)
        counts = {"prompt_tokens": total, "completion_tokens": written}
        timings = {"cache_n": cached, "prompt_n": total - cached, "prompt_ms": read_seconds * 1000}
        return {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "model": model.name,
            "choices": [{"message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}],
            "usage": counts | {"prompt_tokens_details": {"cached_tokens": cached}},
            "timings": timings if model.local else None,
        }


@contextmanager
def serve(model: Model, script: Iterable[Reply]) -> Iterator[openai.OpenAI]:
    """Serve the script on a free loopback port, and give a client for it."""
    scripted = ScriptedModel(model, script)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(scripted.complete(request)).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        no_proxy = openai.DefaultHttpxClient(trust_env=False)
        try:
            with openai.OpenAI(base_url=url, api_key="unused", http_client=no_proxy) as client:
                yield client
        finally:
            server.shutdown()


def _message(reply: Reply) -> dict[str, Any]:
    if isinstance(reply, str):
        return {"role": "assistant", "content": reply}
    call = {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": reply}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _render(message: dict[str, Any]) -> str:
    """Return the text that the model reads for one message, as a chat template would."""
    calls = "".join(call["function"]["name"] + call["function"]["arguments"] for call in message.get("tool_calls", []))
    return f"<|{message['role']}|>{message.get('content') or ''}{calls}<|end|>"


def _tokens(text: str) -> int:
    return len(text) // CHARS_PER_TOKEN
