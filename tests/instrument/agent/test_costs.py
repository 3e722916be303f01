"""What a real SDK's calls cost, from the request to the run's summary."""

import socket

import anthropic
import openai
import pytest

import spinwatch
from spinwatch_queries import units
from spinwatch_queries.analysis.pipeline import analyse_runs
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.reads.runs import latest_runs
from tests.collector.inputs.files.rows import read_files
from tests.instrument.provider import KEY, claude, user, whole

TOOLS = [{"name": "look", "description": "Looks a thing up. " * 200, "input_schema": {"type": "object"}}]


@pytest.fixture
def summary(recorded, store):
    def of(agent):
        with spinwatch.run("agent"):
            agent()
        spinwatch.flush()
        spans, texts = read_files(recorded.path)
        recorded.path.write_text("")
        store.insert("span_rows", spans)
        store.insert("texts", texts)
        analyse_runs(store, {spans[0].run_id}, AnalysisSettings())
        return next(run for run in latest_runs(store, None) if run.run_id == spans[0].run_id)

    return of


def ask(provider, model="claude-sonnet-4-5", **request):
    request = {"messages": [user("Hello.")]} | request
    return provider.anthropic.beta.messages.create(model=model, max_tokens=100, **request)


def test_a_thread_has_the_findings_and_the_bill_of_the_same_conversation_sent_whole(provider, summary):
    def agent(threaded):
        history, previous = [user("Audit the depots.")], None
        for turn in range(5):
            use = {"type": "tool_use", "id": f"use_{turn}", "name": "look", "input": {"depot": turn}}
            read = 2000 + 1000 * turn if turn else 0
            usage = {"input_tokens": 3, "output_tokens": 20, "cache_read_input_tokens": read}
            usage["cache_creation_input_tokens"] = 3000 + 1000 * turn - read
            provider.will_answer(claude(use, usage=usage, stop_reason="tool_use"))
            request = {"messages": history, "system": "Follow the rules. " * 400, "tools": TOOLS}
            if threaded and previous:
                request = {"messages": history[-1:], "thread": {"type": "continue", "previous_message_id": previous}}
            previous = ask(provider, cache_control={"type": "ephemeral"}, **request).id
            found = " ".join(f"parcel{turn}x{number}" for number in range(300))
            result = {"type": "tool_result", "tool_use_id": use["id"], "content": found}
            history = [*history, {"role": "assistant", "content": [use]}, user([result])]

    sent_whole, threaded = summary(lambda: agent(False)), summary(lambda: agent(True))
    assert threaded.findings == sent_whole.findings == []
    assert threaded.cost_usd == pytest.approx(sent_whole.cost_usd)
    parts = [{line.part: line.usd for line in run.bill if line.usd > 0.001} for run in (threaded, sent_whole)]
    assert parts[0] == pytest.approx(parts[1], rel=0.1)


def test_searches_have_a_line_in_the_bill_and_count_against_a_budget(provider, summary):
    usage = {"input_tokens": 100, "output_tokens": 100, "server_tool_use": {"web_search_requests": 3}}
    provider.default = lambda body: claude(usage=usage)
    run = summary(lambda: ask(provider))
    assert (units.cost(run), run.cost_usd) == ("$0.032", pytest.approx(0.0318))
    assert (run.bill[0].part, run.bill[0].usd) == ("fees", pytest.approx(0.03))
    provider.requests.clear()
    with pytest.raises(spinwatch.Stopped), spinwatch.run("agent", max_cost=0.1):
        for _ in range(10):
            ask(provider)
    assert len(provider.requests) == 4


def test_an_unlisted_release_is_an_estimate_that_a_budget_counts(provider, summary):
    usage = {"input_tokens": 500, "output_tokens": 10_000}
    provider.default = lambda body: claude(usage=usage, model="claude-sonnet-4-9")
    run = summary(lambda: ask(provider, "claude-sonnet-4-9"))
    assert (units.cost(run), run.cost_note) == ("≈ $0.15", "claude-sonnet-4-9 is priced as claude-sonnet-4-6")
    assert all(line.estimated for line in run.bill)
    with pytest.raises(spinwatch.Stopped, match=r"0\.30"), spinwatch.run("agent", max_cost=0.2):
        for _ in range(10):
            ask(provider, "claude-sonnet-4-9")


@pytest.mark.parametrize("limit", [{"max_cost": 0.04}, {"max_tokens": 2500}])
@pytest.mark.parametrize("listening", [True, False])
def test_a_budget_is_charged_for_attempts_that_were_sent_and_timed_out(provider, recorded, limit, listening):
    """Each is taken to have written 1,000 tokens, for $0.015."""
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        url, errors = f"http://127.0.0.1:{silent.getsockname()[1]}", []
        client = provider.anthropic.with_options(base_url=url, timeout=0.2, max_retries=0)
        with spinwatch.run("agent", **limit):
            for _ in range(4):
                with pytest.raises(anthropic.AnthropicError) as error:
                    client.messages.create(model="claude-sonnet-4-6", max_tokens=2000, messages=[user("Hi")])
                errors.append(error.value)
    assert [isinstance(error, spinwatch.Stopped) for error in errors] == [False, False, False, listening]


@pytest.mark.parametrize("sdk", [anthropic, openai])
def test_an_attempt_that_was_sent_and_timed_out_makes_a_lower_bound(provider, summary, sdk):
    def agent(listening):
        with socket.socket() as silent, pytest.raises(sdk.APIConnectionError):
            silent.bind(("127.0.0.1", 0))
            if listening:
                silent.listen()
            options = {"base_url": f"http://127.0.0.1:{silent.getsockname()[1]}", "timeout": 0.2, "max_retries": 0}
            client = provider.anthropic.with_options(**options).messages
            if sdk is openai:
                client = openai.OpenAI(api_key=KEY, **options).chat.completions
            client.create(model="gpt-4o" if sdk is openai else "claude-sonnet-4-5", max_tokens=9, messages=[user("Hi")])
        provider.will_answer(whole({"error": {"message": "Request timeout"}}, 429), claude())
        ask(provider)

    timed_out, refused = summary(lambda: agent(True)), summary(lambda: agent(False))
    assert (timed_out.cost_is_lower_bound, refused.cost_is_lower_bound) == (True, False)
    assert timed_out.cost_note == "an attempt that got no reply may have been billed"
