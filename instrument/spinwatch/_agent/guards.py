"""Guard firings and their verdicts."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, cast, get_args, overload

import msgspec

from spinwatch._agent import calls, scopes
from spinwatch._agent.scopes import Scope
from spinwatch._agent.values import digest_of
from spinwatch._export import backlog
from spinwatch._hooks.safety import contained, warn_once
from spinwatch._hooks.wrapping import UNKNOWN, End, F, Invocation, name_of, watched
from spinwatch.core import attributes as attr
from spinwatch.core.brakes import SECURITY, Stopped
from spinwatch.core.conversations import text_mark
from spinwatch.core.privacy import NOTE_LIMIT

Decision = Literal["pass", "reject", "modify", "released", "error"]
ShadowDecision = Literal["shadow_pass", "shadow_reject"]  # what a check would have done


class Verdict(msgspec.Struct, frozen=True):
    """A ready-made check returns a verdict, which is true if the answer may go on."""

    passed: bool
    reason: str = ""  # names the offending text, also in shadow mode and when the answer is released
    warning: str = ""  # to append to the conversation; only of a rejection
    unverified: bool = False  # let through although it failed, or could not be checked
    value: Any = None  # of `schema`: the parsed output, if it fits

    def __bool__(self) -> bool:
        return self.passed


class GuardScope(Scope):
    """A model that a guard consults is recorded below it, and so is not taken for the agent's attempt.

    `judged` are the texts that the guard was given, which may tell whose answer it checks.
    """

    def __init__(
        self, name: str, parent: Scope | None = None, judged: tuple[str, ...] = (), security: bool = False
    ) -> None:
        marks = {text_mark(text) for text in judged}
        parent, self._turn = calls.locate(parent, (lambda turn: turn.answer_text in marks) if marks else None)
        super().__init__(parent)
        self.name, self.security = name, security
        self.span = self.start(f"guard {name}{SECURITY * security}", {attr.GUARD_NAME: name})
        self.span_id = self.span.span_id
        self.judging = len(self.brakes)
        self.in_guard, self.released = True, False

    def end(self, verdict: Decision | ShadowDecision, reason: object = None) -> None:
        self.close()
        self.span.attributes[attr.GUARD_VERDICT] = "released" if verdict == "pass" and self.released else verdict
        if reason:
            self.span.attributes[attr.GUARD_REASON] = self.trace.privacy.content(str(reason), NOTE_LIMIT)
        if verdict == "reject":
            if self._turn:
                self._turn.rejected = True
            for brakes in self.brakes:
                brakes.note_rejection(self.security)
        self.finish(self.span)

    def crash(self, error: BaseException) -> None:
        """A guard that was cancelled, as when another trips first, or braked, has no verdict and has not crashed."""
        self.close()
        if isinstance(error, Exception) and not isinstance(error, Stopped):
            self.span.fail_with(error)
            self.end("error", f"{type(error).__name__}: {error}")


def record_guard(
    name: str, verdict: Decision, reason: str | None = None, *, before: object = UNKNOWN, after: object = UNKNOWN
) -> None:
    """Record a guard's verdict on the latest model call. For `modify`, `before` and `after` are sent as hashes."""
    if verdict not in get_args(Decision):
        known = ", ".join(get_args(Decision))
        warn_once("verdict", f"guard {name!r} was not recorded: {verdict!r} is not one of {known}")
        return
    with contained("recording a guard"):
        firing = GuardScope(str(name))
        for key, value in ((attr.GUARD_BEFORE, before), (attr.GUARD_AFTER, after)):
            firing.span.attributes[key] = None if value is UNKNOWN else digest_of(value)
        firing.end(verdict, reason)


@overload
def guard(function: F, /) -> F: ...
@overload
def guard(*, name: str) -> Callable[[F], F]: ...
def guard(function: F | None = None, /, *, name: str | None = None) -> Any:
    """Declare a check and record each firing: returning False rejects, raising is an error, all else passes."""
    if function is None:
        return partial(guard, name=name)
    guard_name = name or name_of(function)
    scopes.declared_guards[guard_name] = None

    def begin(call: Invocation) -> End | None:
        enclosing = scopes.current()
        if isinstance(enclosing, GuardScope) and enclosing.name == guard_name and not enclosing.has_function:
            return None  # a framework is recording this very firing
        texts = tuple(value for value in (*call.args, *call.kwargs.values()) if type(value) is str)
        firing = GuardScope(guard_name, judged=texts)
        firing.has_function = True
        if not call.yields:
            firing.activate()

        def end(result: object, error: BaseException | None) -> None:
            if error is not None and not isinstance(error, GeneratorExit):
                firing.crash(error)
            else:
                # By name, so that NumPy's False rejects too.
                decides = type(result).__name__ in ("bool", "bool_") or isinstance(result, Verdict)
                firing.end("reject" if decides and not result else "pass")

        return end

    return cast(F, watched(function, begin))


def may_reject() -> bool:
    """Ask before rejecting. False means that `max_rejections` is spent, and records the answer as unverified."""
    backlog.settle()
    scope = scopes.current()
    if not scope or any(brakes.holds_answer for brakes in scope.brakes):
        return True
    for brakes in scope.brakes:
        if reason := brakes.release_reason():
            for outer in scope.outwards():
                if isinstance(outer, GuardScope):
                    outer.released = True
            if not brakes.released:
                brakes.released = True
                scope.note_brake("max_rejections", reason)
            return False
    return True
