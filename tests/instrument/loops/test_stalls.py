"""Each case gets the same verdict from our own spans with no text, from another sender, and from the brake."""

import pytest

import spinwatch
from tests.caching_provider import prose
from tests.instrument.loops.cases import FILE, HEALTHY, ITEMS, STUCK
from tests.instrument.loops.driving import act, answer, causes, foreign, foreign_call, loops, of, play, summaries
from tests.instrument.provider import system, user


@pytest.mark.parametrize(("cause", "steps"), STUCK.values(), ids=STUCK)
def test_a_stall_is_found_and_stopped(provider, recorded, monkeypatch, cause, steps):
    assert causes(foreign(steps)) == [cause]
    monkeypatch.setenv("SPINWATCH_CONTENT", "false")
    play(provider, steps)
    assert causes(of(recorded)) == [cause]
    assert "Do the task" not in recorded.text
    with pytest.raises(spinwatch.Stopped, match="nothing new"), spinwatch.run("agent", patience=3):
        play(provider, steps)


@pytest.mark.parametrize("steps", HEALTHY.values(), ids=HEALTHY)
def test_a_look_alike_is_left_alone(provider, recorded, steps):
    assert not causes(foreign(steps))
    with spinwatch.run("agent", patience=3):
        play(provider, steps)
    assert not causes(of(recorded))


def scratchpad(steps):
    prompt, spans = f"{FILE}\nQuestion: where is it?\nThought:", []
    for number, (reply, observation) in enumerate(steps):
        spans.append(foreign_call(number, [user(prompt)], answer(reply)))
        prompt += f" {reply}\nObservation: {observation}\nThought:"
    return causes(summaries(spans))


def test_a_scratchpad_in_one_message():
    assert scratchpad([(f"{prose(n, 20)}\nAction: look[bay]", "Empty.") for n in range(6)]) == ["same_call"]
    assert not scratchpad([("Again.\nAction: next[]", prose(n, 40)) for n in range(6)])
    assert not scratchpad([(f"Next.\nAction: scan[{item}]", "Clean.") for item in ITEMS])


@pytest.mark.parametrize(
    "prompt",
    [
        lambda n: [user("Is it so?")],
        lambda n: [user("An example"), answer("no"), user("Is it so?")],
        lambda n: [user(f"{prose(n, 40)}\n{FILE}")],
        lambda n: [user(f"{FILE}\n{prose(n, 60)}")],
        lambda n: [user(prose(n, 40)), answer("maybe"), user("Are you sure?")],
        lambda n: [m for i in range(n + 1) for m in (user(prose(i, 20)), answer("yes" if i < n else "{"))],
    ],
    ids=["samples", "samples with examples", "a fixed end", "a fixed start", "side by side", "a prefill"],
)
def test_calls_that_do_not_follow_each_other_may_answer_alike(prompt):
    assert not causes(summaries([foreign_call(n, prompt(n), answer("yes")) for n in range(7)]))


def own_messages(steps):
    """Every message after the task is the model's, with what was added to it."""
    said = [answer(reply + added) for reply, added in steps]
    return causes(
        summaries([foreign_call(n, [user("Go."), *said[:n]], answer(steps[n][0])) for n in range(len(steps))])
    )


def test_results_added_to_the_models_own_messages():
    asks = [f"Thought: {prose(n, 20)}\nAction: look\nAction Input: bay" for n in range(6)]
    assert own_messages([(ask, "\nObservation: Empty.") for ask in asks]) == ["same_call"]
    assert not own_messages([(ask, f"\nObservation: {prose(n, 20)}") for n, ask in enumerate(asks)])
    assert own_messages([("It is done.", "")] * 6) == ["same_answer"]
    assert not own_messages([(prose(n, 200), "") for n in range(6)])


def group_chat(replies):
    spans = []
    for number, reply in enumerate(replies):
        earlier = [answer(text) if (number - n) % 2 == 0 else user(text) for n, text in enumerate(replies[:number])]
        name = "ab"[number % 2]
        spans.append(foreign_call(number, [system(name), user("Plan it."), *earlier], answer(reply), agent=name))
    return causes(summaries(spans))


