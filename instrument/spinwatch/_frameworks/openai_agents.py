"""The OpenAI Agents SDK. Its own tracing is not used: that can be off or replaced, and omits tool guardrails."""

import sys
from collections.abc import Awaitable, Callable
from functools import wraps
from types import ModuleType
from typing import Any

from spinwatch._agent import scopes
from spinwatch._agent.runs import AgentScope
from spinwatch._agent.tools import ToolScope
from spinwatch._agent.values import as_text
from spinwatch._frameworks.shared import begin_guard, replace, watch
from spinwatch._hooks.wrapping import End
from spinwatch.core import attributes as attr
from spinwatch.core.brakes import Stopped

AsyncFunction = Callable[..., Awaitable[Any]]


class _FunctionTool(ToolScope):
    handled: BaseException | None = None  # an error that the SDK turned into a message for the model


def install(run: ModuleType) -> None:
    if "agents.run_config" not in sys.modules or not hasattr(run, "Runner"):
        return  # many apps have an `agents` package of their own
    from agents import guardrail, tool, tool_guardrails
    from agents.run_internal import run_loop, tool_execution

    # Below `Runner.run`, which strips the frames that hold a run's input from some tracebacks.
    watch(run.AgentRunner, "_run_impl", lambda runner, agent, input, **options: _begin_run(agent, **options))
    watch(run, "start_streaming", _begin_run)
    watch(run, "run_single_turn", _note_agent)
    watch(run_loop, "run_single_turn_streamed", lambda result, bindings, *_, **__: _note_agent(bindings))

    executor = tool_execution._FunctionToolBatchExecutor
    watch(executor, "_invoke_tool_and_run_post_invoke", _begin_tool)
    replace(tool, "maybe_invoke_function_tool_failure_error_function", _noting_failure)
    replace(executor, "_run_single_tool", _unwrapping_stop)

    for kind in (guardrail.InputGuardrail, guardrail.OutputGuardrail):
        watch(kind, "run", _guard_watcher(_tripwire_objection))
    for tool_kind in (tool_guardrails.ToolInputGuardrail, tool_guardrails.ToolOutputGuardrail):
        watch(tool_kind, "run", _guard_watcher(_tool_objection))


def _begin_run(
    starting_agent: Any, *, run_config: Any = None, session: Any = None, conversation_id: Any = None, **_: Any
) -> End:
    conversation = getattr(run_config, "group_id", None) or getattr(session, "session_id", None) or conversation_id
    scope = AgentScope(starting_agent.name, session=conversation).activate()
    return lambda result, error: scope.end(error)


def _note_agent(bindings: Any, **_: Any) -> None:
    if isinstance(scope := scopes.current(), AgentScope):
        agent = bindings.public_agent
        scope.labels = scope.labels | {attr.AGENT: agent.name}
        # The SDK skips the input guardrails of an agent that was handed the run, so they show as never run.
        if names := [guardrail.get_name() for guardrail in (*agent.input_guardrails, *agent.output_guardrails)]:
            scope.declare_guards([*scope.trace.guards, *names])


def _begin_tool(executor: Any, *, tool_call: Any, task_state: Any, **_: Any) -> End:
    scope = _FunctionTool(tool_call.name, tool_call.arguments, call_id=tool_call.call_id).activate()

    def end(result: object, error: BaseException | None) -> None:
        withheld = id(task_state.tool_run) in executor.schema_bypassed_tool_runs  # timed out, or its output rejected
        scope.end(result, error or scope.handled, failed=withheld)

    return end


def _noting_failure(original: AsyncFunction) -> AsyncFunction:
    @wraps(original)
    async def handle(*args: Any, **kwargs: Any) -> Any:
        error = kwargs.get("error")
        if isinstance(error, Stopped):
            return None  # "not handled": a brake inside a tool or a subagent stops the whole run
        if isinstance(scope := scopes.current(), _FunctionTool):
            scope.handled = error
        return await original(*args, **kwargs)

    return handle


def _unwrapping_stop(original: AsyncFunction) -> AsyncFunction:
    """The SDK wraps what a tool raises in its UserError."""

    @wraps(original)
    async def run_tool(*args: Any, **kwargs: Any) -> Any:
        try:
            return await original(*args, **kwargs)
        except Exception as error:
            if isinstance(error.__cause__, Stopped):
                raise error.__cause__ from None
            raise

    return run_tool


def _guard_watcher(objection_in: Callable[[Any], str | None]) -> Callable[..., End]:
    return lambda guardrail, *_, **__: begin_guard(guardrail.get_name(), objection_in)


def _tripwire_objection(result: Any) -> str | None:
    return _explanation(result.output) if result.output.tripwire_triggered else None


def _tool_objection(output: Any) -> str | None:
    return None if output.behavior["type"] == "allow" else output.behavior.get("message") or _explanation(output)


def _explanation(output: Any) -> str:
    return "" if output.output_info is None else as_text(output.output_info)
