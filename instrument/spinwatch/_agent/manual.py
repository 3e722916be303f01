"""A model that is not reached over HTTP, recorded by hand."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Raw

from spinwatch._agent import braking, calls
from spinwatch._agent.values import as_json
from spinwatch._export import backlog
from spinwatch._hooks.safety import contained
from spinwatch.core.json_text import parsed
from spinwatch.core.messages import read_message
from spinwatch.core.prompt import Prompt, Request, as_items
from spinwatch.core.reply import Reply
from spinwatch.core.usage import Usage, amount, count


class ModelCall:
    """`with spinwatch.model_call(...)` gives one of these."""

    def __init__(self) -> None:
        self._reply = Reply(stop_reason="stop")

    def reply(
        self,
        text: str = "",
        *,
        tool_calls: Sequence[Mapping[str, Any]] = (),
        finish_reason: str = "stop",
        input_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        output_tokens: int | None = None,
        prefill_seconds: float | None = None,
    ) -> None:
        """Record the answer. `input_tokens` is the whole prompt, cached or not. Leave out what is unknown."""
        with contained("recording a reply"):
            answer = read_message(parsed(as_json({"role": "assistant", "content": text, "tool_calls": tool_calls})))
            usage = Usage(
                input_tokens=count(input_tokens),
                cache_read_tokens=count(cache_read_tokens),
                output_tokens=count(output_tokens),
                prefill_seconds=amount(prefill_seconds),
            )
            self._reply = Reply(text=answer.text, calls=answer.only("call"), stop_reason=finish_reason, usage=usage)


@contextmanager
def model_call(
    model: str,
    messages: str | Sequence[Mapping[str, Any]],
    *,
    tools: Sequence[Mapping[str, Any]] | None = None,
    provider: str = "local",
) -> Iterator[ModelCall]:
    """Time a call to a model in this process. Messages, tools and tool calls take OpenAI's chat shapes."""
    call, handle = None, ModelCall()
    with contained("reading a prompt"):
        backlog.settle()
        request = Request(str(model), as_items(_raw(messages)), _raw(tools), tools_known=isinstance(tools, Sequence))
        prompt = Prompt(request, calls.recent.segments)
        call = calls.Origin().begin(prompt, provider)
    if call:
        braking.apply(call)
    error = None
    try:
        yield handle
    except BaseException as raised:
        error = raised
        raise
    finally:
        if call:
            with contained("recording a model call"):
                call.span.fail_with(error)
                call.end(None if call.span.error else handle._reply)


def _raw(value: object) -> Raw:
    """Anything but a text or a sequence is left unread, since reading might consume it."""
    return Raw(as_json(value if isinstance(value, str) else list(value))) if isinstance(value, Sequence) else Raw()