def test_agents_that_only_talk():
    thanks = ["Kiitos, hyvä suunnitelma.", "Ole hyvä!", "Hyvää päivänjatkoa.", "Samoin, nähdään.", "Hei hei!"]
    assert group_chat([prose(0, 300), *thanks]) == ["circular_talk"]
    assert not group_chat([prose(0, 300), *thanks[:2]])
    asks = [
        f"{start} check whether the parcel has left the depot." for start in ("Please", "Could you", "Now do", "So")
    ]
    tells = [
        f"{start} that question is one for the billing desk." for start in ("Well,", "I think", "Sorry but", "No,")
    ]
    assert group_chat([text for pair in zip(asks, tells, strict=True) for text in pair]) == ["circular_talk"]
    assert not group_chat([prose(n, 100) for n in range(8)])
    assert not group_chat([prose(0, 300), *(f"I offer {900 - 35 * n} for it." for n in range(8))])
    assert not group_chat([prose(n, 20) for n in range(8)])


def test_agents_with_spans_of_their_own_hand_one_conversation_round(provider, recorded):
    messages = [user("Where is my parcel?")]
    with spinwatch.run("support"):
        for number in range(8):
            with spinwatch.run("ab"[number % 2]):
                act(provider, messages, (f"transfer_to_{'ba'[number % 2]}", {}), "ok")
    assert causes(of(recorded)) == ["handoff_loop"]


@pytest.mark.parametrize("name", ["code as text meets one error", "edits leave a failure as it is"])
@pytest.mark.parametrize("patience", [1, 2, 3])
def test_a_run_that_the_brake_stops_has_a_finding(provider, recorded, name, patience):
    with pytest.raises(spinwatch.Stopped), spinwatch.run("agent", patience=patience):
        play(provider, STUCK[name][1])
    assert causes(of(recorded))


def test_a_retry_or_a_fresh_start_does_not_get_past_the_brake(provider, recorded):
    """botocore sends a refused request again, and CrewAI begins the task anew."""
    messages = [user("Do the task.")]
    with spinwatch.run("agent", patience=2):
        with pytest.raises(spinwatch.Stopped):
            for _ in range(5):
                act(provider, messages, ("look", {}), FILE)
        for again in (messages, messages[:1]):
            with pytest.raises(spinwatch.Stopped):
                provider.ask(again)


@pytest.mark.parametrize(("note", "found"), [("Turn {} of 9 ({} more after this one).", 1), ("Move to {}, {}.", 0)])
def test_a_message_beside_the_results_is_news_unless_it_only_counts_turns(provider, recorded, note, found):
    messages = [user("Do the task.")]
    for turn in range(6):
        act(provider, messages, ("look", {}), FILE)
        messages.append(user(f"{note.format(turn, 9 - turn)}\n{prose('format', 40)}"))
    assert len(causes(of(recorded))) == found


def test_the_brake_skips_the_exempt_tools(provider, tmp_path, monkeypatch):
    (tmp_path / "spinwatch.toml").write_text('[analysis.agents.watcher]\nexempt_tools = ["lo*"]')
    monkeypatch.setenv("SPINWATCH_CONFIG", str(tmp_path / "spinwatch.toml"))
    steps = [(("look", {}), FILE)] * 5
    with spinwatch.run("watcher", patience=3):
        play(provider, steps)
    with pytest.raises(spinwatch.Stopped), spinwatch.run("another", patience=3):
        play(provider, steps)


def test_polling_is_a_finding_and_no_reason_to_stop(provider, recorded):
    with spinwatch.run("agent", patience=3):
        play(provider, [(("job", {}), "running")] * 12)
    [finding] = loops(of(recorded))
    assert finding.cause == "polling" and "wait longer" in finding.fix and "patience" not in finding.fix


@pytest.mark.parametrize(("pages", "found"), [("abcdef", []), ("aaaaaa", ["same_call"])])
def test_news_may_come_in_the_message_after_a_receipt(provider, recorded, pages, found):
    messages = [user("Pick a date.")]
    for page in pages:
        act(provider, messages, ("click", {"on": "Next"}), "ok")
        messages.append(user(prose(page, 40)))
    assert causes(of(recorded)) == found


@pytest.mark.parametrize(
    ("tasks", "found"), [([prose(0, 40)] * 6, ["handed_down"]), ([prose(n, 40) for n in range(6)], [])]
)
def test_a_task_that_is_handed_down(provider, recorded, tasks, found):
    def work(depth):
        with spinwatch.run(f"agent {depth}"):
            messages = [user(tasks[depth])]
            if depth < 5:
                act(provider, messages, ("task", {"prompt": tasks[depth + 1]}), "")
                messages[-1]["content"] = work(depth + 1)
            act(provider, messages, reply := prose(depth + 9, 40), "")
            return reply

    work(0)
    assert causes(of(recorded)) == found
