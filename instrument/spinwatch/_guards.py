"""Guard firings."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar, cast, get_args, overload

from spinwatch import _attributes as attr
from spinwatch import _backlog, _loops, _scope
from spinwatch._privacy import NOTE_LIMIT, scrub, sends_content
from spinwatch._safety import contained, warn_once
from spinwatch._scope import Scope
from spinwatch._turns import text_mark
from spinwatch._values import digest_of
from spinwatch._wrapping import UNKNOWN, End, name_of, watched

F = TypeVar("F", bound=Callable[..., Any])
Verdict = Literal["pass", "reject", "modify", "error"]


class Firing:
    """Starts a guard's span. `judged` are the texts that it was given, which may tell whose answer it checks."""

    def __init__(self, name: str, *, parent: Scope | None = None, judged: tuple[str, ...] = ()) -> None:
        marks = {text_mark(text) for text in judged}
        self._name = name
        self._scope, self._turn = _loops.locate(parent, (lambda turn: turn.answer_text in marks) if marks else None)
        self.span = self._scope.start(f"guard {name}", {attr.GUARD_NAME: name})

    def end(self, verdict: Verdict, reason: object = None, error: BaseException | None = None) -> None:
        self.span.fail_with(error)
        self.span.attributes[attr.GUARD_VERDICT] = verdict
        if reason and sends_content():
            self.span.attributes[attr.GUARD_REASON] = scrub(str(reason), NOTE_LIMIT)
        if verdict == "reject":
            if self._turn:
                self._turn.rejected = True
            for brakes in self._scope.brakes:
                brakes.note_rejection(self._name)
        self._scope.finish(self.span)


def record_guard(
    name: str, verdict: Verdict, reason: str | None = None, *, before: object = UNKNOWN, after: object = UNKNOWN
) -> None:
    """Record a guard's verdict on the latest model call. For `modify`, `before` and `after` are sent as hashes."""
    if verdict not in get_args(Verdict):
        warn_once("verdict", f"guard {name!r} was not recorded: {verdict!r} is not pass, reject, modify or error")
        return
    with contained("recording a guard"):
        firing = Firing(str(name))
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
    _scope.declared_guards[guard_name] = None

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any], unbroken: bool) -> End:
        firing = Firing(guard_name, judged=tuple(value for value in (*args, *kwargs.values()) if type(value) is str))

        def end(result: object, error: BaseException | None) -> None:
            if error is not None and not isinstance(error, GeneratorExit):
                firing.end("error", f"{type(error).__name__}: {error}", error)
            else:
                # By name, so that NumPy's False rejects too.
                firing.end("reject" if type(result).__name__ in ("bool", "bool_") and not result else "pass")

        return end

    return cast(F, watched(function, begin))


def may_reject() -> bool:
    """Ask before rejecting. False means that `max_rejections` is spent, and records the answer as unverified."""
    _backlog.settle()
    scope = _scope.current()
    for brakes in scope.brakes if scope else ():
        if scope and (reason := brakes.release_reason()):
            if not brakes.released:
                brakes.released = True
                scope.note_brake("max_rejections", reason)
            return False
    return True
