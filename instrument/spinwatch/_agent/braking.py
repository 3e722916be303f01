"""The settings that brakes need in the agent, and the way that a stop reaches the caller."""

import os
import sys
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec

from spinwatch._agent import scopes
from spinwatch._hooks.safety import contained
from spinwatch.core.brakes import Stopped
from spinwatch.core.prices import Prices
from spinwatch.core.recorder.call import Attempt

_SDK_ERRORS = {"openai": "OpenAIError", "anthropic": "AnthropicError"}


def _settings() -> dict[str, Any]:
    """Read the collector's own settings, where its file is in reach, so that both come to one result."""
    import tomllib

    file = Path(os.environ.get("SPINWATCH_CONFIG") or "spinwatch.toml")
    with contained(f"reading {file}"), suppress(FileNotFoundError):
        return tomllib.loads(file.read_text("utf-8-sig"))
    return {}


@lru_cache
def exempt_tools(agent: str) -> list[str]:
    with contained("reading exempt_tools in spinwatch.toml"):
        analysis = _settings().get("analysis", {})
        own = analysis | analysis.get("agents", {}).get(agent, {})
        return msgspec.convert(own.get("exempt_tools", []), list[str])
    return []


@cache
def prices() -> Prices:
    from pydantic import TypeAdapter

    from spinwatch.core.prices import updates
    from spinwatch.core.prices.custom import CustomPrice, Updates

    settings, custom = _settings(), []
    with contained("reading the prices in spinwatch.toml"):
        custom = [CustomPrice(**price) for price in settings.get("prices", ())]
        wanted = os.environ.get("SPINWATCH_UPDATE_PRICES") or settings.get("update_prices", False)
        if source := TypeAdapter[Updates](Updates).validate_python(wanted):
            updates.follow(source)
    return Prices(custom).loaded()


def apply(call: Attempt) -> None:
    """An SDK retries and wraps whatever its HTTP client raises, except its own errors."""
    try:
        call.apply_brakes()
    except Stopped as stopped:
        scope = scopes.current()
        for around in scope.outwards() if scope else ():
            around.stopped = Stopped(*stopped.args)
        bases = [getattr(sys.modules.get(module), name, None) for module, name in _SDK_ERRORS.items()]
        raise _stopped_class(*filter(None, bases))(*stopped.args) from None


@cache
def _stopped_class(*bases: type) -> type[Stopped]:
    return type("Stopped", (Stopped, *bases), {"__module__": "spinwatch"})


def stop_behind(error: BaseException | None, stopped: Stopped | None) -> Stopped | None:
    """Give the stop, if a library has wrapped it in an error of its own, or has only quoted it in one."""
    if stopped and isinstance(error, Exception) and not isinstance(error, Stopped):
        with contained("looking for the cause of an error"):
            return Stopped(*stopped.args) if _is_caused_by(stopped, error) else None
    return None


def _is_caused_by(stopped: Stopped, error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):  # any other failure in it must not be hidden
        return all(_is_caused_by(stopped, each) for each in error.exceptions)
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, Stopped) or stopped.reason in str(error):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False
