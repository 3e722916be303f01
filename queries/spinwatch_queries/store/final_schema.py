"""Fold the migrations into one CREATE for each table and view. With no ALTER, a new store opens in half the time."""

import re
from collections.abc import Iterable, Iterator

_COMMENT = re.compile(r"^\s*--.*\n", re.MULTILINE)
_TABLE = re.compile(r"CREATE TABLE IF NOT EXISTS (\w+) \((.*)\)\s+(ENGINE = .*)", re.DOTALL)
_VIEW = re.compile(r"CREATE OR REPLACE VIEW (\w+)")
_ALTER = re.compile(r"ALTER TABLE (\w+)\s+(.*)", re.DOTALL)
_CHANGE = re.compile(r"(ADD|MODIFY|DROP) (?:COLUMN |(INDEX ))(?:IF (?:NOT )?EXISTS )?(.*)", re.DOTALL)
_NAME = re.compile(r"(?:INDEX )?\w+")
_TOKEN = re.compile(r"'(?:\\.|[^'\\])*'|[(),]")


def fold(statements: Iterable[str]) -> tuple[list[str], dict[str, set[str]]]:
    """Return the statements that create the final schema, and the columns of each of its tables."""
    tables: dict[str, dict[str, str]] = {}  # the definition of each column and index, by its name
    engines: dict[str, str] = {}
    views: dict[str, str] = {}
    for commented in statements:
        statement = _COMMENT.sub("", commented)
        if table := _TABLE.match(statement):
            tables[table[1]], engines[table[1]] = {_name(part): part for part in _split(table[2])}, table[3]
        elif view := _VIEW.match(statement):
            views.pop(view[1], None)  # The new form may read a view that was made since the old one.
            views[view[1]] = statement
        elif not (alter := _ALTER.match(statement)):
            raise NotImplementedError(f"This migration cannot be folded into the final schema: {statement}")
        elif not alter[2].startswith(("UPDATE", "DELETE", "MATERIALIZE")):  # An empty store has no rows to change.
            for change in _split(alter[2]):
                _apply(tables[alter[1]], change)
    creates = [
        f"CREATE TABLE IF NOT EXISTS {name} ({', '.join(tables[name].values())}) {engines[name]}" for name in tables
    ]
    columns = {name: {part for part in parts if not part.startswith("INDEX ")} for name, parts in tables.items()}
    return [*creates, *views.values()], columns


def _apply(parts: dict[str, str], change: str) -> None:
    if not (found := _CHANGE.match(change)):
        raise NotImplementedError(f"This change cannot be folded into the final schema: {change}")
    part = (found[2] or "") + found[3]
    if found[1] == "DROP":
        del parts[_name(part)]
    else:
        parts[_name(part)] = part


def _name(part: str) -> str:
    return str(_NAME.findall(part)[0])


def _split(text: str) -> Iterator[str]:
    """Cut at the commas that are outside brackets and quotes."""
    depth = start = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] == "(") - (token[0] == ")")
        if token[0] == "," and not depth:
            yield text[start : token.start()].strip()
            start = token.end()
    yield text[start:].strip()
