"""Keeps our own faults away from the agent."""

import logging
import os
import sys
from contextlib import ContextDecorator, suppress

_logger = logging.getLogger("spinwatch")
_said: set[str] = set()
misfits: dict[str, str] = {}  # by package: what went wrong first


def warn_once(topic: str, message: str, *, traceback: bool = False) -> None:
    if topic not in _said:
        _said.add(topic)
        _logger.warning("spinwatch: %s", message, exc_info=traceback)


class contained(ContextDecorator):
    """Swallow a fault and log it once. SPINWATCH_STRICT raises it instead, for spinwatch's own tests."""

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception) or os.environ.get("SPINWATCH_STRICT"):
            return False
        self._report(error)
        return True

    def _report(self, error: Exception) -> None:
        warn_once(self._doing, f"a fault while {self._doing} was ignored; the agent is not affected", traceback=True)


class fitting(contained):
    """Contain a fault in code that relies on the private parts of `module`, and name the library's release."""

    def __init__(self, module: str, lost: str) -> None:
        self._package, self._lost = package_of(module), lost

    def _report(self, error: Exception) -> None:
        if self._package not in misfits:
            misfits[self._package] = problem = f"{self._lost} ({type(error).__name__}: {error})"
            release = f"{self._package} {_version_of(self._package)}".strip()
            warn_once(self._package, f"this version of spinwatch does not fit {release}: {problem}")


def package_of(module: str) -> str:
    return ".".join(module.split(".")[: 2 if module.startswith(("google.", "llama_index.")) else 1])


def _version_of(package: str) -> str:
    if isinstance(stated := getattr(sys.modules.get(package), "__version__", None), str):
        return stated
    from importlib.metadata import PackageNotFoundError, version

    with suppress(PackageNotFoundError):
        return version(package)
    return ""
