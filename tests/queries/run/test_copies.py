import itertools

import pytest

from spinwatch_queries.reads.run import RunReader
from spinwatch_queries.reads.runs import find_run
from spinwatch_queries.run.loader import load_runs
from spinwatch_queries.span import RequestedTool
from tests.queries.analysis.test_pipeline import arrive
from tests.queries.script import Script, history

COUNTS = "SELECT concat(run_id, ' ', toString(llm_calls), ' ', toString(tool_calls)) FROM runs ORDER BY run_id"


def session(name, turns, source, lag=0.0):
    script = Script(name, scope=f"spinwatch.{source}", service="claude-code", session_id="depot")
    for turn in turns:
        script.now = turn * 7200 + lag
        script.call(response_id=f"msg_{turn}", requested_tools=(RequestedTool(f"use_{turn}", "read"),))
        script.tool("read", f"shelf {turn}", tool_call_id=f"use_{turn}")
    return script


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_session_wrapped_twice_and_imported_counts_once_in_any_order(store, order):
    transcript = session("file", range(3), "transcript", lag=0.3)
    transcript.call(operation="unlogged")
    records = [session("first", [0, 1], "gateway"), session("second", [2], "gateway"), transcript]
    for index in order:
        arrive(store, records[index].end().spans)
    assert store.column(COUNTS) == ["first 2 2", "second 1 1"]


def test_a_transcript_keeps_what_the_gateway_did_not_see(store):
    arrive(store, session("file", range(3), "transcript").end().spans)
    arrive(store, session("wrap", [2], "gateway").end().spans)
    arrive(store, session("reused-id", [0], "gateway", lag=60).end().spans)
    assert store.column(COUNTS) == ["file 2 2", "reused-id 1 1", "wrap 1 1"]


def test_a_partly_wrapped_session_has_the_same_calls_in_the_list_on_its_page_and_in_a_what_if(store):
    arrive(store, session("file", range(3), "transcript").end().spans)
    arrive(store, session("wrap", [2], "gateway").end().spans)
    listed = find_run(store, "file")
    for run in (RunReader(store, listed).structure(), load_runs(store, ["file"])["file"]):
        assert (len(run.turns), len(run.steps)) == (listed.llm_calls, listed.tool_calls) == (2, 2)


def test_the_verdicts_of_hooks_stay(store):
    transcript = session("file", [0], "transcript")
    transcript.guard("Stop hook")
    arrive(store, transcript.end().spans + session("wrap", [0], "gateway").end().spans)
    assert store.column(COUNTS) == ["file 0 0", "wrap 1 1"]
    assert store.column("SELECT sum(rejections) FROM runs") == [1]


@pytest.mark.parametrize(("program", "words"), [("claude-code", "--append-system-prompt"), ("codex", "your own")])
def test_an_edit_of_the_system_prompt_may_be_the_users(program, words):
    script = Script(scope="spinwatch.gateway", service=program)
    script.call(f"T S U {history(2)}", 12_000, 0)
    script.call(f"T S2 U {history(3)}", 13_000, 0)
    [finding] = script.findings("cache_reread")
    assert (finding.cause, finding.beyond_control) == ("system_changed", False) and words in finding.fix
