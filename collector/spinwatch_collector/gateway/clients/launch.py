"""A command that is about to be started."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from spinwatch_collector.gateway.upstreams import Divert


@dataclass
class Launch:
    command: list[str]
    given: dict[str, str]  # the user's environment
    new_address: Callable[[str, str, Divert | None, Mapping[str, str]], str]
    scratch: Path  # a private folder that lasts as long as the command
    is_limited: bool = False
    start: int = 0  # where a known program's own arguments begin
    env: dict[str, str] = field(default_factory=dict)  # It is set on top of `given`, and an empty value unsets.
    gaps: list[str] = field(default_factory=list)  # Each says why calls may go round the gateway, and what to do.

    @property
    def environment(self) -> dict[str, str]:
        return {name: value for name, value in (self.given | self.env).items() if value or name not in self.env}

    def folder(self, variable: str = "HOME", in_home: str = "") -> Path:
        """Return the folder that a variable names, or else that path in the user's home."""
        return Path(self.given.get(variable) or Path(self.given.get("HOME") or Path.home(), in_home))

    def address_for(self, url: str, source: str, divert: Divert | None = None, env: Mapping[str, str] = {}) -> str:
        """Return a base URL that leads through the gateway to `url`. `env` names its proxy and its authorities."""
        return self.new_address(url, source, divert, env or self.given)

    def option(self, *names: str) -> list[str]:
        return [value for _, value in self.find(*names)]

    def find(self, *names: str) -> list[tuple[slice, str]]:
        """Return the place and the value of each use of an option."""
        found = []
        for index, word in enumerate(self.command[self.start :], self.start):
            name, equals, value = word.partition("=")
            if word == "--":
                break
            if name in names and equals:
                found.append((slice(index, index + 1), value))
            elif name in names and index + 1 < len(self.command):
                found.append((slice(index, index + 2), self.command[index + 1]))
        return found
