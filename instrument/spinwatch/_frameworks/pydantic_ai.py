"""Pydantic AI. Whatever makes it ask the model to try again is a rejection, named after the validator or tool."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import wraps
from types import ModuleType
from typing import Any

from pydantic import ValidationError
from pydantic_ai import _agent_graph, _output
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolRetryError, UnexpectedModelBehavior
from pydantic_ai.tool_manager import ToolManager

from spinwatch._agent import scopes
from spinwatch._agent.guards import GuardScope, record_guard
from spinwatch._agent.runs import AgentScope
from spinwatch._agent.tools import ToolScope
from spinwatch._frameworks.shared import replace, watch
from spinwatch._hooks.safety import contained
from spinwatch._hooks.wrapping import End, name_of
from spinwatch.core import attributes as attr


class _AgentRun(AgentScope):
    recorded: BaseException | None = None  # a validator's rejection, which will surface again as a retry of the output
    guards: set[str]  # what has asked this agent for a retry, in any run; the passes of the rest mean nothing


def install(package: ModuleType) -> None:
    replace(package.Agent, "iter", _bounding_runs)  # every way to run an agent goes through it
    watch(ToolManager, "validate_tool_call", _begin_validation)
    watch(ToolManager, "execute_tool_call", _begin_tool)
    watch(_output.OutputValidator, "validate", _begin_validator)
    watch(ToolManager, "validate_output_tool_call", _begin_output_tool)
    watch(ToolManager, "execute_output_tool_call", _begin_output)
    watch(_agent_graph.GraphAgentState, "consume_output_retry", lambda *_, error=None, **__: _reject("output", error))


def _bounding_runs(original: Callable[..., Any]) -> Callable[..., Any]:
    # Pydantic AI names an agent after its caller's variable, and looks past frames in which the agent is `self`.
    @asynccontextmanager
    @wraps(original)
    async def iterate(self: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        scope, failure = None, None
        try:
            async with original(self, *args, **kwargs) as run:
                with contained("starting a Pydantic AI run"):
                    scope = _begin_run(self, run)
                yield run
        except BaseException as error:
            failure = error
            raise
        finally:
            if scope:
                scope.end(failure)

    return iterate


def _begin_run(agent: Any, run: Any) -> AgentScope:
    # Every run has a conversation id, made up if need be, which must not displace that of a run around it.
    outer = scopes.current()
    session = None if outer and attr.CONVERSATION in outer.labels else run.conversation_id
    scope = _AgentRun(agent.name or "agent", session=session)
    scope.guards = vars(agent).setdefault("_spinwatch_guards", set())
    scope.activate()
    return scope


def _begin_validation(manager: object, call: Any, **_: Any) -> End:
    return lambda validated, error: _reject(call.tool_name, error or validated.validation_error)


def _begin_output_tool(*_: Any, wrap_validation_errors: bool = True, **__: Any) -> End | None:
    if not wrap_validation_errors:
        return None  # a stream's partial output, which the model is not asked to mend
    return lambda result, error: _reject("output", error or getattr(result, "validation_error", None))


def _begin_output(*_: Any, **options: Any) -> End | None:
    if not (reject := _begin_output_tool(**options)):
        return None

    def end(result: object, error: BaseException | None) -> None:
        reject(result, error)
        if not error:
            _pass("output")

    return end


def _begin_tool(manager: object, validated: Any, **_: Any) -> End | None:
    if not validated.args_valid or validated.deferral:
        return None  # the tool will not run
    call = validated.call
    scope = ToolScope(call.tool_name, call.args or {}, call_id=call.tool_call_id).activate()

    def end(result: object, error: BaseException | None) -> None:
        waits = isinstance(error, ApprovalRequired | CallDeferred)
        scope.end(getattr(result, "return_value", result), None if waits else error)
        _reject(call.tool_name, error)
        if not error:
            _pass(call.tool_name)

    return end


def _begin_validator(validator: Any, result: object, run_context: Any) -> End | None:
    if run_context.partial_output:
        return None
    scope = GuardScope(name_of(validator.function)).activate()

    def end(result: object, error: BaseException | None) -> None:
        if isinstance(error, ModelRetry | ValidationError):
            if isinstance(scope.parent, _AgentRun):
                scope.parent.recorded = error
            scope.end("reject", error)
        elif error:
            scope.crash(error)
        else:
            scope.end("pass")

    return end


def _reject(guard: str, error: object) -> None:
    """Record the request to try again that an error carries, also when no retries are left."""
    while isinstance(error, ToolRetryError | UnexpectedModelBehavior) and error.__cause__:
        error = error.__cause__
    is_retry = isinstance(error, ModelRetry | ValidationError | ToolRetryError)
    if is_retry and error is not getattr(scopes.current(), "recorded", None):
        record_guard(guard, "reject", str(error))
        if isinstance(run := scopes.current(), _AgentRun):
            run.guards.add(guard)


def _pass(guard: str) -> None:
    if isinstance(run := scopes.current(), _AgentRun) and guard in run.guards:
        record_guard(guard, "pass")
