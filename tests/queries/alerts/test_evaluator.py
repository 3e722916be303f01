import re
import time

import pytest

from spinwatch_queries.alerts import evaluator, history, notifier, saved_rules
from spinwatch_queries.alerts.evaluator import Evaluator
from spinwatch_queries.alerts.rules import Rule
from spinwatch_queries.alerts.status import statuses
from spinwatch_queries.errors import StoreUnavailable, UserError
from tests.harness import wait_for
from tests.queries.alerts.support import DAY, Webhook, add_run, run_row

DASHBOARD = "http://127.0.0.1:9"
QUERY = "SELECT run_id, cost_usd FROM runs WHERE cost_usd > 5"


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(evaluator, "QUIET_SECONDS", 0.1)
    monkeypatch.setattr(notifier, "FIRST_RETRY_SECONDS", 0.1)
    monkeypatch.setattr(notifier, "LONGEST_RETRY_SECONDS", 0.3)
    monkeypatch.setattr(evaluator, "RELOAD_SECONDS", 0.3)
    monkeypatch.setattr(evaluator, "SHUTDOWN_SECONDS", 60)


@pytest.fixture
def hook():
    with Webhook() as hook:
        yield hook


def expensive(*hooks, query=QUERY):
    return Rule(name="expensive", query=query, every="1s", notify=[hook.url for hook in hooks])


def told(hook):
    """The runs that each message links to."""
    return [sorted(re.findall(r"/run\?id=(\w+)", message["message"])) for message in hook.messages]


def status(store, *file_rules):
    [only] = statuses(store, file_rules)
    return only


def test_an_alert_notifies_once_also_across_a_restart(store, hook):
    add_run(store, "a", cost_usd=6.5, verdict="It spiralled.")
    add_run(store, "cheap", cost_usd=1)
    with Evaluator(store, [expensive(hook)], DASHBOARD):
        [message] = wait_for(lambda: hook.messages)
    assert message["title"] == "[spinwatch] expensive"
    assert message["message"] == f"It spiralled.\ncost_usd: 6.5\n{DASHBOARD}/run?id=a"
    add_run(store, "a", cost_usd=9)
    with Evaluator(store, [expensive(hook)], DASHBOARD):
        add_run(store, "b", cost_usd=7)
        wait_for(lambda: len(hook.messages) > 1)
    assert told(hook) == [["a"], ["b"]]
    assert (status(store).health, status(store).firing) == ("ok", 2)


def test_thousands_of_old_runs_make_one_digest(store, hook):
    store.insert("run_rows", [run_row(f"r{number}", 90 * DAY, cost_usd=6) for number in range(12_000)])
    with Evaluator(store, [expensive(hook)], DASHBOARD):
        wait_for(lambda: hook.messages)
    [message] = hook.messages
    assert message["title"] == "[spinwatch] expensive: 12,000 alerts"
    assert (message["count"], len(message["alerts"])) == (12_000, 100)
    assert message["message"].endswith(f"And 11,990 more.\n\n{DASHBOARD}/alerts?rule=expensive")


def test_a_webhook_gets_the_rule_the_run_its_link_and_the_values(store, hook):
    add_run(store, "a", cost_usd=6.5, agent="@ops", verdict="x" * 700, tags=["eu"])
    query = (
        "SELECT run_id, agent, cost_usd, llm_calls, input_tokens, tags, verdict, toDate('2026-03-02') AS day FROM runs"
    )
    rule = Rule(name="all", query=query, notify=[hook.url, f"{hook.url}?:alerts=&:team=ops"])
    with Evaluator(store, [rule], DASHBOARD):
        wait_for(lambda: len(hook.messages) == 2)
    whole, trimmed = sorted(hook.messages, key=lambda message: "team" in message)
    [alert] = whole["alerts"]
    assert (whole["rule"], whole["count"], alert["run_id"], alert["link"]) == ("all", 1, "a", f"{DASHBOARD}/run?id=a")
    assert alert["values"] == {
        "run_id": "a",
        "agent": "@ops",
        "cost_usd": 6.5,
        "llm_calls": 1,
        "input_tokens": None,
        "tags": ["eu"],
        "verdict": "x" * 599 + "…",
        "day": "2026-03-02",
    }
    assert (trimmed["team"], trimmed["rule"], "alerts" in trimmed) == ("ops", "all", False)


