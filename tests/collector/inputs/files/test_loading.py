import gzip
import json
import os
from base64 import b64encode

import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from spinwatch.core import json_text
from spinwatch_collector.cli.loading import Loading
from spinwatch_collector.inputs.files import source
from spinwatch_collector.service.operations import importing
from spinwatch_collector.service.operations.importing import Stored, store_rows
from spinwatch_queries.errors import UserError
from tests.collector.inputs.files.logs import ClaudeLog, CodexLog, chat, request

ONE, TWO = request(chat(1)), request(chat(2))


def protobuf(number):
    span = chat(number)
    span |= {key: b64encode(bytes.fromhex(span[key])).decode() for key in ("traceId", "spanId")}
    return ParseDict(request(span), TracesData()).SerializeToString()


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values).encode()


FORMS = {
    "one line": json.dumps(request(chat(1), chat(2))).encode(),
    "pretty": json.dumps(request(chat(1), chat(2)), indent=2).encode(),
    "array": json.dumps([ONE, TWO]).encode(),
    "array with a request a line": f"[\n{json.dumps(ONE)},\n{json.dumps(TWO)}\n]".encode(),
    "documents in a row": (json.dumps(ONE, indent=1) + json.dumps(TWO, indent=1)).encode(),
    "lines": lines(ONE, {"resourceLogs": []}, TWO),
    "lines from Windows": b"\xef\xbb\xbf" + lines(ONE, TWO).replace(b"\n", b"\r\n\r\n"),
    "protobuf": protobuf(1) + protobuf(2),
    "framed protobuf": b"".join(len(body).to_bytes(4) + body for body in (protobuf(1), protobuf(2))),
    "claude code": lines({"type": "summary"}, *ClaudeLog().user("Hi").reply("a").reply("b").lines),
    "codex": lines(*CodexLog().turn("Hi").say("A").usage(1).say("B").usage(2).lines),
}


@pytest.fixture
def file(tmp_path):
    def file(content, name="anything.txt"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return file


def batches(*paths):
    """What would be sent to the store."""
    sent = []

    def call(function, **arguments):
        if function is not store_rows:
            return []
        sent.append([row.span for row in arguments["rows"]])
        return Stored()

    list(Loading(paths).into(call))
    return sent


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_known_by_its_content_and_a_second_import_changes_nothing(load, store, file, form):
    (run,), tally = load(file(FORMS[form]))
    assert (run.llm_calls, tally.damaged) == (2, 0)
    (again,), tally = load(file(gzip.compress(FORMS[form]), "packed"))
    assert (again, tally.new_spans, tally.updated_spans) == (run, 0, 0)


def test_a_damaged_line_or_span_is_named_and_the_rest_kept(load, file, capsys):
    path = file(lines(ONE)[:90] + b"\n" + lines(request(chat(1), chat(3) | {"spanId": "zz"}), TWO))
    (run,), tally = load(path)
    assert (run.llm_calls, tally.damaged) == (2, 2)
    first, second = capsys.readouterr().err.splitlines()
    assert f"{path}:1: " in first and f"{path}:2: span 2" in second


def test_a_gzip_file_cut_short_keeps_what_came_before(load, file, capsys):
    (run,), _ = load(file(gzip.compress(lines(*(request(chat(n)) for n in range(1, 400))))[:-20]))
    assert 350 < run.llm_calls < 399
    assert "cut short" in capsys.readouterr().err


def test_in_a_folder_other_files_are_counted_and_a_file_named_twice_is_read_once(load, file, tmp_path, capsys):
    for name, content in {"empty": b"", "notes": b"\n# Notes", "a.json": b'{"a": 1}', "png": b"\x89PNG\0"}.items():
        file(content, name)
    os.mkfifo(tmp_path / "pipe")
    file(json.dumps(TWO, indent=1).encode()[:200], "cut.json")
    (run,), tally = load(tmp_path, file(lines(ONE)))
    assert (run.llm_calls, tally.files, tally.skipped_files, tally.damaged) == (1, 2, 5, 1)
    assert "cut.json:" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "it is empty"),
        (b"a,b\n1,2\n", "it is not OTLP"),
        (json.dumps(ONE).encode("utf-16"), "UTF-8"),
        (json.dumps(ONE, indent=1).encode()[:200], r":\d+: not valid JSON"),
        (b'{"resourceSpans": 3}', "resourceSpans"),
        (b'{"resourceSpans": ' + b"[" * 100_000, "nested too deeply"),
        (protobuf(1)[:-9], "protobuf"),
        (b"\x1f\x8bnot gzip at all", "gzip"),
        (gzip.compress(b'{"resourceSpans": "' + b"a" * 2**24), "500 times its size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_named_file_with_nothing_to_read_is_one_error(file, capsys, content, cause):
    with pytest.raises(UserError, match=f"Cannot read .*anything.txt.*{cause}"):
        batches(file(content))
    assert not capsys.readouterr().err


def test_a_missing_file_and_a_folder_without_traces_are_errors(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        Loading([tmp_path / "gone"])
    with pytest.raises(UserError, match="No file in"):
        Loading([tmp_path])


def test_a_line_over_the_limit_is_skipped_and_a_file_over_it_refused(file, monkeypatch, capsys):
    monkeypatch.setattr(source, "RECORD_BYTES", 2000)
    path = file(lines(ONE, request(*map(chat, range(3, 30))), TWO))
    assert [len(batch) for batch in batches(path)] == [2]
    assert ":2: the line is over" in capsys.readouterr().err
    with pytest.raises(UserError, match="one request per line"):
        batches(file(json.dumps([ONE] * 9).encode()))
    os.truncate(path, source.FILE_BYTES + 1)
    with pytest.raises(UserError, match="over 16 GiB"):
        Loading([path])


def test_batches_are_bounded_in_bytes(file, monkeypatch):
    monkeypatch.setattr(importing, "BATCH_BYTES", 3000)
    sent = batches(file(lines(request(*map(chat, range(1, 101))))))
    assert sum(map(len, sent)) == 100
    assert max(len(json_text.encode(batch)) for batch in sent) < 4500


def test_a_flood_of_damaged_lines_is_one_warning_and_hides_no_unreadable_file(file, tmp_path, capsys):
    for name in "ab":
        file(lines(ONE) + b"oops\n" * 52, name)
    file(b"\x1f\x8bnot gzip at all", "c")
    batches(tmp_path)
    flood, unreadable = capsys.readouterr().err.splitlines()
    assert f"104 damaged lines in 2 files, such as {tmp_path}/a:2: " in flood and f"{tmp_path}/c: " in unreadable


@settings(derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))
@given(form=st.sampled_from(sorted(FORMS)), at=st.floats(0, 1), cut=st.integers(0, 30), patch=st.binary(max_size=6))
def test_corrupt_bytes_never_crash_the_readers(file, form, at, cut, patch):
    content = FORMS[form]
    start = int(at * len(content))
    try:
        sent = batches(file(content[:start] + patch + content[start + cut :]))
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert all(span.start_ns <= span.end_ns for batch in sent for span in batch)


def test_an_import_reads_only_the_files_that_changed_or_whose_runs_are_gone(load, store, tmp_path, monkeypatch):
    logs = {name: ClaudeLog(name).user("Hi").reply(f"{name}1") for name in "abc"}
    for name, log in logs.items():
        log.write(tmp_path / "logs" / f"{name}.jsonl")
    runs, _ = load(tmp_path / "logs")
    again, tally = load(tmp_path / "logs")
    assert (sorted(again, key=str), tally.unchanged_files, tally.spans) == (sorted(runs, key=str), 3, 6)
    logs["a"].reply("a2").write(tmp_path / "logs" / "a.jsonl")
    store.command("ALTER TABLE span_rows DELETE WHERE session_id = 'b' SETTINGS mutations_sync = 2")
    _, tally = load(tmp_path / "logs")
    assert (tally.unchanged_files, tally.new_spans) == (1, 3)
    monkeypatch.setenv("SPINWATCH_CONTENT", "false")
    assert load(tmp_path / "logs")[1].unchanged_files == 0
