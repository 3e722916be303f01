"""The `[gateway]` table of spinwatch.toml."""

from typing import Annotated

from pydantic import BaseModel, Field


class UpstreamSettings(BaseModel, extra="forbid", frozen=True):
    url: str
    key_env: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")  # None for a server with no key


class GatewaySettings(BaseModel, extra="forbid", frozen=True):
    upstreams: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], UpstreamSettings] = {}