def test_a_new_rule_lists_old_imports_and_tells_nobody_of_them(store, hook, monkeypatch):
    monkeypatch.setattr(evaluator, "IMPORT_PAUSE_SECONDS", 0)
    add_run(store, "old", 90 * DAY, cost_usd=6, source="old.jsonl", received_us=history.now_us())
    add_run(store, "live", cost_usd=6, source="live.jsonl")
    with Evaluator(store, [], DASHBOARD), Webhook() as later:
        saved_rules.create(store, [], expensive(hook))
        wait_for(lambda: hook.messages)
        edit(store, expensive(hook, later))
        wait_for(lambda: later.messages)
    assert told(hook) == told(later) == [["live"]]
    assert [status(store).notified(alert) for alert in history.history(store, ["expensive"], 9)] == [(2, 0), (0, 0)]


@pytest.mark.parametrize(
    "query", [QUERY, "SELECT agent, sum(cost_usd) FROM runs GROUP BY agent HAVING sum(cost_usd) > 5"]
)
def test_a_running_rule_tells_nobody_of_old_runs_that_are_imported_later(store, hook, monkeypatch, query):
    monkeypatch.setattr(evaluator, "IMPORT_PAUSE_SECONDS", 0)
    rule = expensive(hook, query=query)
    with Evaluator(store, [rule], DASHBOARD):
        wait_for(lambda: status(store, rule).evaluated_us)
        add_run(store, "old", 90 * DAY, agent="then", cost_usd=6, source="old.jsonl", received_us=history.now_us())
        wait_for(lambda: status(store, rule).firing)
        add_run(store, "live", agent="now", cost_usd=6, source="live.jsonl")
        wait_for(lambda: hook.messages)
    [alert] = hook.messages[0]["alerts"]
    assert {"live", "now"} & set(alert["values"].values())


@pytest.mark.parametrize("condition", ["sum(cost_usd) > 10", "sum(cost_usd) > 5 AND now() > 0"])
def test_a_total_that_needs_a_new_run_or_reads_the_clock_is_news_despite_old_imports(store, hook, condition):
    add_run(store, "old", 3 * DAY, cost_usd=6, source="old.jsonl", analysed_us=1)
    add_run(store, "live", cost_usd=5)
    with Evaluator(store, [expensive(hook, query=f"SELECT sum(cost_usd) FROM runs HAVING {condition}")], DASHBOARD):
        wait_for(lambda: hook.messages)


def test_a_destination_that_is_added_again_gets_no_old_alerts(store, hook):
    add_run(store, "before", cost_usd=6)
    with Evaluator(store, [], DASHBOARD), Webhook() as other:
        saved_rules.create(store, [], expensive(hook, other))
        wait_for(lambda: all(place.delivered_us for place in status(store).destinations))
        edit(store, expensive(other))
        wait_for(lambda: any(row.removed for row in history.deliveries(store).values()))
        add_run(store, "meanwhile", cost_usd=6)
        wait_for(lambda: len(other.messages) == 2)
        edit(store, expensive(hook, other))
        wait_for(lambda: not any(row.removed for row in history.deliveries(store).values()))
        add_run(store, "after", cost_usd=6)
        wait_for(lambda: len(hook.messages) == 2)
    assert told(hook) == [["before"], ["after"]]


def test_an_import_that_spans_evaluations_makes_one_digest(store, hook, monkeypatch):
    monkeypatch.setattr(evaluator, "IMPORT_PAUSE_SECONDS", 600)
    with Evaluator(store, [expensive(hook)], DASHBOARD):
        for count, run_id in enumerate("abc", 1):
            add_run(store, run_id, cost_usd=6, source="runs.jsonl")
            wait_for(lambda count=count: status(store).firing == count)
        monkeypatch.setattr(evaluator, "IMPORT_PAUSE_SECONDS", 0)
        wait_for(lambda: hook.messages)
    assert told(hook) == [["a", "b", "c"]]


