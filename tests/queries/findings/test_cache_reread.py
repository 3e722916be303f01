from functools import partial

import pytest

from spinwatch.core.segments import RequestedTool
from spinwatch_queries.analysis.pipeline import analyse_runs
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.reads import runs
from spinwatch_queries.reads.scope import ANY_FINDING, ReadScope, Selection
from tests.queries.script import Script, history, prompt

KIND = "cache_reread"
CLAUDE = {"model": "claude-sonnet-4-5"}


def warmed(**fields):
    """Three turns that hit the cache, the last of 22,000 tokens."""
    script = Script()
    for turn, cached in enumerate([0, 20_000, 21_000]):
        script.call(f"T S U {history(turn)}", 20_000 + 1000 * turn, cached, **fields)
    return script


@pytest.mark.parametrize(
    ("words", "fields", "cause", "index"),
    [
        (f"T2 S U {history(3)}", {}, "tools_changed", 0),
        (f"T S2 U {history(3)}", {}, "system_changed", 1),
        ("T S U A0 Rshort A1 R1 A2 R2", {}, "messages_changed", 4),
        ("T S U A0 R0 Swarning A1 R1 A2 R2", {}, "messages_changed", 5),
        (f"T S U {history(3)}", {"model": "other"}, "model_changed", None),
        (f"T S U {history(3)}", {"settings_hash": "x"}, "settings_changed", None),
        (f"T S U {history(3)}", {"cache_miss_reason": "reasoning_effort_changed"}, "settings_changed", None),
        (f"T S U {history(3)}", {}, "provider_missed", None),
    ],
)
def test_causes(words, fields, cause, index):
    script = warmed()
    earlier, call = script.spans[-1], script.call(words, 23_000, 1000, **fields)
    [finding] = script.findings(KIND)
    assert (finding.cause, finding.segment_index, finding.wasted_tokens) == (cause, index, 21_000)
    assert (finding.span_ids, finding.earlier_span_id) == ([call.span_id], earlier.span_id)


@pytest.mark.parametrize(
    ("words", "old", "new"),
    [
        (f"T S U2 {history(3)}", "U", "U2"),
        (f"T S Uwarning U {history(3)}", "", "Uwarning"),
        ("T S U A1 R1 A2 R2", "A0", ""),
    ],
)
def test_the_first_changed_segment(words, old, new):
    script = warmed()
    script.call(words, 23_000, 0)
    [finding] = script.findings(KIND)
    assert (finding.old_segment, finding.new_segment) == (prompt(old), prompt(new))


@pytest.mark.parametrize(
    ("fields", "idle", "cause"),
    [
        (CLAUDE, 290, "provider_missed"),
        (CLAUDE, 310, "expired"),
        (CLAUDE | {"long_cache_write_tokens": 1000}, 3000, "provider_missed"),
        (CLAUDE | {"cache_ttl_seconds": 3600}, 3700, "expired"),
        ({"model": "gpt-4o"}, 1000, "expired"),
        ({"model": "gpt-5-mini"}, 1000, "expired"),
        ({"model": "gpt-5.4"}, 80_000, "evicted"),
        ({"model": "gpt-5.4"}, 90_000, "expired"),
        ({"model": "gpt-5.4", "provider": "azure.ai.openai"}, 1000, "expired"),
        ({"model": "gpt-5.6"}, 1000, "evicted"),
        ({"model": "gpt-5.6"}, 2000, "expired"),
        ({"model": "local"}, 100_000, "evicted"),
        ({"model": "local", "provider": "ollama"}, 400, "expired"),
    ],
)
def test_each_providers_lifetime(fields, idle, cause):
    script = warmed(**fields)
    script.now += idle
    script.call(f"T S U {history(3)}", 23_000, 0, **fields)
    assert script.causes(KIND) == [cause]


def test_a_local_model_whose_name_contains_opus_gets_its_own_servers_advice():
    fields = {"model": "octopus-v2", "provider": "ollama", "server": "localhost"}
    script = warmed(**fields)
    script.now += 400
    script.call(f"T S U {history(3)}", 23_000, 0, **fields)
    [finding] = script.summary().findings
    assert "OLLAMA_KEEP_ALIVE" in finding.fix and "cache_control" not in finding.fix


