from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from spinwatch_queries.alerts.rules import Rule
from spinwatch_queries.alerts.states import SECOND_US, Alert, advance, key_columns, matches
from spinwatch_queries.errors import UserError
from spinwatch_queries.user_sql import reader

MATCH = Alert(rule="rule", alert_id="id", run_id="run", summary="", details="")


def rule(**fields):
    return Rule(name="rule", query="SELECT 1", **fields)


def play(rule, rows):
    """One evaluation a minute: `x` has the row, `.` has not, and `?` has not but was cut short."""
    alerts, states = {}, ""
    for minute, mark in enumerate(rows, 1):
        still_open = [alert for alert in alerts.values() if alert.state != "resolved"]
        found = {"id": MATCH} if mark == "x" else {}
        for alert in advance(rule, still_open, found, minute * 60 * SECOND_US, complete=mark != "?"):
            alerts[alert.started_us] = alert
        states += alerts[max(alerts)].state[0] if alerts else "-"
    return states, list(alerts.values())


@pytest.mark.parametrize(
    ("fields", "rows", "states", "firings"),
    [
        ({}, ".xx..x", "-ffrrf", 2),
        ({"for": "2m"}, "xxxx.", "ppffr", 1),
        ({"for": "2m"}, "xx.xx.", "pprppr", 0),
        ({"keep_firing_for": "2m"}, "x..x...", "ffffffr", 1),
        ({"for": "1m", "keep_firing_for": "5m"}, "x.", "pr", 0),
        ({}, "x??x.", "ffffr", 1),
    ],
)
def test_transitions(fields, rows, states, firings):
    seen, alerts = play(rule(**fields), rows)
    assert seen == states
    assert sum(alert.fired_us is not None for alert in alerts) == firings


@settings(derandomize=True)
@given(st.text("x.?", max_size=30), st.integers(0, 3), st.integers(0, 3))
def test_an_alert_fires_only_after_holding_and_never_overlaps_itself(rows, wait, keep):
    _, alerts = play(rule(**{"for": f"{wait}m", "keep_firing_for": f"{keep}m"}), rows)
    minute = 60 * SECOND_US
    for alert, following in pairwise(alerts):
        assert alert.resolved_us < following.started_us
    for alert in alerts:
        if alert.fired_us:
            assert alert.fired_us - alert.started_us >= wait * minute
            assert "." not in rows[alert.started_us // minute - 1 : alert.fired_us // minute]
        if alert.resolved_us:
            assert rows[alert.resolved_us // minute - 1] == "."


def test_a_change_of_values_changes_nothing():
    [alert] = advance(rule(), [], {"id": MATCH}, 1)
    assert advance(rule(), [alert], {"id": replace(MATCH, summary="other words", details="cost: 9")}, 2) == []


@pytest.mark.parametrize(
    ("columns", "key", "alerts"),
    [
        ("toString(number % 2) AS run_id, toString(number) AS agent", (), 2),
        ("toString(number % 2) AS run_id, number AS turn", ("run_id", "turn"), 6),
        ("toString(number % 3) AS agent, number AS usd, now() + number AS at, toString(number) AS summary", (), 3),
        ("number AS usd", (), 1),
    ],
)
def test_the_key_says_which_rows_are_one_alert(engine, columns, key, alerts):
    assert len(matches(rule(key=key), reader.run(engine, f"SELECT {columns} FROM numbers(6)"))) == alerts


@pytest.mark.parametrize(
    ("query", "key"),
    [
        ("SELECT toStartOfHour(started_at) AS hour, count() FROM runs GROUP BY hour", ["hour"]),
        (
            "SELECT toStartOfHour(started_at), agent FROM runs GROUP BY ALL HAVING count() > 1",
            ["toStartOfHour(started_at)", "agent"],
        ),
        ("WITH h AS (SELECT spent_at, sum(cost_usd) AS usd FROM spend GROUP BY 1) SELECT * FROM h", ["spent_at"]),
        ("SELECT agent, max(started_at) AS last, now() - 60 AS since FROM runs GROUP BY agent, since", ["agent"]),
    ],
)
def test_a_time_is_in_the_key_only_if_the_query_groups_by_it(engine, query, key):
    assert key_columns(rule(), reader.run(engine, query)) == key


def test_a_missing_key_column_is_named(engine):
    with pytest.raises(UserError, match="key column agent is not in the query's result, which has usd"):
        matches(rule(key="agent"), reader.run(engine, "SELECT 1 AS usd WHERE false"))
