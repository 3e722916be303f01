import asyncio
import gc
import json

import pytest

import spinwatch
from spinwatch import checks
from spinwatch._agent import seen
from spinwatch.checks import _placeholders
from spinwatch.core import attributes as attr
from tests.instrument.loops import driving
from tests.instrument.provider import user

ASKED = {"id": "c1", "type": "function", "function": {"name": "price", "arguments": '{"guess": 88}'}}
HISTORY = [
    {"role": "system", "content": "Rule 55: one two three four five six seven eight nine ten eleven twelve."},
    user("I have €40."),
    {"role": "assistant", "content": "Perhaps €77.", "tool_calls": [ASKED]},
    {"role": "tool", "tool_call_id": "c1", "content": "1.030 €"},
]


@spinwatch.tool
def look_up(text):
    return text


def verdicts(recorded):
    return [guard[attr.GUARD_VERDICT] for guard in recorded.guards]


@pytest.mark.parametrize("content", ["true", "false"])
def test_the_sources_are_the_runs_system_prompt_tool_results_and_user_messages(
    provider, recorded, monkeypatch, content
):
    monkeypatch.setenv("SPINWATCH_CONTENT", content)
    with spinwatch.run("shop"):
        provider.ask(HISTORY)
        look_up({"stock": 612})
        assert checks.facts("€1,030 is over your €40; 612 are left.")
        assert checks.facts("55, €77, 88").reason == "Not in the sources: “€77”, “88”."
        assert not checks.no_leak("one two three four five six seven eight nine ten eleven twelve")
    with spinwatch.run("shop"):
        provider.ask([user("Hi")])
        assert not checks.facts("€1,030")
    assert verdicts(recorded) == ["pass", "reject", "reject", "reject"]
    assert ("€77" in recorded.text or "\\u20ac77" in recorded.text) == (content == "true")


def test_a_bare_loop_is_a_run_too(provider, recorded):
    provider.ask(HISTORY)
    assert checks.facts("€1,030") and not checks.facts("€1,300")
    assert len(recorded.runs) == 1


@pytest.mark.parametrize("role", ["user", "system"])
@pytest.mark.parametrize("wrap", [str, json.dumps, "Sorry. {} Thanks.".format])
def test_a_warning_does_not_vouch_for_what_it_names(provider, wrap, role):
    answer, messages = 'It is €1,300 [doc-9] on May 5, and it says "buy it right now".', list(HISTORY)
    with spinwatch.run("shop"):
        for _ in range(2):
            provider.ask(messages)
            found = [check(answer) for check in (checks.facts, checks.quotes, checks.known_ids)]
            assert not any(found) and "€1,300" in found[0].reason and "May 5" in found[0].reason
            messages += [{"role": role, "content": wrap(verdict.warning)} for verdict in found]


def test_nor_do_the_warnings_of_the_other_checks():
    verdicts = [
        checks.adds_up("$35", [10, 20]),
        checks.schema("35", {"maximum": 9}),
        checks.no_leak("35", secrets="35"),
    ]
    warnings = [verdict.warning for verdict in verdicts]
    assert not checks.facts("$35", warnings) and checks.facts("$30", warnings)


def test_runs_in_tasks_and_threads_keep_their_own_sources():
    async def serve(price):
        with spinwatch.run("shop"):
            await asyncio.to_thread(look_up, f"€{price}")
            await asyncio.sleep(0)
            return [each for each in range(70, 74) if await asyncio.to_thread(checks.facts, f"€{each}")]

    async def serve_all():
        return await asyncio.gather(*map(serve, range(70, 74)))

    assert asyncio.run(serve_all()) == [[70], [71], [72], [73]]


def test_what_a_guard_shows_its_own_model_is_no_source(provider):
    with spinwatch.run("shop"):
        provider.ask(HISTORY)
        spinwatch.guard(lambda: provider.ask([user("Is €1,300 right?")]))()
        assert not checks.facts("€1,300")


def test_the_answer_is_released_unverified_at_the_limit(provider, recorded):
    with spinwatch.run("shop", max_rejections=2):
        while provider.ask(HISTORY) and not all(last := [checks.facts("€9"), checks.placeholders("{{x}}")]):
            pass
    assert last[0] == checks.Verdict(True, "Not in the sources: “€9”.", unverified=True)
    assert verdicts(recorded) == ["reject"] * 4 + ["released"] * 2
    assert [brake[attr.BRAKE] for brake in recorded.named("brake")] == ["max_rejections"]
    [finding] = driving.of(recorded)[0].findings
    assert (finding.kind, finding.subjects) == ("unverified_answer", ["facts", "placeholders"])


def test_shadow_mode_records_passes_and_spends_no_rejections(provider, recorded):
    with spinwatch.run("shop", max_rejections=0):
        for answer in ("{{x}}", "{{x}}", "fine"):
            provider.ask(HISTORY)
            verdict = checks.placeholders(answer, shadow=True, name="slots")
            assert (bool(verdict), verdict.warning, bool(verdict.reason)) == (True, "", answer != "fine")
    assert verdicts(recorded) == ["shadow_reject", "shadow_reject", "shadow_pass"]
    assert (recorded.guards[0][attr.GUARD_NAME], recorded.named("brake")) == ("slots", [])


def test_a_guard_may_return_a_verdict(recorded):
    assert not spinwatch.guard(lambda: checks.placeholders("{{x}}"))()
    assert verdicts(recorded) == ["reject", "reject"]


def test_without_sources_nothing_is_rejected_or_called_verified(recorded, caplog):
    verdict = checks.facts("€5")
    assert (bool(verdict), verdict.unverified, verdicts(recorded)) == (True, True, ["error"])
    assert "pass sources=" in caplog.text


def test_a_run_keeps_a_bounded_amount_and_doubts_what_it_dropped(monkeypatch):
    monkeypatch.setattr(seen, "RUN_LIMIT", 5_000)
    with spinwatch.run("shop") as run:
        for number in range(1000, 1020):
            look_up(f"€{number} {'x' * 900}")
        assert sum(map(len, seen.of(run._scope).read(system=False))) <= 5_000
        assert (checks.facts("€1019").unverified, checks.facts("€1000").unverified) == (False, True)


def test_the_process_keeps_a_bounded_amount_and_nothing_of_a_finished_run(monkeypatch):
    monkeypatch.setattr(seen, "PROCESS_LIMIT", 5_000)
    monkeypatch.setattr(seen, "_runs", type(seen._runs)())
    runs = [spinwatch.run("shop") for _ in range(20)]
    for run in runs:
        with run:
            look_up("x" * 900)
    assert [seen.of(run._scope).complete for run in runs] == [False] * 15 + [True] * 5
    del runs, run
    spinwatch.flush()
    gc.collect()
    assert not seen._runs


def test_a_fault_in_a_check_lets_the_answer_through(recorded, monkeypatch):
    monkeypatch.delenv("SPINWATCH_STRICT")
    monkeypatch.setattr(_placeholders, "_SLOT", None)
    verdict = checks.placeholders("{{x}}")
    assert (bool(verdict), verdict.unverified, verdicts(recorded)) == (True, True, ["error"])


def test_a_figure_that_may_come_from_an_image_is_unverified_and_not_rejected(provider):
    with spinwatch.run("shop"):
        provider.ask([user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])])
        assert checks.facts("The receipt says €12.").unverified
        assert not checks.facts("The receipt says €12.", sources="€21")


def test_a_number_in_brackets_is_not_taken_for_an_attachment(provider):
    with spinwatch.run("shop"):
        provider.ask([user("[order 123456789012] The fee is $40.")])
        assert not checks.facts("The fee is $975.")