@pytest.mark.parametrize(("model", "causes"), [("claude-sonnet-4-5", ["not_enabled"]), ("claude-haiku-4-5", [])])
def test_caching_that_was_never_asked_for_counts_above_the_providers_minimum(model, causes):
    script = Script()
    for turn in range(2):
        script.call(f"S U {history(turn)}", 3000 + turn, 0, model=model, cache_write_tokens=0)
    assert script.causes(KIND) == causes


@pytest.mark.parametrize(
    ("words", "tokens", "cached", "fields"),
    [
        (f"T S U {history(3)}", 60_000, 22_000, {}),  # a large new result
        (f"T S U {history(3)}", 23_000, 20_001, {}),  # under 2,000 tokens
        (f"T S U {history(3)}", 23_000, None, {}),  # no count and no edit
        ("T S Usummary A1 R1", 10_000, 0, {}),
        ("T S Usummary A1 R1", 20_000, 0, {"compacted": True}),
        ("T S Usummary R1", 21_000, 12_000, {}),  # a summary behind a long system prompt
        ("T S Uanother", 23_000, 1000, {}),  # a subagent with the same system prompt
        ("Sjudge U", 23_000, 0, {}),  # a side call about the same document
    ],
)
def test_what_is_no_reread(words, tokens, cached, fields):
    script = warmed()
    script.call(words, tokens, cached, **fields)
    assert not script.findings(KIND)


def test_an_unfilled_block_is_not_a_miss():
    script = warmed(model="gemini-3-pro")
    script.call(f"T S U {history(3)}", 23_000, 18_500, model="gemini-3-pro")
    assert not script.findings(KIND)


def test_a_side_call_on_the_history_does_not_become_the_baseline():
    script = warmed()
    script.call(f"T S U {history(2)} Ureview", 30_000, 22_000)
    script.call(f"T S U {history(3)}", 31_000, 22_000)
    assert not script.findings(KIND)


@pytest.mark.parametrize(("cached", "causes"), [(21_000, []), (0, ["expired"])])
def test_a_last_message_that_is_replaced_each_turn_is_no_edit(cached, causes):
    script = Script()
    script.call(f"S U {history(1)} Uscreen1", 26_000, 20_000, **CLAUDE)
    script.now += 400
    script.call(f"S U {history(2)} Uscreen2", 27_000, cached, **CLAUDE)
    assert script.causes(KIND) == causes


def test_the_same_examples_before_other_questions_are_other_conversations():
    script = Script()
    for question in range(4):
        script.call(f"S Uexample Aexample U{question}", 9000, 1000)
    assert not script.findings(KIND)


def test_parallel_calls_cannot_read_each_others_cache():
    script = Script()
    for _ in range(3):
        script.now = 0
        script.call("S U", 20_000, 0)
    assert not script.findings(KIND)


def test_without_hashes_each_agent_is_compared_with_itself():
    script = Script()
    script.call("", 20_000, 0)
    with script.inside("tool", subject="delegate"):
        script.call("", 18_000, 0)
        script.call("", 19_000, 18_000)
    script.call("", 21_000, 0)
    [finding] = script.findings(KIND)
    assert (finding.first_turn, finding.wasted_tokens) == (4, 20_000)


def test_without_hashes_a_loop_over_documents_is_no_conversation():
    script = Script()
    for tokens in [9000, 7000, 8000, 6000, 9000, 8500]:
        script.call("", tokens, 0)
    assert not script.findings(KIND)


@pytest.mark.parametrize(("words", "cause"), [("S R", "provider_missed"), ("S2 R", "system_changed"), ("", "unknown")])
def test_a_history_that_the_provider_holds_is_followed_by_response_id(words, cause):
    script = Script()
    script.call("S U", 20_000, 0, response_id="one")
    script.call(words, 21_000, 0, previous_response_id="one")
    assert script.causes(KIND) == [cause]


