import json
import random

import pytest
import zstandard

from spinwatch_collector.inputs.files import source
from spinwatch_collector.inputs.files.following import FolderFollower
from spinwatch_collector.inputs.files.source import Observer
from spinwatch_collector.inputs.normalise.rows import Row
from spinwatch_collector.service import watching
from tests.collector.inputs.files.logs import ClaudeLog, CodexLog
from tests.collector.inputs.files.test_cline import task
from tests.collector.inputs.files.test_gemini_cli import Chat


class Strict(Observer):
    def damage(self, path, line, reason):
        pytest.fail(reason)


class Following:
    def __init__(self, folder, observer=None):
        self.follower, self.spans = FolderFollower([folder], observer or Strict()), {}

    def look(self):
        given = [row.span for row in self.follower.read(self.follower.changed(), lambda _: []) if isinstance(row, Row)]
        self.spans |= {span.span_id: span for span in given}
        return given


def claude(turns=12):
    log = ClaudeLog().user("Go")
    for n in range(turns):
        log.reply(f"m{n}", "Looking.", output=1, stop=None).reply(f"m{n}", tool=(f"t{n}", "Bash", n)).result(
            f"t{n}", "é"
        )
    return log


def codex(turns=12):
    log = CodexLog().turn("Go")
    for n in range(turns):
        log.run(f"t{n}", "ls").output(f"t{n}", "é").usage(100 + n)
    return log


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.mark.parametrize("log", [claude, codex])
@pytest.mark.parametrize("seed", range(4))
def test_a_file_that_arrives_in_any_pieces_gives_the_spans_of_the_whole(tmp_path, log, seed):
    data = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in log().lines).encode()
    cuts = sorted(random.Random(seed).sample(range(1, len(data)), 25))
    live = Following(tmp_path)
    for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
        append(tmp_path / "main.jsonl", data[start:end])
        live.look()
    whole = Following(tmp_path)
    assert len(whole.look()) == 25
    assert live.spans == whole.spans


def test_only_what_was_appended_is_read(tmp_path, monkeypatch):
    live = Following(tmp_path)
    size = codex(50).write(tmp_path / "main.jsonl").stat().st_size
    live.look()
    read, counted = [], source.Stream._counted
    monkeypatch.setattr(source.Stream, "_counted", lambda self, data: read.append(len(data)) or counted(self, data))
    assert not live.look()
    grown = codex(51).write(tmp_path / "main.jsonl").stat().st_size
    assert (len(live.look()), sum(read)) == (2, grown - size)


def test_a_file_that_is_rewritten_or_packed_is_read_from_its_start(tmp_path):
    live, path = Following(tmp_path), codex(2).write(tmp_path / "main.jsonl")
    live.look()
    CodexLog("other").turn("A longer one " * 200).usage(7).write(path)
    assert len(live.look()) == 2
    path.write_bytes(zstandard.compress(codex(3).write(path).read_bytes()))
    assert len(live.look()) == 7


def test_a_subagent_that_appears_later_joins_its_session(tmp_path):
    live, log = Following(tmp_path), ClaudeLog().user("Go").reply("a", tool=("t", "Task", {}))
    log.result("t", "Started.", toolUseResult={"agentId": "a1"}).write(tmp_path / "main.jsonl")
    assert any(span.usage_partial for span in live.look())
    ClaudeLog(agent="a1").user("Help").reply("b").write(tmp_path / "main" / "subagents" / "agent-a1.jsonl")
    live.look()
    assert (len(live.spans), len({span.run_id for span in live.spans.values()})) == (5, 1)
    assert not any(span.usage_partial for span in live.spans.values())


def test_files_share_a_batch_until_one_fails_and_a_restart_passes_over_them(call, store, tmp_path, monkeypatch):
    def store_rows(services, rows, receipts):
        batches.append(sorted({row.span.session_id for row in rows}))
        if refused in batches[-1]:
            raise OSError("The disk is full.")
        return real(services, rows, receipts)

    for name in "ab":
        CodexLog(name).turn("Go").usage(100).write(tmp_path / "logs" / f"{name}.jsonl")
    services, batches, refused, real = call(lambda services: services), [], "a", watching.store_rows
    monkeypatch.setattr(watching, "store_rows", store_rows)
    watcher = watching.Watcher(services, [tmp_path / "logs"])
    assert [watcher.look(), watcher.look()] == [watching.RETRY_SECONDS] * 2
    refused = None
    watcher.look()
    watching.Watcher(services, [tmp_path / "logs"]).look()
    assert batches == [["a", "b"], ["a"], ["b"], ["a"]]
    assert store.column("SELECT count() FROM spans WHERE kind = 'llm'") == [2]


def test_a_file_that_was_once_seen_empty_is_still_followed(tmp_path):
    live, path = Following(tmp_path), codex(2).write(tmp_path / "main.jsonl")
    live.look()
    path.write_text("")
    live.look()
    codex(3).write(path)
    live.look()
    assert len(live.spans) == 7


def test_a_document_that_was_once_seen_half_written_loses_its_mark(tmp_path):
    live, (history, _) = Following(tmp_path, Observer()), task(tmp_path, ["all: build"])
    whole = history.read_text()
    history.write_text(whole[:-9])
    assert any(span.uncounted for span in live.look())
    history.write_text(whole)
    assert {span.uncounted for span in live.look()} == {""}


def test_a_call_that_was_open_at_one_look_keeps_what_a_document_adds_later(tmp_path):
    live, chat = Following(tmp_path), Chat().reply().reply()
    for messages in ([chat.lines[1] | {"tokens": None}], chat.lines[1:]):
        (tmp_path / "session.json").write_text(json.dumps(chat.header | {"messages": messages}, indent=2))
        live.look()
    assert [span.input_tokens for span in live.spans.values() if span.kind == "llm"] == [100, 100]