def test_an_endless_burst_is_not_held_for_ever(store, hook, monkeypatch):
    monkeypatch.setattr(evaluator, "LONGEST_HOLD_SECONDS", 0.3)
    with Evaluator(store, [expensive(hook, query="SELECT toString(now64(6)) AS run_id")], DASHBOARD):
        wait_for(lambda: hook.messages)


def test_a_stuck_or_failing_destination_affects_no_other(store, hook, caplog):
    with Webhook() as stuck, Webhook() as failing:
        stuck.open.clear()
        failing.status, failing.url = 500, f"{failing.url}/hunter2"
        with Evaluator(store, [expensive(stuck, failing, hook)], DASHBOARD):
            for count, run_id in enumerate("ab", 1):
                add_run(store, run_id, cost_usd=6)
                wait_for(lambda count=count: len(hook.messages) == count and stuck.attempts)
            wait_for(lambda: status(store).destinations[1].failures >= 3)
            assert status(store).destinations[1].error == "The server answered with HTTP status 500."
            failing.status = 200
            stuck.open.set()
            wait_for(lambda: len(stuck.messages) == 2 and failing.messages)
    assert told(hook) == told(stuck) == [["a"], ["b"]]
    assert told(failing) == [["a", "b"]]
    assert [place.error for place in status(store).destinations] == ["", "", ""]
    assert "status 500" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_send_cut_short_is_made_after_a_restart_even_if_the_alert_has_resolved(store, hook, monkeypatch):
    monkeypatch.setattr(evaluator, "SHUTDOWN_SECONDS", 0)
    add_run(store, "a", cost_usd=6)
    hook.status = 500
    with Evaluator(store, [expensive(hook)], DASHBOARD):
        wait_for(lambda: hook.attempts)
    add_run(store, "a", cost_usd=1)
    with Evaluator(store, [expensive(hook)], DASHBOARD):
        wait_for(lambda: not status(store).firing)
        hook.status = 200
        wait_for(lambda: hook.messages)
    assert told(hook)[0] == ["a"]


def test_a_failed_query_resolves_nothing_and_shows_its_error(store):
    add_run(store, "a", cost_usd=6, version="1")
    with Evaluator(store, [expensive(query=f"{QUERY} AND toInt8(version) > 0")], DASHBOARD):
        wait_for(lambda: status(store).firing)
        add_run(store, "a", cost_usd=6, version="two")
        assert "Cannot parse string 'two'" in wait_for(lambda: status(store).error)
        assert (status(store).health, status(store).firing) == ("error", 1)
        add_run(store, "a", cost_usd=1, version="1")
        wait_for(lambda: status(store).health == "ok")
    assert [alert.state for alert in history.history(store, ["expensive"], 9)] == ["resolved"]


def test_rules_saved_elsewhere_are_picked_up_and_a_pause_repeats_nothing(store, hook):
    add_run(store, "a", cost_usd=6)
    with Evaluator(store, [], DASHBOARD) as running, Webhook() as added:
        saved_rules.create(store, [], expensive(hook))
        wait_for(lambda: status(store).destinations[0].delivered_us)
        saved_rules.set_paused(store, expensive(hook), True)
        wait_for(lambda: not running._runners)
        add_run(store, "b", cost_usd=6)
        edit(store, expensive(hook, added))
        wait_for(lambda: len(hook.messages) == 2 and added.messages)
    assert (told(hook), told(added)) == ([["a"], ["b"]], [["a", "b"]])


def edit(store, rule):
    saved_rules.save(store, rule, saved_rules.find(store, [], rule.name).version)


def test_a_replacement_gets_what_a_failing_destination_missed(store, hook):
    add_run(store, "a", cost_usd=6)
    with Evaluator(store, [], DASHBOARD), Webhook() as failing, Webhook() as later:
        failing.status = 500
        saved_rules.create(store, [], expensive(failing))
        wait_for(lambda: status(store).destinations[0].failures and status(store).firing and failing.attempts)
        add_run(store, "a", cost_usd=1)
        wait_for(lambda: not status(store).firing)
        [missed] = history.history(store, ["expensive"], 9)
        assert status(store).notified(missed) == (0, 1)
        edit(store, expensive(hook))
        wait_for(lambda: status(store).notified(missed) == (1, 0))
        edit(store, expensive(hook, later))
        add_run(store, "b", cost_usd=6)
        wait_for(lambda: later.messages and len(hook.messages) == 2)
    assert (told(hook), told(later)) == ([["a"], ["b"]], [["b"]])


