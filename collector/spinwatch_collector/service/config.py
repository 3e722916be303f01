"""Settings: `spinwatch.toml`, overridden by `SPINWATCH_*` variables."""

import re
import tomllib
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PositiveFloat, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from spinwatch.core.prices import updates
from spinwatch.core.prices.custom import CustomPrice, Updates
from spinwatch_collector.gateway.settings import GatewaySettings
from spinwatch_collector.inputs.pricing import Prices
from spinwatch_queries.alerts.rules import RuleList
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.errors import UserError

DEFAULT_FILE = Path("spinwatch.toml")


def _fits_a_header(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]*", token.get_secret_value()):
        raise ValueError("use ASCII letters, digits and punctuation, with no space or line break")
    return token


Token = Annotated[SecretStr, AfterValidator(_fits_a_header)]


class Config(BaseSettings):
    # A validation error must not echo its input, which can be a secret.
    model_config = SettingsConfigDict(env_prefix="SPINWATCH_", env_ignore_empty=True, hide_input_in_errors=True)

    alerts: RuleList = []
    prices: list[CustomPrice] = []
    update_prices: Updates = False
    analysis: AnalysisSettings = Field(default_factory=AnalysisSettings)
    gateway: GatewaySettings = Field(default_factory=GatewaySettings)

    clickhouse: SecretStr | None = None
    cluster: str = Field(default="", pattern=r"^[\w-]*$")
    retention_days: PositiveFloat | None = None
    evaluate_alerts: bool = True
    dashboard_url: str = ""

    sender_token: Token | None = None
    token: Token | None = None
    password: SecretStr | None = None
    allowed_hosts: list[str] = []

    _read_again: Callable[[], "Config"] | None = None
    _file: Path = DEFAULT_FILE

    @property
    def file(self) -> Path:
        """The file that the settings were read from, or would have been."""
        return self._file

    @cached_property
    def price_list(self) -> Prices:
        """All the parts of a process share one list, so that `renew_prices` reaches them all."""
        if self.update_prices:
            updates.follow(self.update_prices)
        return Prices(self.prices)

    def renew_prices(self) -> None:
        """Take up the prices that the file holds now. On any failure, those in use stay."""
        current = self._read_again() if self._read_again else self
        if current.update_prices:
            try:
                updates.fetch(current.update_prices)
            except Exception as error:  # its message may hold a mirror's password
                raise UserError(
                    f"The list prices could not be updated ({type(error).__name__}), so nothing was changed. "
                    "Try again, or turn off update_prices."
                ) from None
            updates.follow(current.update_prices)
        self.price_list.replace(current.prices)

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        return sources["env_settings"], sources["init_settings"]  # A variable wins over the file.


def load_config(file: Path | None) -> Config:
    path = file or DEFAULT_FILE
    config = _read(path, must_exist=bool(file))
    config._file = path.absolute()
    config._read_again = partial(_read, config.file, must_exist=bool(file))
    return config


def _read(path: Path, *, must_exist: bool) -> Config:
    try:
        return Config(**(tomllib.loads(path.read_text("utf-8-sig")) if must_exist or path.exists() else {}))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    except SettingsError as error:
        raise UserError(f"Bad SPINWATCH_* variable (lists and tables are written as JSON): {error}.") from None
    except ValidationError as error:
        raise UserError(f"Bad setting in {path} or SPINWATCH_* variables: {_mistakes(error)}.") from None


def _mistakes(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, mistake['loc']))}: "
        + ("unknown setting" if mistake["type"] == "extra_forbidden" else mistake["msg"].removeprefix("Value error, "))
        for mistake in error.errors()
    )
