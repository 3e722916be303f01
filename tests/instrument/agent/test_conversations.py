"""Hand-written loops with no `run`."""

import asyncio
import contextvars
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import spinwatch
from spinwatch._agent import calls, scopes
from spinwatch.core import attributes as attr
from spinwatch.core import conversations
from spinwatch.core.recorder import call as recorded_call
from tests.instrument.provider import chat, system, user, whole

SYSTEM = system("You research.")
LOOP = "chat execute_tool chat execute_tool chat guard"


def two_searches_then_answer(body):
    messages = json.loads(body)["messages"]
    topic = messages[1]["content"]
    return chat(calls=[("search", {"q": topic})]) if len(messages) < 6 else chat(f"All about {topic}")


def result(message, text="Found.", index=0):
    return {"role": "tool", "tool_call_id": message["tool_calls"][index]["id"], "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


@spinwatch.tool
def search(q):
    return f"Found {q}"


@spinwatch.guard
def check(answer):
    return True


def test_tool_calls_are_read_from_the_messages(provider, recorded):
    provider.will_answer(chat(calls=[("search", {"q": "a"}), ("fetch", {})]), whole({}, 503))
    messages = [SYSTEM, user("Go")]
    messages.append(asked := provider.ask(messages))
    provider.ask([*messages, result(asked, "Page", 1), result(asked, "Hits")])

    assert recorded.shapes == ["chat execute_tool execute_tool chat chat"]
    first, fetched, searched, second, _ = recorded.spans
    assert (searched[attr.TOOL_ARGUMENTS], searched[attr.TOOL_RESULT]) == ('{"q": "a"}', "Hits")
    assert searched[attr.TOOL_CALL_ID] == asked["tool_calls"][0]["id"]
    assert first.end <= fetched.start < searched.start < searched.end <= second.start
    assert [delivered["chars"] for delivered in json.loads(second[attr.DELIVERED_RESULTS])] == [4, 4]
    assert all(span[attr.AGENT] for span in recorded.spans)


@pytest.mark.parametrize("name", ["search", "known_by_another_name"])
def test_a_timed_tool_is_not_doubled_and_an_untimed_one_not_lost(provider, recorded, name):
    provider.will_answer(chat(calls=[(name, {"q": "a"}), ("fetch", {})]))
    messages = [user("Go")]
    messages.append(asked := provider.ask(messages))
    provider.ask([*messages, result(asked, search("a")), result(asked, "Page", 1)])
    assert sorted(tool[attr.TOOL_NAME] for tool in recorded.tools) == ["fetch", "search"]


def test_parallel_tools_in_a_pool_take_their_own_call_ids(provider, recorded):
    provider.will_answer(chat(calls=[("search", {"q": q}) for q in "abc"]))
    asked = provider.ask([user("Go")])
    with ThreadPoolExecutor() as pool:
        list(pool.map(search, "cba"))
    assert len(recorded.runs) == 1
    found = {tool[attr.TOOL_CALL_ID]: tool[attr.TOOL_RESULT] for tool in recorded.tools}
    assert found == {call["id"]: f"Found {q}" for call, q in zip(asked["tool_calls"], "abc", strict=True)}


@pytest.mark.parametrize("topics", ["abcd", "aaaa"])
def test_conversations_in_threads_stay_apart(provider, recorded, topics):
    provider.default = two_searches_then_answer
    in_step = threading.Barrier(len(topics), timeout=60)

    def agent(topic):
        messages = [SYSTEM, user(topic)]
        while "tool_calls" in (answer := provider.ask(messages)):
            in_step.wait()
            messages += [answer, result(answer, search(topic))]
        in_step.wait()
        spinwatch.record_guard("quote", "pass")

    with ThreadPoolExecutor(len(topics)) as pool:
        list(pool.map(agent, topics))
    assert recorded.shapes == [LOOP] * 4


@pytest.mark.parametrize("through", ["await", "task", "thread"])
def test_conversations_in_tasks_stay_apart(provider, recorded, through):
    provider.default = two_searches_then_answer

    async def ask(client, messages):
        if through == "thread":
            return await asyncio.to_thread(provider.ask, messages)
        request = client.chat.completions.create(model="m", messages=messages)
        reply = await (asyncio.ensure_future(request) if through == "task" else request)
        return reply.choices[0].message.model_dump(exclude_none=True)

    async def agent(client, topic):
        messages = [SYSTEM, user(topic)]
        while "tool_calls" in (answer := await ask(client, messages)):
            messages += [answer, result(answer, await asyncio.to_thread(search, topic))]
        check(answer["content"])

    async def main():
        async with provider.async_openai() as client:
            await asyncio.gather(*(agent(client, topic) for topic in "abc"))

    asyncio.run(main())
    assert recorded.shapes == [LOOP] * 3


@pytest.mark.parametrize("helper", [lambda call: call, asyncio.ensure_future], ids=["thread", "task"])
def test_guards_follow_twin_conversations_through_helpers(provider, recorded, monkeypatch, helper):
    monkeypatch.setattr(calls, "_HANDOVER_NS", 60 * 10**9)

    async def agent(name, in_step):
        for attempt in range(3):
            await helper(asyncio.to_thread(provider.ask, [system(f"Warned {attempt} times."), user("Go")]))
            await in_step.wait()
            spinwatch.record_guard(name, "reject")

    async def main():
        in_step = asyncio.Barrier(3)
        await asyncio.gather(*(agent(name, in_step) for name in "abc"))

    asyncio.run(main())
    assert recorded.shapes == ["chat guard chat guard chat guard"] * 3
    assert len({(guard.run, guard.name) for guard in recorded.guards}) == 3


def test_a_guard_follows_a_call_made_in_a_copied_context(provider, recorded, monkeypatch):
    """As each step of a LangChain chain is."""
    monkeypatch.setattr(calls, "_HANDOVER_NS", 60 * 10**9)
    for attempt in range(2):
        contextvars.copy_context().run(provider.ask, [system(f"Warned {attempt} times."), user("Go")])
        spinwatch.record_guard("quote", "reject")
    assert recorded.shapes == ["chat guard chat guard"]


def in_another_thread(function, *args):
    thread = threading.Thread(target=contextvars.Context().run, args=(function, *args))
    thread.start()
    thread.join()


def test_another_thread_with_the_same_question_is_no_retry(provider, recorded):
    provider.ask([user("Go")])
    spinwatch.record_guard("quote", "reject")
    in_another_thread(provider.ask, [user("Go")])
    provider.ask([user("Go")])
    assert recorded.shapes == ["chat guard chat", "chat"]


@pytest.mark.parametrize(("decorator", "shape"), [(spinwatch.tool, "execute_tool"), (spinwatch.guard, "guard")])
def test_a_model_that_a_tool_or_guard_consults_stays_below_it(provider, recorded, decorator, shape):
    provider.ask([user("Go")])
    decorator(provider.ask)([user("Is it right?")])
    spinwatch.record_guard("quote", "pass")
    assert recorded.shapes == [f"chat {shape} chat guard"]
    _, consulting, consulted, _ = recorded.spans
    assert consulted.parent == consulting.id


def test_a_guard_before_the_first_call_opens_the_run(provider, recorded):
    check("May I?")
    provider.ask([user("One")])
    provider.ask([user("Two")])
    assert recorded.shapes == ["guard chat", "chat"]


ANSWER = "The answer."
EDITS = {
    "system rewritten": [system("New rules."), user("Go"), assistant(ANSWER), user("More")],
    "system dropped": [user("Go"), assistant(ANSWER), user("More")],
    "question rewritten": [SYSTEM, user("Go on, carefully"), assistant(ANSWER), user("More")],
    "history dropped": [SYSTEM, assistant(ANSWER), user("More")],
    "answer replaced by a warning": [SYSTEM, user("Go"), user("Quote exactly.")],
    "only the system changed": [system("You research. Quote exactly."), user("Go")],
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_run_survives_an_edit(provider, recorded, edit):
    provider.will_answer(chat(ANSWER))
    provider.ask([SYSTEM, user("Go")])
    provider.ask(EDITS[edit])
    assert recorded.shapes == ["chat chat"]


@pytest.mark.parametrize("question", ["Go", "Go\nQuote exactly.", "Quote exactly.\nGo"])
def test_a_retry_after_a_rejection_stays_in_the_run(provider, recorded, question):
    provider.ask([SYSTEM, user("Go")])
    spinwatch.record_guard("quote", "reject")
    provider.ask([SYSTEM, user(question)])
    assert recorded.shapes == ["chat guard chat"]


def test_a_batch_with_shared_examples_is_a_run_for_each_item(provider, recorded):
    for item in "abc":
        provider.ask([SYSTEM, user("Example"), assistant("Fine."), user(item)])
        spinwatch.record_guard("label", "reject")
    assert recorded.shapes == ["chat guard"] * 3


def test_the_same_task_again_is_another_run(provider, recorded):
    for _ in range(2):
        provider.ask([SYSTEM, user("Go")])
        provider.ask([SYSTEM, user("Go"), assistant("Fine."), user("More")])
    assert recorded.shapes == ["chat chat"] * 2


def test_an_edit_does_not_repeat_the_latest_tool_step(provider, recorded):
    provider.will_answer(chat(calls=[("search", {})]))
    asked = provider.ask([user("Go")])
    provider.ask([user("Go"), asked, result(asked)])
    provider.ask([user("Go"), user("Quote exactly."), asked, result(asked)])
    assert recorded.shapes == ["chat execute_tool chat chat"]


def say(messages, answer):
    with spinwatch.model_call("m", messages) as call:
        call.reply(answer)


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["append", "system", "window"])), max_size=25))
def test_interleaved_conversations_are_one_run_each(recorded, monkeypatch, schedule):
    spinwatch.flush()
    recorded.path.unlink(missing_ok=True)
    monkeypatch.setattr(calls, "_bare_turns", conversations.Turns())
    scopes.latest.set(None)
    histories = {}
    for step, (owner, edit) in enumerate(schedule):
        history = histories.setdefault(owner, [SYSTEM, user(f"Task {owner}")])
        if edit == "system":
            history[0] = system(f"Rules of step {step}")
        elif edit == "window":
            del history[1:-2]
        say(history, answer := f"At step {step} the model says something long enough to be its own.")
        history += [assistant(answer), user("Continue")]
    runs = [call.run for call in recorded.calls]
    assert len(set(zip(runs, (owner for owner, _ in schedule), strict=True))) == len(set(runs)) == len(histories)


def test_what_is_remembered_is_bounded(recorded, monkeypatch):
    monkeypatch.setattr(conversations, "REMEMBERED_TURNS", 10)
    monkeypatch.setattr(calls.recent.segments, "limit", 10)
    monkeypatch.setattr(recorded_call, "_REMEMBERED_SEGMENTS", 10)
    for number in range(50):
        say(f"Question {number}", "Answer")
    with spinwatch.run("long") as run:
        for number in range(50):
            say(f"Question {number}", "Answer")
    trace = run._scope.trace
    remembered = (
        calls._bare_turns.newest_first(),
        trace.turns.newest_first(),
        trace.sent_segments,
        calls.recent.segments,
    )
    assert max(map(len, remembered)) <= 12
