import json
import sqlite3
from contextlib import closing

import pytest

from spinwatch_collector.inputs.files.reading import Reading
from spinwatch_collector.inputs.files.source import Observer
from spinwatch_collector.inputs.files.survey import recognise
from spinwatch_queries.errors import UserError
from tests.collector.inputs.files.logs import START, outcomes, save, summary, totals

T0 = int(START.timestamp() * 1000)
TOKENS = {"input": 30, "output": 7, "reasoning": 3, "cache": {"read": 60, "write": 10}}
SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS session (id, parent_id, slug, title, directory, version, time_created, time_updated);
    CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, time_updated, data);
    CREATE TABLE IF NOT EXISTS part (id, message_id, data);
"""
SCHEMA_2 = """
    CREATE TABLE session_v2 (
        id, slug, time_created, time_updated,
        tokens_input, tokens_cache_read, tokens_cache_write, tokens_reasoning, tokens_output
    );
    CREATE TABLE session_message (id, session_id, type, time_created, time_updated, data);
"""


def reply(second, state=None, **info):
    time = {"created": T0 + second * 1000, "completed": T0 + second * 1000 + 900}
    given = {"id": f"m{second}", "role": "assistant", "time": time, "modelID": "gpt-5", "tokens": TOKENS} | info
    return {"info": given, "parts": [{"type": "tool", "tool": "bash", "callID": "c", "state": state}] * bool(state)}


def add_session(path, id, messages, parent=None, second=0):
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(SCHEMA)
        session = id, parent, "", f"About {id}", "/srv", "1.0", T0 + second * 1000, T0
        database.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?, ?, ?, ?)", session)
        for message in messages:
            key, created = f"{id}-{message['info']['id']}", message["info"]["time"]["created"]
            database.execute(
                "INSERT INTO message VALUES (?, ?, ?, ?, ?)", (key, id, created, created, json.dumps(message["info"]))
            )
            database.executemany(
                "INSERT INTO part VALUES (1, ?, ?)", [(key, json.dumps(part)) for part in message["parts"]]
            )
    return path


def test_subagents_join_their_session_and_a_fork_has_only_its_own_calls(read, tmp_path):
    ran = {"status": "completed", "input": {}, "output": "no", "metadata": {"exit": 1}}
    refused = {"status": "error", "input": {}, "error": "The user rejected permission to use this tool."}
    main = [reply(1, ran), reply(2, refused), reply(3, tokens=None, error={"data": {"message": "Overloaded"}})]
    path = add_session(tmp_path / "opencode.db", "main", main)
    add_session(path, "child", [reply(5)], "main", 4)
    add_session(path, "grandchild", [reply(7)], "child", 6)
    add_session(path, "fork", [*main, reply(9)], second=8)
    (run, fork), _ = read(tmp_path)
    assert (totals(run), totals(fork)) == ((4, 400, 240, 40), (1, 100, 60, 10))
    assert (outcomes(run), len(run.guards)) == ([("bash", True)] * 2, 1)
    assert [call.error for call in run.failed_calls] == ["Overloaded"]
    assert (summary(run).title, summary(run).project) == ("About main", "/srv")


def test_reading_again_gives_only_the_sessions_that_changed(tmp_path):
    path = add_session(tmp_path / "opencode.db", "old", [reply(1)])
    reading = Reading(recognise(path), Observer())
    assert len(list(reading.rows())) == 1
    add_session(path, "new", [reply(2)])
    assert [row.span.session_id for row in reading.rows()] == ["new"]


def test_an_export_whose_total_shows_that_output_includes_reasoning(read, tmp_path):
    export = {"info": {"id": "main", "projectID": "p"}, "messages": [reply(1, tokens=TOKENS | {"total": 107})]}
    assert totals(read(save(tmp_path / "export.json", export))[0][0]) == (1, 100, 60, 7)


def test_another_programs_database_is_an_unknown_kind(read, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE session (id)")
    with pytest.raises(UserError, match=r"it is not OTLP.*OpenCode.*ATIF.*OpenAI messages"):
        read(tmp_path / "other.db")


@pytest.mark.parametrize(("provider", "cost"), [("opencode", 0), ("elsewhere", None)])
def test_the_default_model_is_free_at_opencode_alone(read, tmp_path, provider, cost):
    path = add_session(tmp_path / "opencode.db", "main", [reply(1, providerID=provider, modelID="big-pickle")])
    assert summary(read(path)[0][0]).cost_usd == cost


def upgrade(path, id, messages, output_tokens):
    """Version 2's tables, with the columns that are read."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(SCHEMA_2)
        counts = [count * sum("tokens" in message for message in messages) for count in (30, 60, 10, 3)]
        database.execute(
            "INSERT INTO session_v2 VALUES (?, '', ?, ?, ?, ?, ?, ?, ?)", (id, T0, T0, *counts, output_tokens)
        )
        for message in messages:
            created = message["time"]["created"]
            row = f"{id}-{message.pop('id')}", id, message.pop("type"), created, created, json.dumps(message)
            database.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?)", row)
    return path


def reply_2(second, *content, **fields):
    time = {"created": T0 + second * 1000, "streamed": T0 + second * 1000 + 500}
    about = {"model": {"id": "gpt-5", "providerID": "openai"}, "tokens": TOKENS, "content": content}
    return {"id": f"m{second}", "type": "assistant", "time": time} | about | fields


def test_an_upgraded_database_gives_old_and_new_calls_once_each(read, tmp_path):
    path = add_session(tmp_path / "opencode.db", "main", [reply(1)])
    add_session(path, "not copied yet", [reply(9)], second=8)
    ran = {"status": "completed", "content": [{"type": "text", "text": "no"}], "metadata": {"exit": 2}}
    refused = {"status": "error", "error": {"type": "permission.rejected", "message": "Not now."}}
    tools = [{"type": "tool", "id": f"c{n}", "name": "shell", "state": state} for n, state in enumerate([ran, refused])]
    said = {"id": "u", "type": "user", "time": {"created": T0 + 1500}, "text": "Again"}
    summed_up = reply_2(3, type="compaction", summary="So far")
    (run, other), _ = read(upgrade(path, "main", [reply_2(1), said, reply_2(2, *tools), summed_up, reply_2(4)], 28))
    assert (totals(run), totals(other)) == ((4, 400, 240, 40), (1, 100, 60, 10))
    assert ([step.output for step in run.steps if step.error].count("no"), len(run.steps), len(run.guards)) == (1, 2, 1)
    assert [call.compacted for call in run.calls] == [False, False, False, True]


def test_what_version_2s_totals_hold_beyond_its_messages_is_an_estimate(read, tmp_path):
    (run,), _ = read(upgrade(tmp_path / "opencode.db", "main", [reply_2(1)], output_tokens=12))
    assert (totals(run), summary(run).cost_is_estimate) == ((2, 100, 60, 15), True)
