"""Carries the current run into threads, which unlike tasks start with no context. Only our own variables travel."""

import sys
import threading
import weakref
from collections.abc import Callable
from functools import cache, wraps
from types import ModuleType
from typing import Any

from spinwatch import _loops, _scope
from spinwatch._imports import when_imported

_work = threading.local()


def caller_left() -> Callable[[], bool]:
    """A test of whether the calling task, or piece of work in a thread, has ended."""
    asyncio = sys.modules.get("asyncio")
    if asyncio and asyncio._get_running_loop() and (task := asyncio.current_task()):
        reference = weakref.ref(task)
        return lambda: (alive := reference()) is None or alive.done()
    ended = getattr(_work, "ended", ())
    return lambda: bool(ended)


def _carrying(function: Callable[..., Any]) -> Callable[..., Any]:
    scope, turn = _scope.current(), _loops.latest.get()

    def carried(*args: Any, **kwargs: Any) -> Any:
        scope_token, turn_token = _scope.active.set(scope), _loops.latest.set(turn)
        ended: list[bool] = []
        _work.ended = ended
        try:
            return function(*args, **kwargs)
        finally:
            ended.append(True)
            _scope.active.reset(scope_token)
            _loops.latest.reset(turn_token)

    return carried


def _patch_pools(module: ModuleType) -> None:
    original = module.ThreadPoolExecutor.submit

    @wraps(original)
    def submit(self: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        pickles = type(self).__name__ == "InterpreterPoolExecutor"
        return original(self, function if pickles else _carrying(function), *args, **kwargs)

    module.ThreadPoolExecutor.submit = submit


@cache
def install() -> None:
    original = threading.Thread.start

    @wraps(original)
    def start(self: threading.Thread) -> None:
        if (_scope.current() or _loops.latest.get()) and self.ident is None and "run" not in vars(self):
            carried = _carrying(self.run)

            def run() -> None:
                del self.run  # or the thread would hold itself in a cycle
                carried()

            self.run = run  # type: ignore[method-assign]
        original(self)

    threading.Thread.start = start  # type: ignore[method-assign]
    when_imported("concurrent.futures.thread", _patch_pools)
