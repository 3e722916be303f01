"""Carries the current run into threads, which unlike tasks start with no context. Only our own variables travel."""

import threading
from collections.abc import Callable
from functools import cache, wraps
from types import ModuleType
from typing import Any

from spinwatch import _callers, _scope
from spinwatch._imports import when_imported


def _carrying(function: Callable[..., Any], errand: _callers.Errand | None = None) -> Callable[..., Any]:
    scope, turn = _scope.current(), _callers.own_latest()

    def carried(*args: Any, **kwargs: Any) -> Any:
        scope_token, turn_token = _scope.active.set(scope), _callers.latest.set(turn)
        _callers.worker.errand = errand
        try:
            return function(*args, **kwargs)
        finally:
            if errand:
                errand.ended = True
            _callers.worker.errand = None
            _scope.active.reset(scope_token)
            _callers.latest.reset(turn_token)

    return carried


def _patch_pools(module: ModuleType) -> None:
    original = module.ThreadPoolExecutor.submit

    @wraps(original)
    def submit(self: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if type(self).__name__ != "InterpreterPoolExecutor":  # which pickles its work
            errand = _callers.Errand(_scope.current())
            function = _carrying(function, errand)
            _callers.latest.set(errand)
        return original(self, function, *args, **kwargs)

    module.ThreadPoolExecutor.submit = submit


@cache
def install() -> None:
    original = threading.Thread.start

    @wraps(original)
    def start(self: threading.Thread) -> None:
        if (_scope.current() or _callers.own_latest()) and self.ident is None and "run" not in vars(self):
            carried = _carrying(self.run)

            def run() -> None:
                del self.run  # or the thread would hold itself in a cycle
                carried()

            self.run = run  # type: ignore[method-assign]
        original(self)

    threading.Thread.start = start  # type: ignore[method-assign]
    when_imported("concurrent.futures.thread", _patch_pools)
