"""Carries the current run into threads and greenlets, which unlike tasks start with no context.

Only our own variables travel.
"""

import threading
from collections.abc import Callable
from contextvars import Context
from functools import cache, wraps
from types import ModuleType
from typing import Any

from spinwatch._agent import scopes
from spinwatch._hooks.imports import when_imported


def _carrying(function: Callable[..., Any], job: scopes.PoolJob | None = None) -> Callable[..., Any]:
    scope, turn = scopes.current(), scopes.own_latest()

    def carried(*args: Any, **kwargs: Any) -> Any:
        scope_token, turn_token = scopes.active.set(scope), scopes.latest.set(turn)
        scopes.worker.job = job
        try:
            return function(*args, **kwargs)
        finally:
            if job:
                job.ended = True
            scopes.worker.job = None
            scopes.active.reset(scope_token)
            scopes.latest.reset(turn_token)

    return carried


def _patch_pools(module: ModuleType) -> None:
    original = module.ThreadPoolExecutor.submit

    @wraps(original)
    def submit(self: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if type(self).__name__ != "InterpreterPoolExecutor":  # which pickles its work
            job = scopes.PoolJob()
            function = _carrying(function, job)
            scopes.latest.set(job)
        return original(self, function, *args, **kwargs)

    module.ThreadPoolExecutor.submit = submit


def _carry_into(greenlet: Any) -> None:
    scope, turn = scopes.current(), scopes.own_latest()
    if (scope or turn) and greenlet.gr_context is None:
        greenlet.gr_context = Context()
        greenlet.gr_context.run(scopes.active.set, scope)
        greenlet.gr_context.run(scopes.latest.set, turn)


def _patch_green_threads(module: ModuleType) -> None:
    original = module.GreenThread.__init__

    @wraps(original)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        _carry_into(self)

    module.GreenThread.__init__ = init


@cache
def install() -> None:
    original = threading.Thread.start

    @wraps(original)
    def start(self: threading.Thread) -> None:
        if (scopes.current() or scopes.own_latest()) and self.ident is None and "run" not in vars(self):
            carried = _carrying(self.run)

            def run() -> None:
                del self.run  # or the thread would hold itself in a cycle
                carried()

            self.run = run  # type: ignore[method-assign]
        original(self)

    threading.Thread.start = start  # type: ignore[method-assign]
    when_imported("concurrent.futures.thread", _patch_pools)
    when_imported("gevent", lambda gevent: gevent.Greenlet.add_spawn_callback(_carry_into))
    when_imported("eventlet.greenthread", _patch_green_threads)
