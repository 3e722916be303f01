"""Keys and their spending, in a SQLite file in the data folder.

It is written twice for every model call, before the call goes on. ClickHouse would take a hundred times as long, and
may be down.
"""

import hashlib
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict

from spinwatch.core.json_text import as_text
from spinwatch.core.span import new_id
from spinwatch_queries import sql_files
from spinwatch_queries.data_folder import make_private
from spinwatch_queries.errors import UserError
from spinwatch_queries.keys.limits import Limits, Used

FILE = "gateway.sqlite"
PREFIX = "sk-spinwatch-"  # This shape is masked wherever text is recorded.
MAX_AGENT_CHARS = 100
_COLUMNS = "id, agent, run_id, limits, created_ns, revoked_ns"
_LIMITS, _USED = msgspec.json.Decoder(Limits), msgspec.json.Decoder(Used)


class Key(msgspec.Struct):
    id: str  # no part of the secret
    agent: str
    run_id: str | None  # An agent's key has none, since it has many runs.
    limits: Limits
    created_ns: int
    revoked_ns: int | None
    used: Used

    @property
    def state(self) -> str:
        if self.revoked_ns:
            return "revoked"
        if limit := self.limits.first_reached(self.used, time.time() - self.created_ns / 1e9):
            return "expired" if limit == "max_seconds" else "spent"
        return "stalled" if self.run_id and self.used.stopped_by == "patience" else "active"

    def described(self) -> dict[str, object]:
        return asdict(self) | {"state": self.state}


class NewKey(msgspec.Struct):
    key: str
    run_id: str | None
    id: str


class SavedKey(Key):
    """A backup holds a key with its secret's hash, and counts its calls in flight at their likely cost."""

    hash: str


class UnknownKey(UserError):
    pass


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db, self._lock = connection, threading.Lock()  # The gateway's loop and its outbox share it.

    def create(self, limits: Limits, agent: str = "") -> NewKey:
        check_owner(limits, agent)
        new = NewKey(PREFIX + secrets.token_hex(24), None if limits.per else new_id(16), new_id(6))
        values = new.id, _hash(new.key), agent.strip(), new.run_id, as_text(limits), time.time_ns()
        self._run("INSERT INTO keys (id, hash, agent, run_id, limits, created_ns) VALUES (?, ?, ?, ?, ?, ?)", *values)
        return new

    def listed(self, limit: int = -1) -> list[Key]:
        """Return the agents' keys that are in force, then the rest, newest first."""
        return self._select("ORDER BY run_id IS NULL AND revoked_ns IS NULL DESC, created_ns DESC LIMIT ?", limit)

    def find(self, secret: str) -> Key | None:
        return next(iter(self._select("WHERE hash = ?", _hash(secret))), None)

    def get(self, name: str) -> Key:
        """`name` is its id, its run's id or the key itself."""
        if found := self._select("WHERE ? IN (id, run_id) OR hash = ?", ascii(name)[1:-1], _hash(name)):
            return found[0]
        raise UnknownKey("There is no such key. `spinwatch keys list` shows their ids.")

    def revoke(self, name: str) -> Key:
        key = self.get(name)
        self._run("UPDATE keys SET revoked_ns = coalesce(revoked_ns, ?) WHERE id = ?", time.time_ns(), key.id)
        return self.get(key.id)

    def start_gateway(self, base_urls: list[str]) -> None:
        """Charge the calls that a kill interrupted. From now on, give up quickly when another writer holds the file."""
        self._run("UPDATE keys SET used = used_if_killed WHERE used != used_if_killed")
        self._run("DELETE FROM base_urls")
        self._run("INSERT INTO base_urls SELECT value FROM json_each(?)", as_text(base_urls))
        self._run("PRAGMA busy_timeout = 20")

    def base_urls(self) -> list[str]:
        return [url for (url,) in self._run("SELECT url FROM base_urls")]

    def save(self, key_id: str, used: Used, if_killed: Used) -> None:
        values = as_text(used), as_text(if_killed), key_id
        self._run("UPDATE keys SET used = ?, used_if_killed = ? WHERE id = ?", *values)

    def expect(self, span_id: str, run_id: str, agent: str, start_ns: int) -> None:
        """Note a call whose span is yet to be stored. No call waits for a file that is locked or full."""
        with suppress(sqlite3.Error):
            self._run("INSERT INTO unstored VALUES (?, ?, ?, ?)", span_id, run_id, agent, start_ns)

    def forget(self, span_ids: list[str]) -> None:
        with suppress(sqlite3.Error):
            self._run("DELETE FROM unstored WHERE span_id IN (SELECT value FROM json_each(?))", as_text(span_ids))

    def unstored(self) -> list[tuple[str, str, str, int]]:
        return self._run("SELECT span_id, run_id, agent, start_ns FROM unstored")

    def saved(self) -> list[SavedKey]:
        return [SavedKey(*_fields(row)) for row in self._run(f"SELECT {_COLUMNS}, used_if_killed, hash FROM keys")]

    def restore(self, keys: list[SavedKey]) -> None:
        """A key that is here already keeps its spending, and is revoked if either copy is."""
        self._run("BEGIN IMMEDIATE")
        with self._db:
            self._db.executemany(
                "INSERT INTO keys VALUES (:id, :hash, :agent, :run_id, :limits, :created_ns, :revoked_ns, :used, :used)"
                " ON CONFLICT (id) DO UPDATE SET revoked_ns = coalesce(revoked_ns, excluded.revoked_ns)",
                [asdict(key) | {"limits": as_text(key.limits), "used": as_text(key.used)} for key in keys],
            )

    def _select(self, clause: str, *values: object) -> list[Key]:
        return [Key(*_fields(row)) for row in self._run(f"SELECT {_COLUMNS}, used FROM keys {clause}", *values)]

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(statement, values).fetchall()


def _fields(row: tuple[Any, ...]) -> tuple[Any, ...]:
    id_, agent, run_id, limits, created_ns, revoked_ns, used, *more = row
    limits = _LIMITS.decode(limits)
    return id_, agent, run_id, limits, created_ns, revoked_ns, limits.current(_USED.decode(used), time.time()), *more


def check_owner(limits: Limits, agent: str) -> None:
    if limits.per and not agent.strip():
        raise UserError(f"A key with a budget for each {limits.per} belongs to an agent, and needs its name.")
    if len(agent) > MAX_AGENT_CHARS or not agent.isprintable():
        raise UserError(f"An agent's name is one line of at most {MAX_AGENT_CHARS} characters.")


@contextmanager
def open_ledger(folder: Path) -> Iterator[Ledger]:
    make_private(folder)
    try:
        with closing(sqlite3.connect(folder / FILE, isolation_level=None, check_same_thread=False)) as connection:
            connection.executescript(sql_files.load(__package__, "schema"))
            yield Ledger(connection)
    except sqlite3.Error as error:
        raise UserError(f"Cannot use the keys in {folder / FILE}: {error}.") from None


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
