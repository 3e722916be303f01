"""Run a command as if the shell had: with this terminal, these open files, and the signals that we are sent."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

_FROM_THE_KEYBOARD = signal.SIGINT, signal.SIGQUIT
_PASSED_ON = *_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2
# Only Linux names a signal's sender, and only to a thread that waits for it.
_AWAITED = {*_PASSED_ON, signal.SIGCHLD} if sys.platform == "linux" else set()
_SI_USER = 0  # codes above it are the kernel's


@contextmanager
def holding_signals() -> Iterator[None]:
    """Start threads inside this block. They keep its mask, so cannot take a signal that `run_child` must pass on."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def run_child(command: Sequence[str], env: Mapping[str, str], started: Callable[[], None]) -> int:
    """Return the exit status, or minus the fatal signal. The command does not inherit what `started` changes."""
    pid, early = 0, []

    def pass_on(number: int, _frame: object) -> None:
        if not pid:
            early.append(number)
        elif number not in _FROM_THE_KEYBOARD or not _has_the_terminal():  # which signals the command itself
            _send(pid, number)

    # What `nohup` made us ignore, the command must ignore too.
    heeded = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in heeded}
    before[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignoring it would discard the status
    try:
        child = subprocess.Popen(command, env=env, close_fds=False)
    except OSError as error:
        print(f"spinwatch: Cannot run {command[0]}: {error.strerror}.", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    else:
        with holding_signals():  # before `pid` is set, so that each signal is either early or awaited
            pid = child.pid
            for number in early:
                _send(pid, number)
            started()
            child.returncode = _wait(pid, {*heeded})
        return child.returncode
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def as_in_a_shell(status: int) -> int:
    return 128 - status if status < 0 else status


def end_if_interrupted(status: int) -> None:
    """After Ctrl-C, a shell leaves its loop or script only if its command died of that signal."""
    if status == -signal.SIGINT and _has_the_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)


def _wait(pid: int, heeded: set[signal.Signals]) -> int:
    while os.WIFSTOPPED(status := _next_status(pid, heeded)):
        if _has_the_terminal():  # the command suspended itself, and the shell watches only us
            signal.raise_signal(signal.SIGTSTP)
    return os.waitstatus_to_exitcode(status)


def _next_status(pid: int, heeded: set[signal.Signals]) -> int:
    """Wait for the command to end or stop. Pass on signals, but not the keyboard's, which it gets itself."""
    if sys.platform != "linux":
        return os.waitpid(pid, os.WUNTRACED)[1]
    # No polling with `sigtimedwait`: stopped for longer than its timeout, CPython's returns a signal of random bytes.
    with ThreadPoolExecutor(1) as waiter:
        change, main = waiter.submit(os.waitpid, pid, os.WUNTRACED), threading.get_ident()
        change.add_done_callback(lambda _: signal.pthread_kill(main, signal.SIGCHLD))  # which no other thread can take
        while not change.done():
            sent = signal.sigwaitinfo(_AWAITED)
            if sent.si_signo in heeded and (sent.si_signo not in _FROM_THE_KEYBOARD or sent.si_code <= _SI_USER):
                _send(pid, sent.si_signo)
    return change.result()[1]


def _send(pid: int, number: int) -> None:
    """`send_signal` would take the status that `_wait` is waiting for."""
    with suppress(OSError):  # it has ended, or become another user's
        os.kill(pid, number)


def _has_the_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
