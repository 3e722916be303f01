from functools import cache
from importlib.resources import files


@cache
def load(package: str | None, name: str) -> str:
    """The text of `sql/NAME.sql` in a package: `load(__package__, "touched_runs")`."""
    return (files(package or __name__) / "sql" / f"{name}.sql").read_text(encoding="utf-8")
