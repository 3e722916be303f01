"""The ways in which an adapter hooks a framework's functions."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from spinwatch._agent.guards import GuardScope
from spinwatch._agent.runs import AgentScope
from spinwatch._hooks.imports import when_imported
from spinwatch._hooks.safety import fitting
from spinwatch._hooks.wrapping import End, Invocation, watched

_LOST = "its runs, tools or guards may be missing, though its model calls are still recorded"


def when_adapted(name: str, adapt: Callable[[ModuleType], object]) -> None:
    when_imported(name, fitting(name, _LOST)(adapt))


def fitting_call(owner: Any, name: str) -> fitting:
    module = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
    return fitting(module, f"{owner.__name__}.{name} has changed, so {_LOST}")


def replace(owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    """Wrap a framework's function. If this release lacks it, the adapter's other hooks still work."""
    with fitting_call(owner, name):
        setattr(owner, name, wrap(getattr(owner, name)))


def watch(owner: Any, name: str, begin: Callable[..., End | None]) -> None:
    """Call `begin` with the arguments of each call, and what it returns with the call's result and error."""

    def on_call(call: Invocation) -> End | None:
        with fitting_call(owner, name):
            if end := begin(*call.args, **call.kwargs):
                return fitting_call(owner, name)(end)
        return None

    replace(owner, name, lambda original: watched(original, on_call))


def begin_guard(name: str, objection_in: Callable[[Any], object]) -> End:
    """Start a guardrail's span. `objection_in` reads its result, and gives None for a pass."""
    scope = GuardScope(name).activate()

    def end(result: object, error: BaseException | None) -> None:
        if error:
            scope.crash(error)
        else:
            objection = objection_in(result)
            scope.end("pass" if objection is None else "reject", objection)

    return end


def bound(owner: Any, name: str, begin: Callable[..., AgentScope | None]) -> None:
    """Make each call of the function a run, or a subagent of the run around it. `begin` takes the call's arguments."""

    def on_call(call: Invocation) -> End | None:
        with fitting_call(owner, name):
            if scope := begin(*call.args, **call.kwargs):
                call.inside = scope.resumed
                return lambda result, error: scope.end(error)
        return None

    replace(owner, name, lambda original: watched(original, on_call, unwrap=True))
