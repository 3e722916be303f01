"""The `[analysis]` table of spinwatch.toml."""

import re
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator


class Thresholds(BaseModel):
    model_config = ConfigDict(extra="forbid")

    spiral_attempts: int = Field(default=3, ge=2)
    stall_steps: int = Field(default=3, ge=2)
    reread_tokens: int = Field(default=2000, ge=1)
    reread_share: float = Field(default=0.05, ge=0, lt=1)
    storm_failures: int = Field(default=3, ge=1)
    exempt_tools: list[str] = []  # glob patterns of tools that are never judged for progress
    claims: dict[str, list[str]] = {}  # a regular expression, and glob patterns of the tools that make it true
    disabled: list[str] = []  # finding kinds

    @field_validator("claims")
    @classmethod
    def _compile(cls, claims: dict[str, list[str]]) -> dict[str, list[str]]:
        for pattern in claims:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return claims

    @field_validator("disabled")
    @classmethod
    def _known(cls, kinds: list[str]) -> list[str]:
        from spinwatch_queries.analysis.detectors import KINDS  # the detectors import this module

        if unknown := set(kinds) - set(KINDS):
            raise ValueError(f"no finding is called {', '.join(sorted(unknown))}; the kinds are {', '.join(KINDS)}")
        return kinds


class AnalysisSettings(Thresholds):
    agents: dict[str, Thresholds] = {}

    @model_validator(mode="after")
    def _inherit(self) -> Self:
        general = self.model_dump(exclude={"agents"})
        self.agents = {
            name: Thresholds(**general | own.model_dump(exclude_unset=True)) for name, own in self.agents.items()
        }
        return self

    def for_agent(self, agent: str) -> Thresholds:
        return self.agents.get(agent, self)
