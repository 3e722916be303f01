"""LangChain and LangGraph, through a callback handler.

A callback may run in another task than the code that it announces, so no context variable is set here. Scopes are kept
by LangChain's run id, and found again through the config that LangChain itself carries in the context.
"""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from types import ModuleType
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables.config import var_child_runnable_config

from spinwatch._agent import scopes
from spinwatch._agent.guards import GuardScope, record_guard
from spinwatch._agent.runs import AgentScope
from spinwatch._agent.scopes import Scope
from spinwatch._agent.tools import ToolScope
from spinwatch._frameworks.shared import replace, watch, when_adapted
from spinwatch._hooks.safety import contained
from spinwatch._hooks.wrapping import UNKNOWN, End
from spinwatch.core.brakes import Stopped

_JUDGING_HOOKS = (".after_model", ".after_agent")
_STRUCTURED = "structured_output"

_scopes: dict[UUID, Scope] = {}  # of every running graph, step and tool inside an agent run
_endings: dict[UUID, End] = {}
_guard_hooks: set[str] = set()  # the hooks that can send the model back; the passes of other middleware mean nothing


def install(context: ModuleType) -> None:
    handler = _Handler()
    context.register_configure_hook(ContextVar("spinwatch.langchain", default=handler), inheritable=True)
    scopes.resolvers.append(_scope_of_caller)
    when_adapted("langchain.agents.factory", _watch_factory)
    for module in ("model_retry", "tool_retry"):
        when_adapted(f"langchain.agents.middleware.{module}", _never_retry_a_stop)


class _Handler(BaseCallbackHandler):
    run_inline = True
    raise_error = True  # `contained` decides that
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_custom_event = True

    @contained("starting a LangChain step")
    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **details: Any
    ) -> None:
        name, metadata = details.get("name") or "", details.get("metadata") or {}
        parent = _scopes.get(parent_run_id) if parent_run_id else None
        is_node = any(tag.startswith("graph:step:") for tag in details.get("tags") or ())
        if not is_node and _is_agent(name, metadata, outermost=parent is None):
            agent = _scopes[run_id] = AgentScope(name, session=metadata.get("thread_id"), parent=parent)
            _endings[run_id] = partial(_end_agent, agent)
        elif parent and is_node and name.endswith(_JUDGING_HOOKS):
            _scopes[run_id], _endings[run_id] = _begin_hook(name, parent)
        elif parent:
            _scopes[run_id] = parent

    @contained("starting a LangChain tool")
    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, parent_run_id: UUID | None = None, **details: Any
    ) -> None:
        tool = _scopes[run_id] = ToolScope(
            serialized["name"],
            input_str if details.get("inputs") is None else details["inputs"],
            call_id=details.get("tool_call_id") or "",
            parent=_scopes.get(parent_run_id) if parent_run_id else None,
        )

        def end(output: object, error: BaseException | None) -> None:
            if isinstance(output, ToolMessage):
                tool.end(output.content, failed=output.status == "error")
            else:
                tool.end(output, error)

        _endings[run_id] = end

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        _end(run_id, outputs, None)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        _end(run_id, output, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        # LangGraph pauses for a person, and jumps between graphs, by raising.
        is_jump = isinstance(error, getattr(sys.modules.get("langgraph.errors"), "GraphBubbleUp", ()))
        _end(run_id, UNKNOWN, None if is_jump else error)

    on_tool_error = on_chain_error


def _scope_of_caller() -> Scope | None:
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
    run_id = getattr(callbacks, "parent_run_id", None)
    return _scopes.get(run_id) if run_id else None


def _is_agent(name: str, metadata: dict[str, Any], *, outermost: bool) -> bool:
    """A plain chain is no run of its own: a hand-written loop may call one on every turn."""
    is_graph = outermost and "ls_integration" in metadata  # steps inherit the mark
    return is_graph or name in ("AgentExecutor", "LangGraph", metadata.get("lc_agent_name"))


@contained("ending a LangChain step")
def _end(run_id: UUID, result: object, error: BaseException | None) -> None:
    _scopes.pop(run_id, None)
    if ending := _endings.pop(run_id, None):
        ending(result, error)


def _end_agent(agent: AgentScope, outputs: object, error: BaseException | None) -> None:
    if isinstance(outputs, dict) and outputs.get("structured_response") is not None and _STRUCTURED in _guard_hooks:
        GuardScope(_STRUCTURED, agent).end("pass")
    agent.end(error)


def _begin_hook(hook: str, parent: Scope) -> tuple[Scope, End]:
    middleware = hook.rpartition(".")[0]
    guard = GuardScope(middleware, parent) if hook in _guard_hooks else None

    def end(update: object, error: BaseException | None) -> None:
        if (objection := _objection(update)) is not None:
            _guard_hooks.add(hook)
            (guard or GuardScope(middleware, parent)).end("reject", objection)
        elif guard and error:
            guard.crash(error)
        elif guard and update is not UNKNOWN:
            guard.end("pass")

    return guard or parent, end


def _objection(update: object) -> str | None:
    """Give what a hook tells the model, if it sends it back: by a jump, or by refusing its tool calls."""
    if not isinstance(update, dict):
        return None
    added = update.get("messages") or []
    added = added if isinstance(added, list) else [added]
    if update.get("jump_to") == "model":
        last: list[BaseMessage] = convert_to_messages(added[-1:])
        return "".join(message.text for message in last)
    # A hook may return the whole history, so only the results after the last reply are its own.
    for message in reversed(added):
        if not isinstance(message, ToolMessage):
            break
        if message.status == "error":
            return str(message.text)
    return None


def _watch_factory(factory: ModuleType) -> None:
    def note_jumps(middleware: Any, hook: str) -> End:
        return lambda targets, error: _guard_hooks.add(f"{middleware.name}.{hook}") if "model" in targets else None

    watch(factory, "_get_can_jump_to", note_jumps)
    watch(factory, "_handle_structured_output_error", _reject_structured_output)


def _reject_structured_output(error: Exception, response_format: object) -> None:
    _guard_hooks.add(_STRUCTURED)
    record_guard(_STRUCTURED, "reject", str(error))


def _never_retry_a_stop(middleware: ModuleType) -> None:
    """These would wait, retry, and at last give the brake's message as the model's answer."""

    def sparing(original: Callable[..., bool]) -> Callable[..., bool]:
        @wraps(original)
        def should_retry(exc: Exception, *args: Any, **kwargs: Any) -> bool:
            return not isinstance(exc, Stopped) and original(exc, *args, **kwargs)

        return should_retry

    replace(middleware, "should_retry_exception", sparing)
