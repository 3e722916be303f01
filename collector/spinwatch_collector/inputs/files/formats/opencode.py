"""An OpenCode session, from its SQLite database or its export. With its subagents it is one run.

Version 2 has tables of its own. An upgrade copies the old messages there under the same ids, and leaves the old tables.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from spinwatch.core.call.records import StepRecord
from spinwatch.core.json_text import as_list, as_text, dig, parsed_object
from spinwatch.core.usage import Usage, count, total
from spinwatch.core.wire import anthropic
from spinwatch_collector.inputs.files.conversation import Conversation, LoggedCall
from spinwatch_collector.inputs.files.source import File, Source, Unreadable
from spinwatch_collector.inputs.files.values import MS, Milliseconds, counts_of, renamed, rest_of, text_at, text_of
from spinwatch_queries.span import Event

PROGRAM = "opencode"
_DENIALS = ("The user rejected permission", "The user has specified a rule")
_TABLES = {"session": "message", "session_v2": "session_message"}  # for each version: its sessions, and its messages
_COUNTS = {
    "input": "input_tokens",
    "read": "cache_read_input_tokens",
    "write": "cache_creation_input_tokens",
    "output": "output_tokens",
    "reasoning": "output_tokens_details.thinking_tokens",
    "total": "",
    "cache": "",
}


class _Times(msgspec.Struct):
    created: Milliseconds | None = None
    streamed: Milliseconds | None = None
    completed: Milliseconds | None = None
    start: Milliseconds | None = None
    end: Milliseconds | None = None


class _Timed(msgspec.Struct, kw_only=True):
    time: _Times = msgspec.field(default_factory=_Times)


class _Session(_Timed, kw_only=True):
    id: str
    parent: str | None = msgspec.field(name="parentID", default=None)
    title: str | None = None
    directory: str = ""
    location: Any = None  # Version 2 exports the directory here.
    version: str = ""
    tokens: Any = None  # Version 2 keeps totals, which include the call for the title.


class _State(_Timed, kw_only=True):
    status: str = ""
    input: Any = None
    output: Any = None
    content: Any = None  # version 2's output
    error: Any = None
    metadata: Any = None


class _Part(_Timed, kw_only=True):
    type: str
    text: str = ""
    synthetic: bool = False
    state: _State | None = None
    tool: str = ""
    call_id: str = msgspec.field(name="callID", default="")
    name: str = ""  # version 2's tool
    id: str = ""  # and its call's id


class _Message(_Timed, kw_only=True):
    """Version 1 keeps the parts beside a message, and they are put in as its content."""

    id: str
    role: str = ""
    type: str = ""  # version 2's role, of which it has many more
    text: str = ""
    content: list[_Part] = []
    model_id: str | None = msgspec.field(name="modelID", default=None)
    provider_id: str | None = msgspec.field(name="providerID", default=None)
    model: Any = None  # version 2's model and provider
    tokens: Any = None
    finish: str | None = None
    error: Any = None
    summary: Any = None  # on the call that compacts


def from_document(document: object, path: Path) -> Source | None:
    known = isinstance(dig(document, "messages"), list) and dig(document, "info", "projectID") is not None
    return Source(path, read_export, PROGRAM) if known else None


def from_bytes(head: bytes, path: Path) -> Source | None:
    if not head.startswith(b"SQLite format 3\0"):
        return None
    with _connect(path) as database:
        return Source(path, Database, PROGRAM) if _versions(database) else None


def read_export(file: File) -> None:
    for document in file.documents():
        with file.part("the session"):
            session = msgspec.convert(dig(document, "info"), _Session, strict=False)
            messages = [
                parsed_object(given["info"]) | {"content": given.get("parts", [])} if dig(given, "info") else given
                for given in as_list(document.get("messages"))
            ]
            _read_session(file, session, session.parent or session.id, messages)


class Database:
    """This reads the sessions that have changed since it last did. It opens no table but theirs."""

    def __init__(self, file: File) -> None:
        self._updated: dict[str, object] = {}

    def __call__(self, file: File) -> Iterator[None]:
        with _connect(file.path) as database:
            versions, runs = _versions(database), dict[str, str]()
            sessions = {
                row["id"]: dict(row) for table in versions for row in database.execute(f"SELECT * FROM {table}")
            }
            changes = [f"SELECT id, time_updated FROM {table}" for table in versions]
            changes += [f"SELECT session_id, time_updated FROM {_TABLES[table]}" for table in versions]
            updated = dict(
                database.execute(f"SELECT id, max(time_updated) FROM ({' UNION ALL '.join(changes)}) GROUP BY 1")
            )
            for id_, row in sorted(sessions.items(), key=lambda pair: count(pair[1].get("time_created")) or 0):
                runs[id_] = runs.get(parent := row.get("parent_id") or "", parent) or id_
                if updated.get(id_) != self._updated.get(id_):
                    with file.part(f"session {id_}"):
                        _read_session(file, _session(row), runs[id_], _messages(database, versions, id_))
                    yield
            self._updated = updated
        file.observer.advance(file.path.stat().st_size)


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            yield database
    except (sqlite3.Error, UnicodeDecodeError, IndexError) as error:  # A damaged schema gives the last two.
        raise Unreadable(f"SQLite cannot read it ({error})") from None


def _versions(database: sqlite3.Connection) -> list[str]:
    """List the tables of sessions that it has. Their `slug` tells them from another program's."""
    query = "SELECT 1 FROM pragma_table_info(?), pragma_table_info(?) AS its WHERE its.name = 'slug'"
    return [table for table, messages in _TABLES.items() if database.execute(query, (messages, table)).fetchone()]


