import json
import os
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spinwatch_collector.inputs.files.source import Observer
from spinwatch_collector.inputs.files.survey import survey
from tests.collector.inputs.files.logs import START, ClaudeLog, CodexLog, stored

SECRET = "sk-ant-api03-" + "Ab1x" * 12


def working_session(session="main"):
    log = ClaudeLog(session).user("Fix the build")
    log.reply(f"{session}-1", "Looking.", output=9, long=20_000, stop=None)
    log.reply(f"{session}-1", tool=(f"{session}-t", "Bash", {"command": "make"}), output=159, long=20_000)
    return log.result(f"{session}-t", "Exit code 2", error=True).reply(f"{session}-2", "Done.", read=20_000, long=50)


def test_a_call_on_several_lines_counts_once_with_its_cache_and_final_output(load, store, tmp_path):
    log = working_session().user("<local-command-stdout>Bye!</local-command-stdout>")
    (run,), _ = load(log.write(tmp_path / "main.jsonl"))
    assert (run.agent, run.llm_calls, run.tool_calls, run.findings) == ("claude-code", 2, 1, [])
    assert (run.input_tokens, run.cache_read_tokens, run.output_tokens) == (40_056, 20_000, 169)
    assert run.cost_usd == pytest.approx((6 * 3 + 20_050 * 6 + 20_000 * 0.3 + 169 * 15) / 1e6)
    assert not run.cost_is_lower_bound
    first, _ = stored(store, "llm")
    assert (first["output"], first["cache_ttl_seconds"], first["segments"]) == ("Looking.", 3600, "")
    assert first["requested_tools"] == [{"id": "main-t", "name": "Bash"}]
    (tool,) = stored(store, "tool")
    assert (tool["input"], tool["output"], tool["error"]) == ('{"command":"make"}', "Exit code 2", "Exit code 2")
    assert [(row["name"], row["input"]) for row in stored(store, "other")] == [("user prompt", "Fix the build")]


def test_a_result_written_before_its_request_is_still_a_step(load, store, tmp_path):
    log = working_session()
    log.lines[2:4] = log.lines[3], log.lines[2]
    load(log.write(tmp_path / "main.jsonl"))
    assert [(row["subject"], row["output"], row["seconds"]) for row in stored(store, "tool")] == [
        ("Bash", "Exit code 2", 1)
    ]


def test_a_placeholder_output_makes_the_cost_a_lower_bound(load, tmp_path):
    (run,), _ = load(ClaudeLog().user("Hi").reply("a", output=1, stop=None).write(tmp_path / "main.jsonl"))
    assert run.cost_is_lower_bound


def test_api_errors_are_failed_attempts_and_own_messages_are_no_calls(load, store, tmp_path):
    log = ClaudeLog().user("Hi").add("system", subtype="api_error", error={"status": 529}).reply("a")
    log.reply("b", "No response requested.", model="<synthetic>").reply("c", "API Error: 500", model="<synthetic>")
    log.lines[-1]["isApiErrorMessage"] = True
    (run,), _ = load(log.write(tmp_path / "main.jsonl"))
    assert (run.llm_calls, run.failed_calls) == (1, 2)
    assert [row["error"] for row in stored(store, "llm")] == ['{"status":529}', "", "API Error: 500"]


@pytest.mark.parametrize(("boundary", "causes"), [("turn_duration", ["expired"]), ("microcompact_boundary", [])])
def test_a_cache_lost_to_compaction_is_not_waste(load, tmp_path, boundary, causes):
    log = ClaudeLog().user("Hi").reply("a", write=50_000).wait(600).add("system", subtype=boundary)
    (run,), _ = load(log.user("More").reply("b", write=50_100).write(tmp_path / "main.jsonl"))
    assert [finding.cause for finding in run.findings] == causes


def test_secrets_are_masked_and_steps_differ_beyond_the_cap(load, store, tmp_path):
    log = ClaudeLog().user(f"Use {SECRET}").reply("a", f"With {SECRET}")
    for ending in ("all tests passed today", "the linker could not find main"):
        log.reply(ending, tool=(ending, "Bash", {"command": f"run {SECRET}"}))
        log.result(ending, f"{SECRET} {'same ' * 5000}{ending}", error=True)
    load(log.write(tmp_path / "main.jsonl"))
    assert SECRET not in json.dumps(store.rows(dict, "SELECT * FROM spans"))
    one, other = stored(store, "tool")
    assert len(one["output"]) < 17_000 < one["result_chars"]
    assert one["fingerprint"] != other["fingerprint"]