@pytest.mark.parametrize(("words", "tokens"), [(f"S2 U {history(3)}", [22_000]), ("S U A0 R0 A1 Rx A2 R2", [])])
def test_with_no_cache_count_an_edit_is_an_estimate_of_what_follows_it(words, tokens):
    script = Script()
    for turn in range(3):
        script.call(f"S U {history(turn)}", 20_000 + 1000 * turn)
    script.call(words, 23_000)
    assert [(f.wasted_tokens, f.estimated) for f in script.findings(KIND)] == [(count, True) for count in tokens]


@pytest.mark.parametrize("words", ["S2 U", "S Uwarned"])
def test_a_correction_links_to_its_rejection(words):
    script = Script()
    script.call("S U", 20_000, 0)
    rejection = script.guard("quote")
    script.call(words, 20_100, 0)
    [finding] = script.findings(KIND)
    assert finding.rejection_span_id == rejection.span_id
    assert finding.fix.startswith("Append a guard's warning") and finding.fix.endswith("the quote guard.")


@pytest.mark.parametrize(
    ("fields", "usd", "seconds", "estimated"),
    [
        ({"miss_usd_per_token": 1e-6}, 0.022, 8.8, True),
        ({"prefill_seconds": 5.0, "cost_source": "hourly"}, 0.1 * 4.4 / 12, 4.4, False),
        ({"miss_usd_per_token": 1.0, "output_tokens": 5000}, 0.1, 0, True),
        ({"cost_usd": None}, None, 8.8, True),
    ],
)
def test_waste(fields, usd, seconds, estimated):
    script = warmed()
    script.call(f"T S2 U {history(3)}", 25_000, 0, seconds=12, **fields)
    [finding] = script.findings(KIND)
    assert (finding.wasted_usd, finding.wasted_seconds, finding.estimated) == pytest.approx((usd, seconds, estimated))


def test_a_short_window_that_slides():
    script = Script()
    script.call("S U1 A1 U2", 20_000, 0)
    script.call("S U2 A2 U3", 20_000, 1000)
    assert script.causes(KIND) == ["messages_changed"]


def transcript(program, model):
    """One question that took four calls with thinking: 20,000 tokens at its start and 50,000 at its end."""
    script = Script(scope="spinwatch.transcript", service=program)
    script.call = partial(script.call, model=model, requested_tools=(RequestedTool("", "read"),))
    for turn, tokens in enumerate(range(20_000, 60_000, 10_000)):
        written = {"cache_write_tokens": 10_000 if turn else tokens} if program == "claude-code" else {}
        script.call("", tokens, turn and tokens - 10_000, preceded_by=("thinking",) * bool(turn), **written)
    return script


CLAUDE_CODE, OLD_CLAUDE_CODE = ("claude-code", "claude-opus-4-6"), ("claude-code", "claude-sonnet-4-5")
CODEX = "codex", "gpt-5.5"
ASKED = {"preceded_by": ("thinking", "user_message")}


@pytest.mark.parametrize(
    ("who", "idle", "cached", "fields", "cause", "words", "beyond_control"),
    [
        (CLAUDE_CODE, 0, 9000, {"preceded_by": ("resume",)}, "resumed", "--input-format", False),
        (CLAUDE_CODE, 0, 9000, {"loaded_tools": ("TaskCreate",)}, "tools_changed", "TaskCreate", False),
        (CLAUDE_CODE, 0, 9000, {"cache_miss_reason": "system_changed"}, "system_changed", "cannot change", True),
        (CLAUDE_CODE, 0, 9000, {"cache_miss_reason": "unavailable"}, "unknown", "wrap -- claude", False),
        (CLAUDE_CODE, 0, 9000, ASKED, "unknown", "at a new user message", False),  # this model keeps its thinking
        (OLD_CLAUDE_CODE, 0, 9000, ASKED, "thinking_dropped", "cannot change this in Claude Code", True),
        (OLD_CLAUDE_CODE, 0, 40_000, ASKED, "unknown", "does not show", False),  # read past the first thought
        (CLAUDE_CODE, 0, 20_000, ASKED, "thinking_dropped", "own doing", True),  # read exactly as far as it
        (CLAUDE_CODE, 0, 9000, {"tokens": 45_000}, "prompt_shrank", "shrank by 5,000", True),
        (CLAUDE_CODE, 900, 0, {}, "expired", "ENABLE_PROMPT_CACHING_1H", False),
        (CLAUDE_CODE, 5000, 0, {}, "expired", "/compact", False),
        (CLAUDE_CODE, 900, 0, {"cache_miss_reason": "tools_changed"}, "expired", "Connect MCP servers", False),
        (CODEX, 0, 19_968, ASKED, "thinking_dropped", "GPT-5.6", True),
        (CODEX, 0, 0, {}, "provider_missed", "nothing to change", True),
        (CODEX, 3000, 3456, ASKED, "evicted", "/compact", False),
        (CODEX, 0, 0, {"preceded_by": ("reconfigured",)}, "unknown", "wrap -- codex", False),
        (CODEX, 0, 0, {"settings_hash": "high"}, "settings_changed", "reasoning effort changed", False),
    ],
)
def test_a_transcript_names_only_what_it_shows(who, idle, cached, fields, cause, words, beyond_control):
    script = transcript(*who)
    script.now += idle
    script.call("", **{"tokens": 51_000, "cached": cached} | fields)
    [finding] = script.findings(KIND)
    assert (finding.cause, finding.beyond_control) == (cause, beyond_control)
    assert words in f"{finding.summary} {finding.fix}"
    assert "spinwatch.auto" not in finding.fix


