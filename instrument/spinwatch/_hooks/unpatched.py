"""Parts of the standard library that the host's patches cannot reach, whether they came before our import or after.

gevent and eventlet turn threads into greenlets, which one blocking call stalls and a fork duplicates. Test tools
replace clocks and HTTP clients.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING, Any


def private_copy(name: str) -> Any:
    """Load the module again, and keep it out of `sys.modules`."""
    spec: Any = find_spec(name)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def untraced() -> Iterator[None]:
    """Ask OpenTelemetry's instrumentors to pass over a client that we share with the host."""
    from opentelemetry import context

    token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
    try:
        yield
    finally:
        context.detach(token)


if TYPE_CHECKING:
    import _thread as thread
    import time
else:
    thread, time = private_copy("_thread"), private_copy("time")

__all__ = ["private_copy", "thread", "time", "untraced"]
