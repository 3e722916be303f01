"""The views that user SQL may read: the public interface of the store."""

import re

import msgspec

from spinwatch_queries import sql_files
from spinwatch_queries.store import Store

VIEWS = {
    "runs": "One row per run, with its totals and its verdict.",
    "findings": "One row per finding, with its cause, fix and waste.",
    "spans": "One row per span: model calls, tool calls, guard firings and the rest.",
    "spend": "One row per run, model and quarter of an hour, with each model call counted once.",
    "bill": "One row per run and part of its bill, such as the system prompt or the results of one tool.",
    "bill_items": "The five messages or results of each run that cost most to carry.",
    "context": "One row per run and turn, with the prompt's tokens by part.",
    "guards": "One row per run and guard, also when the guard was declared and never ran.",
}


class Column(msgspec.Struct):
    name: str
    type: str

    @property
    def base_type(self) -> str:
        """This is the type without Nullable, LowCardinality or parameters: `DateTime64`, `Array`, `String`."""
        return re.sub(r"^(Nullable\(|LowCardinality\()*|\W.*", "", self.type)

    @property
    def is_number(self) -> bool:
        return re.match(r"U?Int\d|Float|Decimal", self.base_type) is not None

    @property
    def is_time(self) -> bool:
        return self.base_type.startswith("Date")


def schema(store: Store) -> dict[str, list[Column]]:
    query = "SELECT table, name, type FROM system.columns WHERE database = currentDatabase() ORDER BY position"
    rows = store.rows(dict, query)
    return {view: [Column(row["name"], row["type"]) for row in rows if row["table"] == view] for view in VIEWS}


def examples() -> dict[str, str]:
    """Return the example queries by title, which is the comment on their first line."""
    names = ("waste", "causes", "spend", "hit_rate", "guards", "tools")
    texts = (sql_files.load(__package__, f"examples/{name}").strip().partition("\n") for name in names)
    return {comment.removeprefix("-- "): query for comment, _, query in texts}