def test_pauses_share_a_fingerprint_only_where_they_share_a_fix():
    def after(*pauses):
        script = transcript(*CLAUDE_CODE)
        for turn, idle in enumerate(pauses):
            script.now += idle
            script.call("", 51_000 + turn, 0, cache_write_tokens=51_000 + turn)
        return {(finding.fingerprint, finding.fix) for finding in script.findings(KIND)}

    [(mixed, fix)], [(long, other_fix)] = after(900, 900, 5000), after(5000)
    assert mixed != long
    assert "ENABLE_PROMPT_CACHING_1H" in fix and "/compact" in fix and "ENABLE_PROMPT_CACHING_1H" not in other_fix
    assert "what-if --cache-ttl 1h" in fix  # The plan weighs every session, and may advise the opposite.


def test_what_the_reader_cannot_change_is_listed_but_is_in_no_verdict():
    script = transcript(*CODEX)
    script.call("", 51_000, 0, miss_usd_per_token=2e-6)
    summary = script.summary()
    assert ([f.minor for f in summary.findings], summary.verdict, summary.needs_attention) == ([True], "", False)
    script.call("", 52_000, 21_000, settings_hash="high", miss_usd_per_token=2e-6)
    summary = script.summary()
    assert "reasoning effort" in summary.verdict and "provider" not in summary.verdict
    assert "$0.060 of $0.60" in summary.verdict and summary.wasted_usd == pytest.approx(0.16)


@pytest.mark.parametrize(("misses", "minor"), [(1, []), (4, [True] * 4), (12, [False] * 12)])
def test_a_fault_is_judged_by_its_total(misses, minor):
    script = transcript(*CLAUDE_CODE)
    for turn in range(misses):
        script.call("", 50_001 + turn, 47_000, cost_usd=0.02, miss_usd_per_token=3e-6)
    assert [finding.minor for finding in script.findings(KIND)] == minor


def small_rewrite(run_id, turn, **fields):
    script = Script(run_id, turn * 20, "gpt-5", session_id="chat")
    script.call(f"S{turn} U {history(turn)}", 1500 + turn, 0, cost_usd=0.006, miss_usd_per_token=3e-6, **fields)
    return script


def analyse_together(store, *scripts):
    store.insert("span_rows", [span for script in scripts for span in script.spans])
    analyse_runs(store, [script.spans[0].run_id for script in scripts], AnalysisSettings())


def test_small_rewrites_add_up_over_an_agent_s_runs(store):
    for turn in range(14):
        analyse_together(store, small_rewrite(f"run{turn:02}", turn).end())
    assert store.column("SELECT minor FROM findings ORDER BY run_id") == [True] * 11 + [False] * 2
    flagged = runs.top(store, ReadScope(), Selection(finding=ANY_FINDING), 20)
    assert [run.run_id for run in flagged if "system prompt changed" in run.verdict] == ["run13", "run12"]
    assert len(flagged) == 2


