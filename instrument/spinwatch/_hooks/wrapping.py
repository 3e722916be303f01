"""Wraps a function of any kind in a watcher, keeping its kind, signature, result and exceptions."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, aclosing, closing, nullcontext
from functools import WRAPPER_ASSIGNMENTS, partial, wraps
from typing import Any, Self, TypeVar

from spinwatch._hooks.safety import contained

UNKNOWN: Any = object()  # a result that was not seen

F = TypeVar("F", bound=Callable[..., Any])
End = Callable[[Any, BaseException | None], None]  # It takes the result and the error.
Begin = Callable[["Invocation"], End | None]


class Invocation:
    """`begin` is given each invocation of a watched function, and may return what is to be called at its end."""

    def __init__(self, begin: Begin, args: tuple[Any, ...], kwargs: dict[str, Any], *, yields: bool = False) -> None:
        self.args, self.kwargs, self.yields, self.result = args, kwargs, yields, UNKNOWN
        # The function's own code runs inside this. A generator leaves it at each item, since its reader may walk away.
        self.inside: Callable[[], AbstractContextManager[None]] = nullcontext
        self._end = None
        with contained("starting a span"):
            self._end = begin(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._end:
            with contained("ending a span"):
                self._end(self.result, error)


def name_of(function: Callable[..., Any]) -> str:
    inner = getattr(function, "func", function)  # of a partial
    return getattr(inner, "__name__", type(inner).__name__)


def watched(function: Any, begin: Begin, *, unwrap: bool = False) -> Any:
    """Give a real function, which unlike a proxy can be pickled and copied.

    `unwrap` is for a function whose kind a decorator may hide.
    """
    if isinstance(function, str):
        raise TypeError(f"Give the name as a keyword: name={function!r}")
    if isinstance(function, staticmethod | classmethod):
        return type(function)(watched(function.__func__, begin))
    forms = [function, inspect.unwrap(function)] if unwrap else [function]
    forms += filter(inspect.iscoroutinefunction, [type(function).__call__])  # Its span must last until it is awaited.
    wrap = next((wrap for is_kind, wrap in _KINDS.items() if any(map(is_kind, forms))), _plain)
    return wraps(function, (*WRAPPER_ASSIGNMENTS, "cache_info", "cache_clear"))(wrap(function, begin))


def _plain(function: Any, begin: Begin) -> Any:
    def plain(*args: Any, **kwargs: Any) -> Any:
        with Invocation(begin, args, kwargs) as call, call.inside():
            call.result = function(*args, **kwargs)
        return call.result

    return plain


def _coroutine(function: Any, begin: Begin) -> Any:
    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with Invocation(begin, args, kwargs) as call, call.inside():
            call.result = await function(*args, **kwargs)
        return call.result

    return coroutine


def _generator(function: Any, begin: Begin) -> Any:
    def generator(*args: Any, **kwargs: Any) -> Any:
        with Invocation(begin, args, kwargs, yields=True) as call, closing(function(*args, **kwargs)) as items:
            step = items.__next__
            while True:  # what `yield from` would do
                try:
                    with call.inside():
                        item = step()
                except StopIteration as stop:
                    return stop.value
                try:
                    sent = yield item
                    step = items.__next__ if sent is None else partial(items.send, sent)
                except GeneratorExit:
                    raise
                except BaseException as thrown:
                    step = partial(items.throw, thrown)

    return generator


def _async_generator(function: Any, begin: Begin) -> Any:
    async def async_generator(*args: Any, **kwargs: Any) -> Any:
        with Invocation(begin, args, kwargs, yields=True) as call:
            async with aclosing(function(*args, **kwargs)) as items:
                step = anext(items)
                while True:
                    try:
                        with call.inside():
                            item = await step
                    except StopAsyncIteration:
                        return
                    try:
                        sent = yield item
                        step = anext(items) if sent is None else items.asend(sent)
                    except GeneratorExit:
                        raise
                    except BaseException as thrown:
                        step = items.athrow(thrown)

    return async_generator


_KINDS = {
    inspect.isasyncgenfunction: _async_generator,
    inspect.iscoroutinefunction: _coroutine,
    inspect.isgeneratorfunction: _generator,
}
