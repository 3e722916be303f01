"""ATIF, mini-swe-agent and plain lists of messages."""

import json
import os

import pytest

from spinwatch_queries.errors import UserError
from tests.collector.inputs.files.logs import START, ClaudeLog, outcomes, save, summary, totals

ASK = {"role": "user", "content": "Fix the build"}
METRICS = {"prompt_tokens": 100, "cached_tokens": 60, "completion_tokens": 10}


def kinds(run):
    return [finding.kind for finding in summary(run).findings]


def atif(*steps, **fields):
    agent = {"name": "terminus-2", "version": "2", "model_name": "openai/gpt-5"}
    return {"schema_version": "ATIF-v1.7", "session_id": "s1", "agent": agent, "steps": steps} | fields


def step(*commands, results=({"content": "make: *** No rule to make target 'all'. Stop."},), **fields):
    calls = [
        {"tool_call_id": f"c{n}", "function_name": "bash", "arguments": {"keys": c}} for n, c in enumerate(commands)
    ]
    return {"source": "agent", "tool_calls": calls, "observation": {"results": results}, "metrics": METRICS} | fields


def test_atif_without_times_and_with_reused_ids_keeps_every_step(read, tmp_path):
    (run,), _ = read(
        save(tmp_path / "t.json", atif({"source": "user", "message": "Build"}, *[step("cd a", "make")] * 6))
    )
    assert (totals(run), len(run.steps), kinds(run)) == ((6, 600, 360, 60), 6, ["no_progress"])
    assert summary(run).cost_usd == pytest.approx(6 * (40 * 1.25 + 60 * 0.125 + 10 * 10) / 1e6)


def test_atif_counts_subagents_and_sequels_but_not_copied_steps(read, tmp_path):
    stated = {"total_prompt_tokens": 300, "total_cached_tokens": 180, "total_completion_tokens": 30}
    save(tmp_path / "t.json", atif(step("a"), subagent_trajectories=[atif(step("b"))], final_metrics=stated))
    sequel = atif(step("a", is_copied_context=True), step("c"), session_id="s1-cont-1", final_metrics=stated)
    save(tmp_path / "t.cont-1.json", sequel)
    (run,), _ = read(tmp_path)
    assert totals(run) == (3, 300, 180, 30)


def test_atif_agrees_with_its_own_totals_and_cost(read, tmp_path):
    stated = {"total_prompt_tokens": 150, "total_completion_tokens": 15, "total_cost_usd": 0.75}
    steps = step("a", metrics=METRICS | {"cost_usd": 0.5}), step("b", metrics=None), {"source": 3}
    (run,), tally = read(save(tmp_path / "t.json", atif(*steps, final_metrics=stated)))
    assert (totals(run), len(run.chats), len(run.steps), tally.damaged) == ((2, 150, 60, 15), 1, 2, 1)
    assert summary(run).cost_usd == 0.75


def test_atif_keeps_its_last_call_when_its_totals_are_damaged(read, tmp_path):
    (run,), tally = read(save(tmp_path / "t.json", atif(step("a"), final_metrics={"total_prompt_tokens": "many"})))
    assert (len(run.chats), tally.damaged) == (1, 1)


def test_a_harbor_trial_is_read_from_the_agents_own_log_alone(read, tmp_path):
    save(tmp_path / "agent" / "trajectory.json", atif(step("a"), agent={"name": "claude-code"}))
    ClaudeLog().user("Hi").reply("a").write(tmp_path / "agent" / "sessions" / "main.jsonl")
    save(tmp_path / "other" / "trajectory.json", atif(step("a"), agent={"name": "claude-code"}))
    assert sorted(totals(run)[1] for run in read(tmp_path)[0]) == [3, 100]


def calling(command):
    call = {"id": "call_0", "type": "function", "function": {"name": "bash", "arguments": json.dumps({"cmd": command})}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def response(number, message):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "cost": 0.25}
    choices = [{"message": message, "finish_reason": "stop"}]
    return {"response": {"id": f"r{number}", "created": int(START.timestamp()), "choices": choices, "usage": usage}}


def mini(path, *messages):
    info = {"mini_version": "1", "config": {"model": {"model_name": "openai/gpt-5"}}}
    return save(path, {"info": info, "messages": [ASK, *messages], "instance_id": "depot-7"})