@pytest.mark.parametrize("layout", ["agent-a1.jsonl", "main/subagents/agent-a1.jsonl", "progress", "both"])
def test_a_subagent_joins_the_run_once_with_a_cache_of_its_own(load, store, tmp_path, layout):
    subagent = ClaudeLog(agent="a1", start=START + timedelta(seconds=2)).user("Search").reply("s", write=30_000)
    log = ClaudeLog().user("Hi").reply("a", tool=("t", "Task", {}), write=40_000)
    if layout in ("progress", "both"):
        log.relay(subagent, "t")
    if layout != "progress":
        subagent.write(tmp_path / ("agent-a1.jsonl" if layout == "both" else layout))
    ClaudeLog("other", agent="a2").user("Unrelated").reply("x").write(tmp_path / "agent-a2.jsonl")
    log.wait(9).result("t", "Found", toolUseResult={"agentId": "a1"}).reply("b", read=40_000)
    (run,), _ = load(log.write(tmp_path / "main.jsonl"))
    assert (run.agent, run.llm_calls, run.findings, run.cost_is_lower_bound) == ("claude-code", 3, [], False)
    assert run.source == str(tmp_path / "main.jsonl")
    inner = stored(store, "llm")[1]
    assert (inner["agent"], inner["parent_id"]) == ("claude-code/a1", stored(store, "tool")[0]["span_id"])


def test_a_resumed_transcript_finds_the_subagents_of_its_own_session(load, tmp_path):
    log = working_session("earlier")
    log.lines += working_session("later").lines
    ClaudeLog("later", agent="a1").reply("s").write(tmp_path / "later/subagents/agent-a1.jsonl")
    runs, _ = load(log.write(tmp_path / "later.jsonl"))
    assert {run.session_id: run.llm_calls for run in runs} == {"earlier": 2, "later": 3}


def test_a_subagent_whose_file_is_gone_makes_the_cost_a_lower_bound(load, tmp_path):
    log = ClaudeLog().user("Hi").reply("a", tool=("t", "Task", {})).result("t", "Ok", toolUseResult={"agentId": "a1"})
    (run,), _ = load(log.write(tmp_path / "main.jsonl"))
    assert run.cost_is_lower_bound


def test_a_subagent_that_copies_its_parents_history_does_not_take_its_calls(load, store, tmp_path):
    log = working_session()
    log.write(tmp_path / "main.jsonl")
    subagent = ClaudeLog(agent="a1", start=log.now)
    subagent.lines = [line | {"isSidechain": True, "agentId": "a1"} for line in log.lines]
    subagent.reply("s").write(tmp_path / "main/subagents/agent-a1.jsonl")
    load(tmp_path)
    assert [row["agent"] for row in stored(store, "llm")] == ["claude-code", "claude-code", "claude-code/a1"]


def test_subagents_without_ids_are_told_apart_by_their_parents(load, store, tmp_path):
    log = ClaudeLog().user("One").user("Two").reply("a").reply("b").reply("c")
    for line, parent in zip(log.lines, [None, None, 0, 1, 2], strict=True):
        line |= {"isSidechain": True, "parentUuid": None if parent is None else log.lines[parent]["uuid"]}
    load(log.write(tmp_path / "main.jsonl"))
    a, b, c = (row["agent"] for row in stored(store, "llm"))
    assert a == c != b


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("copy", [{}, {"sessionId": "a"}, {"sessionId": "a", "forkedFrom": {"sessionId": "z"}}])
def test_a_resumed_session_does_not_count_its_history_again(load, store, tmp_path, copy, together):
    original = working_session("z")
    first = original.write(tmp_path / "z.jsonl")
    os.utime(first, (1, 1))
    resumed = ClaudeLog("a", start=original.now)
    resumed.lines = [line | copy for line in original.lines]
    second = resumed.user("Go on").reply("later").write(tmp_path / "a.jsonl")
    for paths in [[tmp_path]] if together else [[first], [second]]:
        load(*paths)
    runs = store.rows(dict, "SELECT source, llm_calls FROM runs ORDER BY started_at")
    assert runs == [{"source": str(first), "llm_calls": 2}, {"source": str(second), "llm_calls": 1}]


@pytest.mark.parametrize("opening", [{"isCompactSummary": True}, {"parentUuid": "elsewhere"}])
def test_the_newest_session_is_read_first_but_a_copy_of_part_of_one_follows_it(tmp_path, opening):
    logs = {name: ClaudeLog(name, start=START + timedelta(days)) for days, name in enumerate("bac")}
    for name, log in logs.items():
        log.user("Hi").reply(f"{name}1").user("More").reply(f"{name}2").write(tmp_path / f"{name}.jsonl")
    copy = ClaudeLog("copy").user("So far", **opening)
    copy.lines += [line | {"sessionId": "copy"} for line in logs["c"].lines[2:]]
    copy.write(tmp_path / "copy.jsonl")
    CodexLog(start=START + timedelta(hours=30)).turn("Go").write(tmp_path / "rollout.jsonl")
    read = [source.path.stem for source in survey([tmp_path], Observer()).sources]
    assert read == ["c", "rollout", "a", "b", "copy"]


