"""An alert rule, as written in `[[alerts]]` or saved from the dashboard."""

from pydantic import BaseModel


class Rule(BaseModel):
    name: str
    query: str = ""
    every: str = "30s"
    notify: tuple[str, ...] = ()
