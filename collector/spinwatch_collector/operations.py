"""Work on the store that a command can do in its own process, or ask of the running collector.

An operation is a function of a `Services` and keyword arguments, all annotated with types that msgspec can carry.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from spinwatch_collector.analyser import Analyser
from spinwatch_collector.config import Config
from spinwatch_queries.store import Store

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Services:
    store: Store
    config: Config
    analyser: Analyser


class Call(Protocol):
    def __call__(
        self,
        function: Callable[Concatenate[Services, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result: ...


OPERATIONS: dict[str, Callable[..., Any]] = {}


def operation(function: Function) -> Function:
    OPERATIONS[function.__name__] = function
    return function