def _session(row: dict[str, Any]) -> _Session:
    tokens = {name.rpartition("_")[2]: value for name, value in row.items() if name.startswith("tokens_")}
    return msgspec.convert(row | {"time": {"created": row.get("time_created")}, "tokens": tokens}, _Session)


def _messages(database: sqlite3.Connection, versions: list[str], session: str) -> Iterator[dict[str, Any]]:
    """A message that both versions have is read from the old table, so that it stays as it was first imported."""
    rows: dict[str, sqlite3.Row] = {}
    for table in reversed(versions):
        found = database.execute(f"SELECT * FROM {_TABLES[table]} WHERE session_id = ?", (session,))
        rows |= {row["id"]: row for row in found}
    for id_, row in sorted(rows.items(), key=lambda pair: (count(pair[1]["time_created"]) or 0, str(pair[0]))):
        message = parsed_object(row["data"]) | {"id": id_}
        if "role" in message:
            parts = database.execute("SELECT data FROM part WHERE message_id = ? ORDER BY id", (id_,))
            yield message | {"content": [parsed_object(part) for (part,) in parts]}
        else:
            yield message | {"type": dict(row).get("type")}


def _read_session(file: File, session: _Session, run: str, messages: Iterable[object]) -> None:
    conversation = Conversation(file.rows, PROGRAM, run, "" if run == session.id else session.id)
    conversation.version = session.version
    conversation.project = session.directory or text_at(session.location, "directory")
    conversation.title = "" if (title := session.title or "").startswith("New session - ") else title
    calls: list[LoggedCall] = []
    for number, given in enumerate(messages, 1):
        with file.part(f"message {number} of {session.id}"):
            message = msgspec.convert(given, _Message, strict=False)
            role, created = message.role or message.type, message.time.created
            if not created or created < (session.time.created or 0):
                continue  # A fork copies its parent's messages, with their times.
            if role in ("assistant", "compaction"):
                calls += _reply(conversation, message, created * MS)
            elif role == "user":
                said = [part.text for part in message.content if part.type == "text" and not part.synthetic]
                conversation.user_says(message.id, created * MS, message.text or "\n".join(said))
    if calls:  # The totals name no model, so that of the last call is a guess.
        rest, last = rest_of([_usage(session.tokens)], [call.usage for call in calls]), calls[-1]
        conversation.add_rest(session.id, last.end_ns, rest, last.request_model or "", last.provider, estimated=True)


def _reply(conversation: Conversation, message: _Message, start_ns: int) -> Iterator[LoggedCall]:
    usage, time, error = _usage(message.tokens), message.time, message.error
    if time.completed or error or usage.counted:  # Otherwise it is still being written.
        # A message is complete only when its tools are.
        starts = [start for part in message.content if part.state and (start := part.state.time.start)]
        end_ns = max(start_ns, (time.streamed or min(starts, default=time.completed or 0)) * MS)
        provider, model = (text_at(message.model, name) for name in ("providerID", "id"))
        call = conversation.begin_call(message.id, end_ns, message.provider_id or provider, message.model_id or model)
        call.start_ns, call.usage, call.finish_reason = start_ns, usage, message.finish or None
        for part in message.content:
            if part.type == "text":
                conversation.extend(call, end_ns, part.text)
            elif part.type == "reasoning":
                conversation.events.add(Event.THINKING)
            elif part.state:
                _step(conversation, call, part, part.state)
        if isinstance(message.summary, str):
            conversation.extend(call, end_ns, message.summary)
        cause = dig(error, "data", "message") or dig(error, "message") or dig(error, "name") or "API error"
        conversation.end_call(call, text_of(cause) if error else "")
        yield call
    conversation.compacted |= message.summary is True or (message.type == "compaction" and not error)


def _step(conversation: Conversation, call: LoggedCall, part: _Part, state: _State) -> None:
    name, call_id = (part.tool, part.call_id) if part.tool else (part.name, part.id)
    conversation.note_tool(call, call_id, name)
    if state.status not in ("completed", "error"):
        return
    result = text_of(dig(state.error, "message") or state.error or state.output or state.content)
    failed = state.status == "error" or dig(state.metadata, "exit") not in (None, 0, "0")
    times = state.time.start or part.time.created, state.time.end or part.time.completed
    start_ns, end_ns = (max(call.end_ns, (time or 0) * MS) for time in times)
    refused = dig(state.error, "type") == "permission.rejected" or result.removeprefix("Error: ").startswith(_DENIALS)
    step, denied = StepRecord(name, call_id, as_text(state.input), result), refused and state.status == "error"
    conversation.step(f"{call.key} {call_id}", start_ns, end_ns, step, failed=failed, denied=denied)


def _usage(given: object) -> Usage:
    """Input leaves out the cache, as Anthropic's does. Output leaves out reasoning, unless the total says not."""
    tokens = counts_of(given)
    usage = anthropic.read_usage(renamed(tokens | parsed_object(tokens.get("cache")), _COUNTS))
    if not (usage.input_tokens or usage.output_tokens):
        return Usage()  # Zeros stand for a provider that reported nothing.
    if tokens.get("total") != total(usage.input_tokens, usage.output_tokens):
        usage.output_tokens = total(usage.output_tokens, usage.reasoning_tokens)
    return usage
