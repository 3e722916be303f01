"""A model provider on loopback that answers as a test tells it to."""

import itertools
import json
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

import anthropic
import openai

from tests.instrument.loopback import LoopbackServer

KEY = "test-key-0123456789"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60}}
_numbers = itertools.count()


@dataclass
class Answer:
    chunks: list[bytes]
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})
    cut: bool = False  # the connection drops before the body's end


def whole(body, status=200):
    return Answer([json.dumps(body).encode()], status, {"content-type": "application/json", "retry-after-ms": "1"})


def events(*bodies):
    names = [f"event: {body['type']}\n" if "type" in body else "" for body in bodies]
    chunks = [f"{name}data: {json.dumps(body)}\n\n".encode() for name, body in zip(names, bodies, strict=True)]
    return Answer(chunks, headers={"content-type": "text/event-stream"})


def chat(text=None, *, calls=(), usage=USAGE, **fields):
    """`calls` are pairs of a tool's name and its arguments."""
    number = next(_numbers)
    requests = [
        {"id": f"call_{number}_{index}", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for index, (name, args) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": text, "tool_calls": requests or None}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return whole({"id": f"chat-{number}", "model": "gpt-4o", "choices": [choice], "usage": usage, **fields})


def chat_stream(*deltas, usage=USAGE):
    chunks = [{"choices": [{"index": 0, "delta": {"content": d} if isinstance(d, str) else d}]} for d in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    chunks += [{"choices": [], "usage": usage}] if usage else []
    answer = events(*({"id": "chat-s", "object": "chat.completion.chunk", "model": "gpt-4o"} | c for c in chunks))
    answer.chunks.append(b"data: [DONE]\n\n")
    return answer


def claude(*content, usage=None, **fields):
    usage = usage or {"input_tokens": 25, "output_tokens": 15}
    message = {"id": f"msg_{next(_numbers)}", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    return whole(message | {"content": list(content), "stop_reason": "end_turn", "usage": usage} | fields)


def claude_stream(*texts):
    start = json.loads(claude(usage={"input_tokens": 25, "output_tokens": 1}, stop_reason=None).chunks[0])
    return events(
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": t}} for t in texts),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 15}},
        {"type": "message_stop"},
    )


def user(text):
    return {"role": "user", "content": text}


def system(text):
    return {"role": "system", "content": text}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        provider = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        provider.requests.append((self.path, dict(self.headers), body))
        answer = provider.answers.popleft() if provider.answers else provider.default(body)
        self.send_response(answer.status)
        for name, value in (answer.headers | {"transfer-encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in [*filter(None, answer.chunks), *([] if answer.cut else [b""])]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.close_connection = answer.cut

    def log_message(self, *args):
        pass


class Provider(LoopbackServer):
    def __init__(self):
        super().__init__(_Handler)
        self.reset()
        self.openai = openai.OpenAI(base_url=f"{self.url}/v1", api_key=KEY)
        self.anthropic = anthropic.Anthropic(base_url=self.url, api_key=KEY)

    def reset(self):
        self.requests = []
        self.answers = deque()
        self.default = lambda body: chat("Fine.")

    def will_answer(self, *answers):
        self.answers.extend(answers)

    def ask(self, messages, **options):
        """The assistant's message, ready to append."""
        reply = self.openai.chat.completions.create(model="gpt-4o", messages=messages, **options)
        return reply.choices[0].message.model_dump(exclude_none=True)

    def async_openai(self):
        return openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key=KEY)

    def async_anthropic(self):
        return anthropic.AsyncAnthropic(base_url=self.url, api_key=KEY)
