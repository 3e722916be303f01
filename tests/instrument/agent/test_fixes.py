"""Each fix for a re-read is tried on a real SDK: with it applied, the finding goes and the provider's bill falls."""

import itertools
import json
import time
from contextlib import contextmanager
from functools import cache

import anthropic
import openai
import pytest

import spinwatch
from spinwatch_queries.analysis.pipeline import analyse_runs
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.findings.kinds import cache_reread
from spinwatch_queries.reads.runs import latest_runs
from tests.caching_provider import CachingProvider, prose
from tests.collector.inputs.files.rows import read_files
from tests.conftest import empty_store

RULES = prose("rules", 4000)
MARKER = {"type": "ephemeral"}
LOCAL = "qwen3-32b.gguf"
CASES = {}


def case(cause, says, fix):
    """An agent takes `fixed`, and then does what the fix tells it to."""

    def register(agent):
        CASES[agent.__name__] = agent, cause, says, fix
        return agent

    return register


def tool(name):
    return {"name": name, "description": prose(name, 1500), "input_schema": {"type": "object"}}


def marked(text, **marker):
    return [{"type": "text", "text": text, "cache_control": MARKER | marker}]


def user(content):
    return {"role": "user", "content": content}


@cache
def client(sdk):
    """Shared, because making one loads every certificate."""
    return sdk(base_url="http://127.0.0.1", api_key="made-up")