def test_mini_swe_agent_acts_through_its_text(read, tmp_path):
    messages = []
    for number, (text, result) in enumerate(
        [
            ("```bash\nls\n```", "<returncode>0</returncode>"),
            ("Hm.", "Give one action."),
            ("```bash\nx\n```", "<returncode>127</returncode>"),
        ]
    ):
        said = {"role": "assistant", "content": text}
        messages += [said | {"extra": response(number, said)}, {"role": "user", "content": result}]
    (run,), _ = read(mini(tmp_path / "a.traj.json", *messages))
    assert (totals(run), summary(run).cost_usd, summary(run).title) == ((3, 300, 0, 30), 0.75, "depot-7")
    assert outcomes(run) == [("bash", False), ("bash", True)]
    assert [run.turn(guard) for guard in run.guards] == [2]


def test_mini_swe_agent_bills_a_reply_that_it_left_out_of_the_history(read, tmp_path):
    dropped = {"role": "user", "content": "Call a tool.", "extra": {"interrupt_type": "FormatError"} | response(0, {})}
    result = {"role": "tool", "tool_call_id": "call_0", "content": "no", "extra": {"returncode": 1}}
    path = mini(tmp_path / "a.traj.json", dropped, calling("x") | {"extra": response(1, calling("x"))}, result)
    (run,), _ = read(path)
    assert (totals(run)[:2], outcomes(run), len(run.guards)) == ((2, 200), [("bash", True)], 1)
    assert [[segment[0] for segment in call.segments.split()] for call in run.calls] == [["U"], ["U", "U"]]


LOOP = [ASK, *[calling("make"), {"role": "tool", "tool_call_id": "call_0", "content": "Error: no rule for all"}] * 6]


@pytest.mark.parametrize(
    "text",
    [json.dumps(LOOP), json.dumps({"messages": LOOP}, indent=1), "\n".join(map(json.dumps, LOOP))],
    ids=["array", "request", "lines"],
)
def test_a_list_of_messages_shows_a_loop_and_its_cost_is_unknown(read, tmp_path, text):
    (tmp_path / "chat.json").write_text(text)
    (run,), _ = read(tmp_path / "chat.json")
    assert (len(run.calls), len(run.steps), kinds(run)) == (6, 6, ["no_progress"])
    assert (summary(run).input_tokens, summary(run).cost_usd, summary(run).title) == (None, None, "Fix the build")


def test_each_conversation_of_a_set_is_a_run_and_a_reply_can_be_several_items(read, tmp_path):
    call = {"type": "function_call", "call_id": "c", "name": "ls", "arguments": "{}"}
    items = [ASK, {"type": "reasoning"}, call, {"type": "function_call_output", "call_id": "c", "output": "a"}]
    (tmp_path / "set.jsonl").write_text((json.dumps({"messages": items}) + "\n") * 2)
    assert [(len(run.calls), outcomes(run)) for run in read(tmp_path / "set.jsonl")[0]] == [(1, [("ls", False)])] * 2


def test_a_file_without_times_is_not_stored_again_when_it_is_touched(load, tmp_path):
    load(path := save(tmp_path / "chat.json", LOOP))
    os.utime(path, (path.stat().st_mtime + 200_000,) * 2)
    _, tally = load(path)
    assert (tally.new_spans, tally.updated_spans) == (0, 0)


def test_a_loop_of_actions_in_text_is_found_in_a_list_of_messages(read, tmp_path):
    turn = [{"role": "assistant", "content": "Action: open drawer 1"}, {"role": "user", "content": "Nothing happens."}]
    (run,), tally = read(save(tmp_path / "chat.json", [ASK, *turn * 7, {"role": "narrator", "content": "The end."}]))
    assert (len(run.calls), kinds(run), tally.damaged) == (7, ["no_progress"], 1)


def test_counts_that_were_saved_as_text_are_the_same_counts(read, tmp_path):
    as_text = step("a", metrics={name: str(count) for name, count in METRICS.items()})
    (run,), tally = read(save(tmp_path / "t.json", atif(as_text, step("b", metrics={"prompt_tokens": "many"}))))
    assert (totals(run), tally.damaged) == ((1, 100, 60, 10), 1)


def test_messages_whose_results_are_in_an_unknown_form_are_refused(read, tmp_path):
    asks = {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "read", "input": {}}]}
    with pytest.raises(UserError, match="no results in a form that is known"):
        read(save(tmp_path / "history.json", [ASK, *[asks, {"role": "user", "content": "[read] Result: ok"}] * 2]))