def test_a_run_that_turns_out_to_be_a_copy_leaves_the_week_s_total(store):
    for turn in range(12):
        analyse_together(store, small_rewrite(f"run{turn:02}", turn))
    analyse_together(store, small_rewrite("run11", 11, recorded_in="original"), small_rewrite("original", 11))
    assert store.column("SELECT minor FROM findings WHERE run_id IN ('run11', 'original')") == [True]


def test_a_search_for_tools_is_the_cause_of_the_miss_after_it():
    script = transcript(*OLD_CLAUDE_CODE)
    script.tool("ToolSearch")
    script.call("", 51_000, 9000)
    [finding] = script.findings(KIND)
    assert (finding.cause, "ENABLE_TOOL_SEARCH" in finding.fix) == ("tools_changed", True)


@pytest.mark.parametrize(("tool_seconds", "cause"), [(0.001, "expired"), (1, "unknown")])
def test_where_tools_have_no_time_a_long_call_hides_a_pause(tool_seconds, cause):
    script = transcript(*CLAUDE_CODE)
    script.tool("build", seconds=tool_seconds)
    script.call("", 51_000, 0, seconds=900)
    assert script.causes(KIND) == [cause]


def test_a_prompt_that_grew_is_not_said_to_shrink():
    script = transcript(*CODEX)
    script.call("", 45_000, 44_000)
    script.call("", 56_000, 20_000, passes=2, context_tokens=None)
    script.call("", 57_000, 3000, preceded_by=("hosted_tool",))
    assert set(script.causes(KIND)) == {"provider_missed"}


@pytest.mark.parametrize(("cached", "cause"), [(3456, "evicted"), (35_000, "provider_missed")])
def test_a_cache_that_kept_some_of_the_history_was_not_evicted(cached, cause):
    script = transcript(*CODEX)
    script.now += 3000
    script.call("", 51_000, cached)
    assert script.causes(KIND) == [cause]


def test_a_tail_that_claude_code_left_unmarked_is_no_reread():
    script = transcript(*CLAUDE_CODE)
    script.call("", 70_000, 50_000, cache_write_tokens=12_000)
    script.call("", 71_000, 62_000, cache_write_tokens=9000)
    assert not script.findings(KIND)


@pytest.mark.parametrize("summed", [{"passes": 3}, {"passes": 3, "context_tokens": 24_000}])
@pytest.mark.parametrize(("cached", "causes"), [(23_000, []), (0, ["provider_missed"])])
def test_usage_that_sums_several_passes_is_not_the_prompts_size(summed, cached, causes):
    script = warmed(**CLAUDE)
    script.call(f"T S U {history(3)}", 70_000, 68_000, **CLAUDE, **summed)
    script.call(f"T S U {history(4)}", 40_000, cached, **CLAUDE)
    assert script.causes(KIND) == causes


def test_a_prompt_that_shrinks_while_the_request_grows_was_trimmed_by_the_server():
    script = warmed()
    script.call(f"T S U {history(3)}", 15_000, 1000)
    assert script.causes(KIND) == ["prompt_shrank"]


def test_the_provider_is_not_blamed_when_the_tools_were_not_recorded():
    script = Script()
    for turn in range(2):
        script.call(f"S U {history(turn)}", 20_000, 0, requested_tools=(RequestedTool("", "read"),))
    assert script.causes(KIND) == ["unknown"]


def test_caching_is_rightly_off_when_no_cache_would_outlast_the_pauses():
    script = Script()
    for turn in range(3):
        script.call(f"S U {history(turn)}", 20_000, 0, cache_requested=False, **CLAUDE)
        script.now += 5000
    assert not script.findings(KIND)


def test_zero_counts_do_not_prove_that_claude_code_had_caching_off():
    script = Script(service="claude-code")
    for turn in range(2):
        script.call(f"T S U {history(turn)}", 20_000 + 1000 * turn, 0, cache_write_tokens=0, **CLAUDE)
    [finding] = script.findings(KIND)
    assert finding.cause == "unknown"
    assert "DISABLE_PROMPT_CACHING" in finding.fix