class Bench:
    def __init__(self, provider):
        self.provider, self.history, self._results = provider, [user("Audit the depots.")], itertools.count()
        self.claude = client(anthropic.Anthropic).with_options(base_url=provider.url).messages
        self.openai = client(openai.OpenAI).with_options(base_url=f"{provider.url}/v1")

    def result(self, tokens=2500):
        return prose(next(self._results), tokens)

    def step(self, calls=1, thinking="", messages=None, model="claude-sonnet-4-6", **request):
        self.provider.will_say("" if calls else "Done.", [("look", {"to": "b", "at": "a"})] * calls, thinking)
        request = {"system": RULES, "tools": [tool("look")], "cache_control": MARKER} | request
        request = {key: value for key, value in request.items() if value is not None}
        reply = self.claude.create(model=model, max_tokens=99, messages=messages or self.history, **request)
        blocks = [block.model_dump(exclude_none=True) for block in reply.content]
        self.history.append({"role": "assistant", "content": blocks})
        results = [
            {"type": "tool_result", "tool_use_id": block["id"], "content": self.result(2500 // calls)}
            for block in blocks
            if block["type"] == "tool_use"
        ]
        self.history += [user(results)] * bool(results)

    def chat(self, calls=1, thinking="", model="gpt-5", messages=None, system=RULES, **request):
        self.provider.will_say("" if calls else "Done.", [("look", {})] * calls, thinking)
        sent = [{"role": "system", "content": system}, *(messages or self.history)]
        tools = [{"type": "function", "function": {"name": "look"}}]
        reply = self.openai.chat.completions.create(model=model, messages=sent, tools=tools, extra_body=request)
        if not messages:
            self.history.append(reply.choices[0].message.model_dump(exclude_none=True))
            for call in reply.choices[0].message.tool_calls or ():
                self.history.append({"role": "tool", "tool_call_id": call.id, "content": self.result()})

    def respond(self, calls, **request):
        self.provider.will_say("" if calls else "Done.", [("look", {})] * calls, thinking="weighing it")
        tools = [{"type": "function", "name": "look"}]
        reply = self.openai.responses.create(
            model="gpt-5.4", instructions=RULES, input=self.history, tools=tools, extra_body=request
        )
        self.history += [item.model_dump(exclude_none=True) for item in reply.output]
        for call in (item for item in reply.output if item.type == "function_call"):
            self.history.append({"type": "function_call_output", "call_id": call.call_id, "output": self.result()})

    @contextmanager
    def conversation(self, question):
        self.history = [user(question)]
        with spinwatch.run("helpdesk"):
            yield


@case("system_changed", 'system prompt changed ("It is 10:00." became "It is 10:01.")', "in the newest message")
def clock(bench, fixed):
    for minute in range(3):
        now = f"It is 10:0{minute}."
        bench.history += [user(now)] * fixed
        bench.chat(system=RULES if fixed else f"{now}\n{RULES}")


@case("not_enabled", "system prompt changed", "so turn it on last")
def clock_and_no_caching(bench, fixed):
    for minute in range(3):
        bench.step(**{} if fixed else {"system": f"It is 10:0{minute}.\n{RULES}", "cache_control": None})


@case("tools_changed", "tools came in another order, and the system prompt changed", "Sort the tools")
def tool_order_and_clock(bench, fixed):
    for turn in range(3):
        tools = [tool("look"), tool("send")][:: 1 if fixed else (-1) ** turn]
        bench.step(tools=tools, system=RULES if fixed else f"{RULES}\nTurn {turn}.")


@case("not_enabled", "not turned on", "on the last message")
def no_caching(bench, fixed):
    for _ in range(3):
        bench.step(cache_control=MARKER if fixed else None)


@case("not_enabled", "for the history", "on the last message of every call")
def only_the_system_prompt_is_marked(bench, fixed):
    for _ in range(5):
        bench.step(system=marked(RULES), cache_control=MARKER if fixed else None)


@case("not_enabled", "not turned on", '"ttl": "1h"')
def no_caching_and_pauses(bench, fixed):
    for _ in range(7):
        bench.step(cache_control=MARKER | {"ttl": "1h"} if fixed else None)
        bench.provider.now += 600


@case("expired", "after 10 min idle", '"ttl": "1h"')
def pauses(bench, fixed):
    for _ in range(4):
        bench.step(cache_control=MARKER | {"ttl": "1h"} if fixed else MARKER)
        bench.provider.now += 600


@case("tools_changed", "the tool list gained refund", "This concerns refund")
def tool_loaded(bench, fixed):
    for turn in range(3):
        bench.step(tools=[tool("look")] + [tool("refund")] * (fixed or turn == 2))


@case("model_changed", "from claude-sonnet-4-6 to claude-sonnet-5", "one model")
def model_switched(bench, fixed):
    for turn in range(3):
        bench.step(model="claude-sonnet-5" if turn == 2 and not fixed else "claude-sonnet-4-6")


@case("messages_changed", "keys in another order", "store it as text")
def key_order(bench, fixed):
    for turn in range(4):
        if turn == 3:
            for message in bench.history[1::2]:
                use = message["content"][0]
                use["input"] = json.loads(json.dumps(use["input"], sort_keys=not fixed))
        bench.step()


@case("messages_changed", "the result of look in message 4 was shortened", "before it is first sent")
def old_results_cleared(bench, fixed):
    for turn in range(4):
        if (fixed and turn == 1) or (not fixed and turn == 3):
            bench.history[2]["content"][0]["content"] = "[cleared]"
        bench.step()


@case("messages_changed", "message 3 was removed", "rarely and by a lot")
def sliding_window(bench, fixed):
    for turn in range(12):
        if turn == 7 if fixed else len(bench.history) > 11:
            del bench.history[1 : -2 if fixed else 3]
        bench.chat()


@case("messages_changed", "holds the cache breakpoint", "on the message before")
def moving_reminder(bench, fixed):
    bench.step()
    for turn in range(3):
        messages = json.loads(json.dumps(bench.history))
        messages[-1]["content"][-1] |= {"cache_control": MARKER} if fixed else {}
        bench.step(messages=[*messages, user(f"{turn} steps are done.")], cache_control=None if fixed else MARKER)


@case("messages_changed", "thinking was not sent back", "exactly as it came")
def thinking_stripped(bench, fixed):
    for turn in range(4):
        if turn == 3 and not fixed:
            for message in bench.history[1::2]:
                del message["content"][0]
        bench.step(thinking="weighing it")


@case("lookback", "added 24 blocks", "a second `cache_control` marker")
def many_tools_at_once(bench, fixed):
    bench.step()
    bench.step(calls=12)
    bench.history[-3]["content"][-1] |= {"cache_control": MARKER} if fixed else {}
    bench.step()


def two_questions(step, bench):
    for calls in (1, 1, 1, 0):
        step(calls)
    bench.history.append(user("And the routes?"))
    step(0)


@case("thinking_dropped", "the API dropped the last turn's thinking", "clear_thinking_20251015")
def api_drops_thinking(bench, fixed):
    keep = {"context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}} if fixed else {}
    two_questions(lambda calls: bench.step(calls, "weighing it", model="claude-sonnet-4-5", extra_body=keep), bench)


@case("thinking_dropped", "the API dropped the last turn's reasoning", "all_turns")
def api_drops_reasoning(bench, fixed):
    two_questions(lambda calls: bench.respond(calls, reasoning={"context": "all_turns"} if fixed else {}), bench)


@case("thinking_dropped", "chat template dropped", "preserve_thinking")
def template_drops_reasoning(bench, fixed):
    keep = {"preserve_thinking": fixed}
    two_questions(lambda calls: bench.chat(calls, "weighing it", LOCAL, chat_template_kwargs=keep), bench)


@case("evicted", "another conversation's call", "--parallel")
def one_slot(bench, fixed):
    bench.provider.set_slots(2 if fixed else 1)
    for turn in range(3):
        bench.chat(model=LOCAL)
        bench.chat(0, model=LOCAL, system="Write a title.", messages=[user(f"Part {turn}")])


@case("system_changed", "after the quote guard's rejection", "This concerns the quote guard")
def corrections(bench, fixed):
    for attempt in range(2):
        warning = "Quote exactly.\n" * attempt
        bench.history += [user(warning)] * (fixed and attempt)
        bench.chat(0, system=RULES if fixed else warning + RULES)
        spinwatch.record_guard("quote", "pass" if attempt else "reject")


@case("system_changed", "another system prompt took over", "one system prompt")
def hand_off(bench, fixed):
    for _ in range(3):
        bench.chat()
    bench.history += [user(prose("billing", 1000))] * fixed
    bench.chat(system=RULES if fixed else prose("billing", 1000))


@case("prefix_varies", '(at "Began at 09:01.")', "the end of the first user message")
def runs_with_a_stamp(bench, fixed):
    for minute in range(3):
        stamp = f"Began at 09:0{minute}.\n"
        with bench.conversation(stamp * fixed + f"Where is parcel {minute}?"):
            bench.step(0, system=marked(RULES if fixed else stamp + RULES), cache_control=None)


@case("prefix_varies", "tools came in another order", "Sort the tools")
def runs_with_shuffled_tools(bench, fixed):
    for number, names in enumerate([("a", "b", "c"), ("b", "c", "a"), ("c", "a", "b")]):
        with bench.conversation(f"Where is parcel {number}?"):
            bench.step(0, system=marked(RULES), tools=list(map(tool, sorted(names) if fixed else names)))


@case("not_enabled", "no cache breakpoint ends the prefix", "such as the system prompt")
def runs_with_only_the_question_marked(bench, fixed):
    for number in range(3):
        with bench.conversation(f"Where is parcel {number}?"):
            bench.step(0, system=marked(RULES) if fixed else RULES)


@case("prefix_varies", "the opening message differs slightly", "behind the shared text")
def batch_with_the_item_first(bench, fixed):
    for number in range(3):
        parts = [f"Ticket {number}.", RULES][:: -1 if fixed else 1]
        bench.chat(0, system="Classify.", messages=[user("\n".join(parts))])


@pytest.fixture(scope="module")
def store(engine):
    with empty_store(engine) as store:
        yield store


@pytest.fixture
def trial(recorded, store, monkeypatch):
    """Runs an agent on a fresh provider, whose clock is the agent's too. Gives its re-reads and its bill."""
    now = time.time_ns

    def run(agent, *arguments):
        with CachingProvider() as provider:
            monkeypatch.setattr(time, "time_ns", lambda: now() + int(provider.now * 1e9))
            if agent.__name__.startswith("runs_"):
                agent(Bench(provider), *arguments)
            else:
                with spinwatch.run("audit"):
                    agent(Bench(provider), *arguments)
            spinwatch.flush()
        spans, texts = read_files(recorded.path)
        recorded.path.write_text("")
        name = spans[0].run_id
        for span in spans:
            span.source = name
        store.insert("span_rows", spans)
        store.insert("texts", texts)
        analyse_runs(store, {span.run_id for span in spans}, AnalysisSettings())
        runs = [run for run in reversed(latest_runs(store, None)) if run.source == name]
        return [found for run in runs for found in run.findings if found.kind == "cache_reread"], provider.bill

    return run


@pytest.mark.parametrize("name", CASES)
def test_the_fix_ends_the_finding_and_lowers_the_bill(trial, name):
    agent, cause, says, fix = CASES[name]
    findings, bill = trial(agent, False)
    assert findings and {finding.cause for finding in findings} == {cause}
    assert says in findings[0].summary
    assert fix in findings[0].fix
    findings, mended_bill = trial(agent, True)
    assert not findings
    assert mended_bill < bill


def test_an_hours_lifetime_is_not_advised_where_it_would_raise_the_bill(trial):
    def one_early_pause(bench, marker):
        for turn in range(8):
            bench.step(cache_control=marker)
            bench.provider.now += 600 * (turn == 0)

    [finding], bill = trial(one_early_pause, MARKER)
    assert finding.cause == "expired" and "1h" not in finding.fix
    assert trial(one_early_pause, MARKER | {"ttl": "1h"})[1] > bill


def test_what_runs_may_differ_in_without_waste(trial):
    def runs_of_other_documents(bench):
        for number in range(3):
            with bench.conversation("Summarise it."):
                bench.step(0, system=marked(prose(number, 6000)), tools=None)

    def runs_around_a_release(bench):
        for number in range(4):
            with bench.conversation(f"Where is parcel {number}?"):
                bench.step(0, system=marked(f"Edition {number // 2}.\n{RULES}"))

    def runs_far_apart(bench):
        for number in range(3):
            with bench.conversation(f"Where is parcel {number}?"):
                bench.step(0, system=marked(f"Began at {number}.\n{RULES}"))
            bench.provider.now += 900

    def runs_with_the_stamp_last(bench):
        for number in range(3):
            with bench.conversation(f"Where is parcel {number}?"):
                bench.chat(0, system=f"{RULES}\nBegan at {number}.")

    def hand_off_with_no_history(bench):
        for name in ("shipping", "billing") * 2:
            bench.chat(0, system=prose(name, 4000))

    for agent in (
        runs_of_other_documents,
        runs_around_a_release,
        runs_far_apart,
        runs_with_the_stamp_last,
        hand_off_with_no_history,
    ):
        assert trial(agent)[0] == [], agent.__name__


def test_without_text_a_varying_prefix_is_a_blind_spot_and_no_finding(trial, store, monkeypatch):
    monkeypatch.setenv("SPINWATCH_CONTENT", "false")
    assert trial(runs_with_a_stamp, False)[0] == []
    spots = [spot for run in latest_runs(store, None) for spot in run.blind_spots]
    assert sum("text capture on" in spot for spot in spots) == 2


def test_a_batch_longer_than_the_texts_that_are_read_is_judged_to_its_end(trial, monkeypatch):
    monkeypatch.setattr(cache_reread, "_PAIRS_PER_RUN", 1)
    first, second = trial(batch_with_the_item_first, False)[0]
    assert "became" in first.summary and "became" not in second.summary
