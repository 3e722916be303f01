"""Where the calling code is: the run, tool or guard around it, and the model call that it made last."""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

from spinwatch._export import process
from spinwatch._hooks.safety import contained
from spinwatch.core.brakes import Stopped
from spinwatch.core.conversations import Turn
from spinwatch.core.privacy import Privacy
from spinwatch.core.recorder import trace as recorder

active: ContextVar[Scope | None] = ContextVar("spinwatch.scope", default=None)
latest: ContextVar[Latest | PoolJob | None] = ContextVar("spinwatch.turn", default=None)
# This is no context variable, because `asyncio.to_thread` runs in a context that was copied before its job began.
worker = threading.local()
# Some frameworks' callbacks cannot set a context variable. Each of these gives the scope of the calling code, if any.
resolvers: list[Callable[[], Scope | None]] = []
declared_guards: dict[str, None] = {}  # every @guard of the process, in order
privacy = Privacy(os.environ)


class Scope(recorder.Placement):
    """A plain scope is a bare loop's, and has no span. Runs, tools and guards extend it with theirs."""

    def __init__(self, parent: Scope | None = None) -> None:
        process.prepare()
        super().__init__(parent or recorder.Trace(process, privacy, guards=declared_guards))
        self.parent = parent
        self.opened_ns = time.time_ns()
        self.in_guard: bool = bool(parent and parent.in_guard)
        self.closed = self.has_called = False
        self.has_function = False  # a `@tool` or `@guard` function has taken this span as its own
        self.stopped: Stopped | None = None  # the latest refusal of a call within it, without its traceback
        self._displaced: Scope | None = None
        self._outer_call: Latest | None = None
        self._inner_call: Latest | PoolJob | None = None

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def activate(self) -> Self:
        """Make it current in this thread or task, and in those started from here, until it is closed."""
        self._displaced, self._outer_call = _open(active.get()), own_latest()
        active.set(self)
        return self

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """Make it current only for this block, and for the threads and tasks that the block starts."""
        self._displaced = self.parent
        scope_token, call_token = active.set(self), latest.set(self._inner_call)
        try:
            yield
        finally:
            self._inner_call = latest.get()
            with suppress(ValueError):  # an abandoned coroutine is closed in another context
                active.reset(scope_token)
                latest.reset(call_token)

    def close(self) -> None:
        """Nothing is reset by token, so any context may close it, as when another task closes a generator."""
        self.closed = True
        if active.get() is self:
            active.set(self._displaced)
            latest.set(self._outer_call)  # a model that a tool or guard consulted is not the loop's latest call


def _open(scope: Scope | None) -> Scope | None:
    while scope and scope.closed:
        scope = scope._displaced
    return scope


def current() -> Scope | None:
    """Give the innermost open run, tool or guard around the calling code."""
    scope = _open(active.get())
    for resolve in resolvers:
        with contained("asking a framework for the current run"):
            found = _open(resolve())
            if found and (scope is None or found.opened_ns > scope.opened_ns):
                scope = found
    return scope


@dataclass(slots=True)
class Latest:
    turn: Turn | None = None  # None until the call has been read
    borrowed: bool = False  # made by another thread or task, on this one's behalf as far as we can tell
    successor: Latest | None = None  # of a borrowed call: the next one made in a context copied from the borrower's


class PoolJob:
    """Once a job in a thread pool has ended, its latest call is its sender's too."""

    def __init__(self) -> None:
        self.scope, self.sender, self.latest = current(), Caller(), own_latest()
        self.sender.sender = None  # or jobs that send jobs would form an endless chain
        self.made: Latest | None = None
        self.ended = False


def own_latest() -> Latest | None:
    own = latest.get()
    return ((own.ended and own.made) or own.latest) if isinstance(own, PoolJob) else own


class Caller:
    """A caller is the running task, pool job or thread."""

    def __init__(self) -> None:
        asyncio: Any = sys.modules.get("asyncio")  # which another thread may be halfway through importing
        task = asyncio.current_task() if hasattr(asyncio, "current_task") and asyncio._get_running_loop() else None
        job: PoolJob | None = None if task else getattr(worker, "job", None)
        self._runner: weakref.ref[Any] = weakref.ref(task or job or threading.current_thread())
        self._is_task = task is not None
        self.sender: Caller | None = job.sender if job else None

    def may_work_for(self, other: Caller) -> bool:
        """Say whether it is the other, or has ended and left its result to whoever waited, who may be the other."""
        runner = self._runner()
        if runner is not None and runner is other._runner():
            return True
        if self.sender:
            return (runner is None or runner.ended) and self.sender.may_work_for(other)
        return self._is_task and (runner is None or runner.done())
