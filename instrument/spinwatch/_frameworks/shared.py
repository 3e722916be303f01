"""What the adapters have in common."""

from collections.abc import Callable
from typing import Any

from spinwatch._guards import Firing, Verdict
from spinwatch._safety import contained
from spinwatch._scope import Scope, current
from spinwatch._wrapping import End, watched


def replace(owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    """Wrap a framework's function. If this release lacks it, the adapter's other hooks still work."""
    with contained(f"instrumenting {owner.__name__}.{name}"):
        setattr(owner, name, wrap(getattr(owner, name)))


def watch(owner: Any, name: str, begin: Callable[..., End | None]) -> None:
    """Call `begin` with the arguments of each call, and what it returns with the call's result and error."""

    def on_call(args: tuple[Any, ...], kwargs: dict[str, Any], unbroken: bool) -> End:
        return begin(*args, **kwargs) or (lambda result, error: None)

    replace(owner, name, lambda original: watched(original, on_call))


class GuardScope(Scope):
    """A guard at work. A model that it consults is recorded below it, and so is not taken for the agent's attempt."""

    def __init__(self, name: str, parent: Scope | None = None) -> None:
        parent = parent or current()
        self._firing = Firing(name, parent=parent)
        super().__init__(parent)
        self.span_id = self._firing.span.span_id

    def end(self, verdict: Verdict, reason: object = None) -> None:
        self.close()
        self._firing.end(verdict, reason)

    def crash(self, error: BaseException) -> None:
        """A guard that was cancelled, as when another trips first, has given no verdict and has not crashed."""
        self.close()
        if isinstance(error, Exception):
            self._firing.end("error", f"{type(error).__name__}: {error}", error)
