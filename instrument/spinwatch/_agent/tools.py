"""Tool steps, timed where they run."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast, overload

from spinwatch._agent import calls, scopes, seen
from spinwatch._agent.scopes import Scope
from spinwatch._agent.values import UNREAD, as_text, is_text
from spinwatch._hooks.safety import contained
from spinwatch._hooks.wrapping import UNKNOWN, End, F, Invocation, name_of, watched
from spinwatch.core import attributes as attr
from spinwatch.core.conversations import Turn
from spinwatch.core.messages import Part
from spinwatch.core.recorder import steps
from spinwatch.core.segments import edges


class ToolScope(Scope):
    """It starts a tool's span. The parent defaults to the current scope, or the bare loop that asked for the tool."""

    def __init__(self, name: str, arguments: object, *, call_id: str = "", parent: Scope | None = None) -> None:
        self.request = Part("call", as_text(arguments), call_id, name)
        parent, turn = calls.locate(parent, lambda turn: any(map(self._is_request, turn.unclaimed)))
        super().__init__(parent)
        if turn and not call_id:
            self._claim(turn)
        self._span = steps.start(self, self.request, self.opened_ns)
        self.span_id = self._span.span_id
        self.trace.timed_tools.append((name, self.request.id, self.opened_ns))

    def end(self, result: object = UNKNOWN, error: BaseException | None = None, *, failed: bool = False) -> None:
        """`failed` is for a tool that returned its error as the result."""
        if self.closed:
            return
        self.close()
        with contained("ending a tool span"):
            self._span.fail_with(error)
            text = None if result is UNKNOWN else as_text(result)
            if text is None and self._span.error:
                text = f"{type(error).__name__}: {error}"
            elif text and UNREAD.fullmatch(text):
                text = None
            if failed and not self._span.error:
                self._span.fail("tool_error")
            if text is not None and is_text(result):
                self._span.attributes |= {attr.RESULT_CHARS: len(text), attr.RESULT_EDGES: edges(text)}
            whole = is_text(result) or not UNREAD.search(text or "")
            seen.note_result(self, text)
            steps.finish(self, self._span, self.request, text, comparable=whole)

    def _is_request(self, asked: Part) -> bool:
        if self.request.id:
            return asked.id == self.request.id
        with suppress(ValueError):
            return asked.name == self.request.name and json.loads(asked.text) == json.loads(self.request.text)
        return False

    def _claim(self, turn: Turn) -> None:
        """Take the id of the model's request, which links this span to the result that the model gets."""
        named = [asked for asked in turn.unclaimed if asked.name == self.request.name]
        for asked in [*filter(self._is_request, named), *named] if len(named) > 1 else named:
            with suppress(ValueError):  # a tool in another thread took it first
                turn.unclaimed.remove(asked)
                self.request.id = asked.id
                return


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, name: str) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, name: str | None = None) -> Any:
    """Time a tool and record its arguments and result. `name` is for a function that the model knows by another."""
    if function is None:
        return partial(tool, name=name)
    tool_name = name or name_of(function)
    positional: list[str] = []
    with suppress(TypeError, ValueError):  # some built-ins have no signature
        parameters = inspect.signature(function.__func__ if isinstance(function, classmethod) else function).parameters
        positional = [p.name for p in parameters.values() if p.kind < p.VAR_POSITIONAL]

    def begin(call: Invocation) -> End | None:
        outer = scopes.current()
        if isinstance(outer, ToolScope) and outer.request.name == tool_name and not outer.has_function:
            outer.has_function = True
            return None  # a framework is recording this very call
        named = {key: value for key, value in zip(positional, call.args, strict=False) if key not in ("self", "cls")}
        if rest := call.args[len(positional) :]:
            named["args"] = rest
        scope = ToolScope(tool_name, named | call.kwargs)
        scope.has_function = True
        if not call.yields:
            scope.activate()
        return scope.end

    return cast(F, watched(function, begin))