@settings(derandomize=True, max_examples=8, deadline=None, suppress_health_check=list(HealthCheck))
@given(lengths=st.lists(st.integers(1, 5), max_size=3), session=st.uuids().map(str))
def test_importing_any_earlier_states_of_a_transcript_ends_in_the_same_run(load, store, tmp_path, lengths, session):
    lines = working_session(session).lines
    for length in [*lengths, len(lines), *lengths]:
        log = ClaudeLog()
        log.lines = lines[:length]
        runs, tally = load(log.write(tmp_path / "main.jsonl"))
    assert [(run.span_count, run.llm_calls, run.output_tokens) for run in runs] == [(4, 2, 169)]
    assert not lengths or (tally.new_spans, tally.updated_spans) == (0, 0)


def test_a_grown_transcript_adds_only_what_is_new(load, store, tmp_path):
    log = working_session()
    load(log.write(tmp_path / "main.jsonl"))
    before = store.rows(dict, "SELECT * FROM spans ORDER BY start_ns")
    _, tally = load(log.user("Thanks").reply("c").write(tmp_path / "main.jsonl"))
    assert (tally.new_spans, tally.updated_spans) == (2, 0)
    assert store.rows(dict, "SELECT * FROM spans ORDER BY start_ns")[:-2] == before


@pytest.mark.parametrize(
    ("result", "fields", "guards"),
    [
        ("The user doesn't want to proceed with this tool use.", {}, ["permission"]),
        ("Permission to use Bash with command rm -r a has been denied.", {}, ["permission"]),
        ("Claude requested permissions to write to a.py, but you haven't granted it yet.", {}, ["permission"]),
        ("In words of a later release", {"toolDenialKind": "automode-blocked"}, ["permission"]),
        ("PreToolUse:Bash hook error: [./check]: no", {"toolDenialKind": "permission-rule"}, ["PreToolUse:Bash"]),
        ("Hook PreToolUse:Bash denied this tool", {}, ["PreToolUse:Bash"]),
        ("Bash operation blocked by hook:\n- no", {}, ["PreToolUse:Bash"]),
        ("The user doesn't want to proceed with this tool use.", {"toolDenialKind": "interrupted"}, []),
        ("Exit code 1\nPermission to use this key was denied", {}, []),
    ],
)
def test_denials_are_guard_firings(load, store, tmp_path, result, fields, guards):
    log = ClaudeLog().user("Hi").reply("a", tool=("t", "Bash", {})).result("t", result, error=True, **fields)
    load(log.write(tmp_path / "main.jsonl"))
    firings = [(row["subject"], row["verdict"], row["reason"]) for row in stored(store, "guard")]
    assert firings == [(name, "reject", result) for name in guards]


def test_a_stop_hook_that_keeps_blocking_is_a_spiral_with_each_firing_once(load, store, tmp_path):
    log = ClaudeLog().user("Hi")
    blocked = {"type": "hook_blocking_error", "hookName": "Stop", "blockingError": {"blockingError": "Run the tests"}}
    for attempt in "abc":
        log.reply(attempt, "Done.").user("Stop hook feedback:\nRun the tests", isMeta=True)
        log.add("attachment", attachment=blocked)
        log.add("system", subtype="stop_hook_summary", hookErrors=["Run the tests"])
    log.reply("d", "Tested.").add("system", subtype="stop_hook_summary", hookErrors=[])
    log.user("Next").reply("e")
    log.add("system", subtype="stop_hook_summary", hookErrors=["Failed with non-blocking status code: oops"])
    (run,), _ = load(log.write(tmp_path / "main.jsonl"))
    assert [row["verdict"] for row in stored(store, "guard")] == ["reject"] * 3 + ["pass", "error"]
    assert [(finding.kind, finding.cause) for finding in run.findings] == [("rejection_spiral", "accepted")]


def test_damaged_lines_are_reported_and_unknown_ones_are_not(load, tmp_path, capsys):
    log = working_session().add("of-a-later-release", message=7, data=1).add("system", message="text")
    log.user("Half an emoji \ud83e").reply("bad", output=-5)
    path = log.write(tmp_path / "main.jsonl")
    path.write_text('{"type": "user", "mess\n' + path.read_text())
    (run,), tally = load(path)
    assert (run.llm_calls, run.span_count, tally.damaged) == (2, 5, 2)
    first, last = capsys.readouterr().err.splitlines()
    assert f"{path}:1: not valid JSON" in first
    assert f"{path}:10: " in last and "output_tokens" in last
