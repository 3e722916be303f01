"""One module per page, each with a `PAGE`. The navigation finds them."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Page:
    title: str
    path: str
    icon: str  # a Material symbol's name
    position: int | None  # its place in the menu, where each ten is a group; None hides it
    show: Callable[[], None]
