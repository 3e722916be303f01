"""This process's outbox: opened at the first span, and emptied however the process ends."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from spinwatch._hooks.safety import contained
from spinwatch._hooks.unpatched import thread
from spinwatch.core.span import Span

if TYPE_CHECKING:
    from spinwatch._export.outbox import ExportOutbox

unfinished: set[Callable[[], None]] = set()  # each ends a span that is still open

_outbox: "ExportOutbox | None" = None
_opened = False
_closing = _gave_up = _terminated = False
_opening = thread.RLock()


def prepare() -> None:
    """Load the exporter, on the agent's thread: importing from another thread could race the agent's own imports."""
    global _outbox, _opened
    if _opened:
        return
    with _opening:
        if _opened:
            return
        with contained("starting the exporter"):
            try:
                from spinwatch._export.destinations import from_environment
                from spinwatch._export.outbox import ExportOutbox

                if (destination := from_environment()) and not _outbox:  # another greenlet may have got in
                    _outbox = ExportOutbox(destination)
                    _flush_at_exit()
            finally:
                _opened = True


def submit(span: Span) -> None:
    prepare()
    if _outbox:
        _outbox.put(span)


def is_sending() -> bool:
    return _outbox is not None


def losses() -> int:
    """The count grows whenever spans are dropped."""
    return _outbox.losses_to_repair() if _outbox else 0


def flush() -> bool:
    """Send what has been recorded, and say whether it arrived. It gives up on a silent collector after 1.5 s.

    This happens every second and at exit. Call it where a process is frozen or killed instead, as on AWS Lambda.
    """
    return _outbox.flush() if _outbox else True


def _close() -> None:
    global _closing, _gave_up
    _closing = True
    for finish in list(unfinished):
        finish()
    if _outbox and not _gave_up:
        with contained("sending the last spans"):
            _gave_up = not _outbox.close()
    _closing = False
    if _terminated:
        signal.raise_signal(signal.SIGTERM)


def _flush_at_exit() -> None:
    atexit.register(_close)
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        # A forked worker skips atexit, and leaving `with Pool()` ends the workers by SIGTERM.
        Finalize(None, _close, exitpriority=0)
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _close_and_die)


def _close_and_die(number: int, _frame: object) -> None:
    global _terminated
    signal.signal(number, signal.SIG_DFL)
    _terminated = True
    if not _closing:  # or else the close that this interrupted goes on
        _close()


def _forget_parent() -> None:
    global _outbox, _opened, _opening
    _outbox, _opened, _opening = None, False, thread.RLock()
    unfinished.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
