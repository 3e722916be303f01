"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

from typer import Argument, Option

from spinwatch_collector.service.access import StoreOptions
from spinwatch_collector.service.remote import DEFAULT_URL
from spinwatch_queries.errors import UserError
from spinwatch_queries.keys.limits import Limits
from spinwatch_queries.what_if.changes import OPTIONS, Changes, flag


def spread(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn each parameter of the form `Annotated[Record, {field: annotation}]` into one for each of those fields."""
    own = sorted(inspect.signature(function).parameters.values(), key=lambda parameter: parameter.name == "store")
    parameters, records = [], {}
    for parameter in (one.replace(kind=one.KEYWORD_ONLY) for one in own):
        match get_args(parameter.annotation):
            case record, dict(fields):
                records[parameter.name] = record, fields
                for name, annotation in fields.items():
                    default = getattr(record(), name)
                    parameters.append(parameter.replace(name=name, default=default, annotation=annotation))
            case _:
                parameters.append(parameter)

    @functools.wraps(function)
    def gathered(**given: Any) -> Any:
        for name, (record, fields) in records.items():
            given[name] = record(**{field: given.pop(field) for field in fields})
        return function(**given)

    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return gathered


def change_fields(describe: Callable[[str, str, str], object]) -> dict[str, object]:
    """Annotate each change with what `describe` makes of its flag, its metavar and its label."""
    return {
        name: Annotated[hint, describe(flag(name), OPTIONS[name].metavar, OPTIONS[name].label)]
        for name, hint in get_type_hints(Changes).items()
    }


def only(name: str, metavar: str, which: str, callback: Callable[[Any], Any] | None = None) -> object:
    return Option(f"--{name}", metavar=metavar, help=f"Only {which}.", show_default=False, callback=callback)


def _above_zero(days: float | None) -> float | None:
    if days is not None and not days > 0:
        raise UserError("--days takes a number above zero.")
    return days


def _place(name: str, metavar: str, what: str, default: str) -> object:
    return Option(f"--{name}", metavar=metavar, envvar=f"SPINWATCH_{name.upper()}", help=what, show_default=default)


AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Paths = Annotated[list[Path], Argument(metavar="PATH", readable=False, help="Files or folders.")]

Days = Annotated[float | None, only("days", "N", "the runs of the last N days, such as 7 or 0.5", _above_zero)]
AgentName = Annotated[str, only("agent", "NAME", "this agent's runs")]
Tag = Annotated[str, only("tag", "TAG", "the runs with this tag")]
User = Annotated[str, only("user", "ID", "this user's runs")]

Url = Annotated[str | None, _place("url", "URL", "The running collector.", DEFAULT_URL)]
Data = Annotated[Path | None, _place("data", "DIR", "The embedded store's folder.", "~/.local/share/spinwatch")]
ConfigFile = Annotated[Path | None, _place("config", "FILE", "The settings file.", "spinwatch.toml")]
ClickHouse = Annotated[
    str | None,
    Option("--clickhouse", metavar="URL", help="A ClickHouse server, as http(s)://USER:PASSWORD@HOST:PORT/DB."),
]
_LIMITS = {
    "max_cost": Annotated[float | None, Option(metavar="USD", help="Refuse calls once this much is spent.")],
    "max_tokens": Annotated[int | None, Option(metavar="N", help="Or this many tokens, cached ones included.")],
    "max_calls": Annotated[int | None, Option(metavar="N", help="Or after this many model calls.")],
    "max_seconds": Annotated[float | None, Option(metavar="N", help="Or this many seconds from now.")],
    "patience": Annotated[int | None, Option(metavar="N", help="Or after this many repeats with nothing new.")],
}
_CHANGES = change_fields(lambda flag, metavar, label: Option(flag, metavar=metavar or None, help=label))

GivenStore = Annotated[StoreOptions, {"url": Url, "data": Data, "clickhouse": ClickHouse, "config_file": ConfigFile}]
GivenLimits = Annotated[Limits, _LIMITS]
GivenChanges = Annotated[Changes, _CHANGES]
