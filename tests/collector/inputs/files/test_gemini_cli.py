import json

import pytest

from tests.collector.inputs.files.logs import Log, outcomes, summary, totals


class Chat(Log):
    def __init__(self, session="main", **header):
        super().__init__()
        self.header = {"sessionId": session, "projectHash": "0"} | header
        self.lines = [self.header]

    def add(self, type, **fields):
        self.lines.append({"id": f"m{len(self.lines)}", "timestamp": self.stamp(), "type": type} | fields)
        return self

    def reply(self, result=None, status="success"):
        tokens = {"input": 100, "cached": 60, "output": 7, "thoughts": 3, "tool": 0}
        self.add("gemini", content="", model="gemini-2.5-pro", tokens=tokens)
        if result:
            call = {"id": "c", "name": "run_shell_command", "args": {"command": "make"}}
            response = {"functionResponse": {"id": "c", "response": {"output": result}}}
            first = self.lines[-1]
            self.lines.append(first | {"toolCalls": [call | {"status": "scheduled"}]})
            self.lines.append(first | {"toolCalls": [call | {"status": status, "result": [response]}]})
        return self


def test_a_message_counts_once_however_often_it_is_written_and_a_subagent_joins_its_session(read, tmp_path):
    chat = Chat().add("user", content=[{"text": "<session_context>…"}]).add("user", content=[{"text": "Build it"}])
    chat.reply("Output: ok").reply("Exit Code: 2").reply("User denied execution.", "cancelled").reply()
    chat.lines += [{"$set": {"messages": chat.lines[1:]}}, {"$rewindTo": "m2"}]
    Chat("helper", kind="subagent").reply().write(tmp_path / "chats" / "main" / "helper.jsonl")
    (tmp_path / ".project_root").write_text("/srv/depot")
    (run,), tally = read(chat.write(tmp_path / "chats" / "session.jsonl"))
    assert (totals(run), tally.damaged) == ((5, 500, 300, 50), 0)
    assert [failed for _, failed in outcomes(run)] == [False, True, True]
    assert [guard.subject for guard in run.guards] == ["permission"]
    assert (summary(run).title, summary(run).project) == ("Build it", "/srv/depot")


def test_a_bad_message_in_a_list_is_named_with_its_line(read, tmp_path, capsys):
    chat = Chat().reply()
    chat.lines.append({"$set": {"messages": [chat.lines[1], {"id": "no type"}]}})
    read(chat.write(tmp_path / "session.jsonl"))
    assert "session.jsonl:3: message 2" in capsys.readouterr().err


def test_a_process_id_is_no_news(read, tmp_path):
    chat = Chat().reply("Output: same\nProcess Group PGID: 11").reply("Output: same\nProcess Group PGID: 27")
    (run,), _ = read(chat.write(tmp_path / "session.jsonl"))
    assert run.steps[0].fingerprint == run.steps[1].fingerprint


@pytest.mark.parametrize("indent", [None, 2])
def test_an_older_session_is_one_document_whose_bad_message_is_skipped(read, tmp_path, indent):
    chat = Chat(summary="A build").add("user", content="Build it").reply().reply()
    session = chat.header | {"messages": [{"id": 3}, *chat.lines[1:]]}
    (tmp_path / "session.json").write_text(json.dumps(session, indent=indent))
    (run,), tally = read(tmp_path)
    assert (totals(run), summary(run).title, tally.damaged) == ((2, 200, 120, 20), "A build", 1)
