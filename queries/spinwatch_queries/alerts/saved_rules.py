"""All the rules of a store: those saved from the dashboard, and those of the evaluating collector's file."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from spinwatch_queries.alerts import history, messages
from spinwatch_queries.alerts.destinations import Destination
from spinwatch_queries.alerts.rules import Rule, Version
from spinwatch_queries.alerts.states import key_columns
from spinwatch_queries.errors import UserError
from spinwatch_queries.store import Store
from spinwatch_queries.user_sql import reader

_saving = threading.Lock()


@dataclass(frozen=True)
class Entry:
    rule: Rule
    # "collector" is a rule from another process's file, known here without its URLs.
    origin: Literal["dashboard", "file", "collector"]
    labels: dict[str, str]  # of its destinations, by id; equal ones are numbered
    version: int = 0  # This changes with each save.

    @classmethod
    def of(cls, rule: Rule, origin: Literal["dashboard", "file"]) -> "Entry":
        labels: dict[str, str] = {}
        seen: Counter[str] = Counter()
        for place in cls(rule, origin, {}).destinations:
            seen[place.label] += 1
            labels[place.id] = place.label + (f" ({seen[place.label]})" if seen[place.label] > 1 else "")
        return cls(rule, origin, labels)

    @property
    def destinations(self) -> list[Destination]:
        return [Destination(url, trusted=self.origin == "file") for url in dict.fromkeys(self.rule.notify)]

    def as_version(self) -> Version:
        return Version(rule=self.rule.model_copy(update={"notify": ()}), labels=tuple(self.labels.values()))


class _Row(msgspec.Struct):
    name: str
    from_file: bool
    definition: str = ""  # empty once deleted
    labels: dict[str, str] = {}
    updated_us: int = 0


def by_name(store: Store, file_rules: Sequence[Rule]) -> dict[str, Entry]:
    """A rule in the file hides a saved one of the same name."""
    found: dict[str, Entry] = {}
    for row in sorted(_rows(store), key=lambda row: row.from_file):
        if row.definition:
            rule = Rule.model_validate_json(row.definition)
            found[row.name] = Entry(rule, "collector" if row.from_file else "dashboard", row.labels, row.updated_us)
    found |= {rule.name: Entry.of(rule, "file") for rule in file_rules}
    return dict(sorted(found.items()))


def find(store: Store, file_rules: Sequence[Rule], name: str) -> Entry:
    known = by_name(store, file_rules)
    if name not in known:
        raise UserError(f'No rule is named "{name}".' + (f" There are: {', '.join(known)}." if known else ""))
    return known[name]


def create(store: Store, file_rules: Sequence[Rule], rule: Rule) -> None:
    _check(store, rule)
    with _saving:
        if rule.name in by_name(store, file_rules):
            raise UserError(f'A rule named "{rule.name}" already exists.')
        history.forget(store, rule.name)  # A rule that left the file may have had the name.
        _store_rule(store, rule)


def save(store: Store, rule: Rule, version: int) -> None:
    """Replace the entry that has this version, and no later one."""
    _check(store, rule)
    with _saving:
        current = by_name(store, []).get(rule.name)
        if not current or current.version != version:
            raise UserError("Not saved: somebody else changed this rule just now. Save again to see how.")
        _store_rule(store, rule)


def _check(store: Store, rule: Rule) -> None:
    """Refuse a rule that could not work."""
    key_columns(rule, reader.run(store, rule.sql, max_rows=0))
    for destination in Entry.of(rule, "dashboard").destinations:
        if not destination.is_dashboard_variable:  # It need only be set where alerts are evaluated.
            try:
                destination.check()
            except UserError as error:
                raise UserError(f"{destination.label}: {error}") from None


def set_paused(store: Store, rule: Rule, paused: bool) -> None:
    _store_rule(store, rule.model_copy(update={"paused": paused}))


def delete(store: Store, name: str) -> None:
    _write(store, [_Row(name, from_file=False)])
    history.forget(store, name)


def publish(store: Store, file_rules: Sequence[Rule]) -> None:
    """Let dashboards that cannot read the file show its rules. Their URLs stay out of the store."""
    rows = {row.name: _Row(row.name, from_file=True) for row in _rows(store) if row.from_file and row.definition}
    for rule in file_rules:
        rows[rule.name] = _Row(rule.name, True, rule.model_dump_json(exclude={"notify"}), Entry.of(rule, "file").labels)
    _write(store, list(rows.values()))


def send_trial(entry: Entry) -> list[tuple[str, str]]:
    """Return each destination's label, and its error if it had one."""
    if entry.origin == "collector":
        raise UserError("This rule is in another process's spinwatch.toml. Run `spinwatch alerts test` against it.")
    if not entry.destinations:
        raise UserError("This rule has nobody to notify.")
    outcomes = []
    for destination in entry.destinations:
        try:
            destination.send(*messages.trial(entry.rule.name))
            outcomes.append((entry.labels[destination.id], ""))
        except UserError as error:
            outcomes.append((entry.labels[destination.id], str(error)))
    return outcomes


def _store_rule(store: Store, rule: Rule) -> None:
    _write(store, [_Row(rule.name, False, rule.model_dump_json(), Entry.of(rule, "dashboard").labels)])


def _rows(store: Store) -> list[_Row]:
    return store.rows(_Row, "SELECT * FROM alert_rules FINAL")


def _write(store: Store, rows: list[_Row]) -> None:
    """Each write has a later version, whatever the clocks of the machines say."""
    version = max([history.now_us(), *(row.updated_us + 1 for row in _rows(store))])
    store.insert("alert_rules", [msgspec.structs.replace(row, updated_us=version) for row in rows])
