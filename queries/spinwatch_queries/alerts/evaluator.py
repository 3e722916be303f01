from collections.abc import Sequence
from typing import Self

from spinwatch_queries.alerts.rules import Rule
from spinwatch_queries.store import Store


class Evaluator:
    def __init__(self, store: Store, file_rules: Sequence[Rule], dashboard_url: str) -> None:
        self._store = store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass
