"""Work on the store that a command can do in its own process, or ask of the running collector.

Each public function in this package whose first parameter is `services` is an operation. Its other parameters and its
result are annotated with types that msgspec can carry.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from spinwatch_collector.service.services import Services

Given = ParamSpec("Given")
Result = TypeVar("Result")


class Caller(Protocol):
    """A caller does an operation, in this process or in the running collector."""

    def __call__(
        self, operation: Callable[Concatenate[Services, Given], Result], /, *args: Given.args, **kwargs: Given.kwargs
    ) -> Result: ...


def every_operation() -> dict[str, Callable[..., Any]]:
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {
        name: function
        for module in modules
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if not name.startswith("_") and list(inspect.signature(function).parameters)[:1] == ["services"]
    }