def test_an_alert_that_resolved_before_there_was_a_destination_is_not_called_notified(store, hook):
    add_run(store, "a", cost_usd=6)
    with Evaluator(store, [], DASHBOARD):
        saved_rules.create(store, [], expensive())
        wait_for(lambda: status(store).firing)
        add_run(store, "a", cost_usd=1)
        wait_for(lambda: not status(store).firing)
        edit(store, expensive(hook))
        wait_for(lambda: status(store).destinations[0].through_us)
    assert [status(store).notified(alert) for alert in history.history(store, ["expensive"], 9)] == [(0, 0)]


def test_a_rule_that_reuses_a_name_has_none_of_the_old_alerts(store, hook):
    add_run(store, "dear", cost_usd=6)
    add_run(store, "cheap", cost_usd=1)
    with Evaluator(store, [], DASHBOARD), Webhook() as other:
        saved_rules.create(store, [], expensive(hook))
        wait_for(lambda: hook.messages)
        saved_rules.delete(store, "expensive")
        saved_rules.create(store, [], expensive(other, query="SELECT run_id FROM runs WHERE cost_usd < 5"))
        wait_for(lambda: other.messages)
    assert told(other) == [["cheap"]]
    assert [alert.run_id for alert in history.history(store, ["expensive"], 9)] == ["cheap"]


def test_a_row_that_is_only_a_run_is_described(store, hook):
    add_run(store, "a", cost_usd=6.5, cost_is_lower_bound=True)
    with Evaluator(store, [expensive(hook, query="SELECT run_id FROM runs")], DASHBOARD):
        [message] = wait_for(lambda: hook.messages)
    assert message["message"] == f"Run a of research made 1 model call for ≥ $6.50.\n{DASHBOARD}/run?id=a"


def test_a_clock_set_back_loses_no_alert(store, hook, monkeypatch):
    add_run(store, "a", cost_usd=6)
    with Evaluator(store, [expensive(hook)], DASHBOARD):
        wait_for(lambda: hook.messages)
    monkeypatch.setattr(history, "now_us", lambda: int((time.time() - DAY) * 1e6))
    add_run(store, "b", cost_usd=6)
    with Evaluator(store, [expensive(hook)], DASHBOARD):
        wait_for(lambda: len(hook.messages) > 1)
    assert told(hook) == [["a"], ["b"]]


def test_evaluation_outlives_an_outage(store, hook, monkeypatch, caplog):
    def down():
        raise StoreUnavailable("ClickHouse is unavailable.")

    with Evaluator(store, [expensive(hook)], DASHBOARD):
        with monkeypatch.context() as outage:
            outage.setattr(store, "client", down)
            wait_for(lambda: "Alerts are held up" in caplog.text)
        add_run(store, "a", cost_usd=6)
        wait_for(lambda: hook.messages)
    assert told(hook) == [["a"]]


def test_a_send_that_could_not_be_noted_is_noted_later_and_not_repeated(store, hook, monkeypatch):
    save, refusals = history.save_delivery, [StoreUnavailable("ClickHouse is unavailable.")] * 3

    def flaky(store, row):
        if row.delivered_us and refusals:
            raise refusals.pop()
        return save(store, row)

    monkeypatch.setattr(history, "save_delivery", flaky)
    add_run(store, "a", cost_usd=6)
    with Evaluator(store, [expensive(hook)], DASHBOARD):
        wait_for(lambda: any(row.delivered_us and not row.failures for row in history.deliveries(store).values()))
    assert (told(hook), refusals) == ([["a"]], [])


def test_an_unset_variable_is_refused_at_the_start(store):
    rule = Rule(name="mine", preset="spiral", notify="${SPINWATCH_UNSET}")
    with pytest.raises(UserError, match=r"mine: .* SPINWATCH_UNSET is not set"), Evaluator(store, [rule], DASHBOARD):
        pass


def test_a_rule_that_nobody_evaluates_is_overdue(store):
    store.insert("alert_health", [history.Health("expensive", history.now_us() - 600 * 10**6, "")])
    assert status(store, expensive()).health == "overdue"
