"""Model calls that were seen but not yet read.

The agent's thread only notes a call's bytes and times. They are read, in order, by the export thread, or earlier by
whoever needs to know the run so far: a tool, a guard or a brake.
"""

import os
from collections import deque
from collections.abc import Callable

from spinwatch._hooks.safety import contained
from spinwatch._hooks.unpatched import thread

_MAX_JOBS = 500
_MAX_BYTES = 32_000_000

_jobs: deque[Callable[[], None]] = deque()
_bytes = 0
_settling = thread.RLock()


def defer(job: Callable[[], None], size: int) -> None:
    """It takes no lock, because the garbage collector may call it at any point, for an abandoned stream."""
    global _bytes
    _bytes += size
    _jobs.append(job)


def settle_if_full() -> None:
    if len(_jobs) > _MAX_JOBS or _bytes > _MAX_BYTES:
        settle()


def settle() -> None:
    global _bytes
    with _settling:
        _bytes = 0
        for _ in range(len(_jobs)):
            with contained("reading a model call"):
                if _jobs:  # a signal handler may have settled in between
                    _jobs.popleft()()


def _forget_parent() -> None:
    global _settling
    _settling = thread.RLock()
    _jobs.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=settle, after_in_child=_forget_parent)
