import time

import pytest

from spinwatch_queries.alerts.presets import PRESETS, finding_query
from spinwatch_queries.alerts.preview import preview
from spinwatch_queries.alerts.rules import Rule
from spinwatch_queries.alerts.states import matches
from spinwatch_queries.user_sql import reader
from spinwatch_queries.user_sql.views import VIEWS
from tests.queries.alerts.support import DAY, HOUR, add_run, ago_ns, run_row


def fired(store, preset, threshold=None, agent=""):
    rule = Rule(name="rule", preset=preset, threshold=threshold, agent=agent)
    return [match.summary for match in matches(rule, reader.run(store, rule.sql)).values()]


def finding(kind, summary="Found.", **columns):
    return {"kind": kind, "summary": summary, "fix": "Mend it."} | columns


def spent(ago, **columns):
    return [{"start_ns": ago_ns(ago), "model": "m"} | columns]


def test_spiral(store):
    odd = "o'brien\\ {threshold}"
    store.insert(
        "run_rows",
        [
            run_row("spiral", agent=odd, rejections=4, findings=[finding("rejection_spiral")]),
            run_row("scattered", rejections=9),
            run_row("old", 2 * DAY, rejections=9, findings=[finding("rejection_spiral")]),
        ],
    )
    assert fired(store, "spiral") == fired(store, "spiral", 4, odd) == ["Found."]
    assert fired(store, "spiral", 5) == fired(store, "spiral", agent="other") == []
    assert reader.run(store, finding_query("rejection_spiral", odd)).rows == [["spiral", "Found.", odd, "Mend it."]]


@pytest.mark.parametrize(
    ("preset", "columns", "threshold"),
    [
        ("reread", {"wasted_tokens": 3556}, 3000),
        ("reread", {"wasted_tokens": 90_000}, 20_000),
        ("stall", {"span_ids": ["s"] * 2}, 2),
        ("spiral", {}, 2),
    ],
)
def test_the_threshold_proposed_for_a_finding_is_one_that_it_meets(store, preset, columns, threshold):
    add_run(store, "a", rejections=2, findings=[finding(PRESETS[preset].finding_kind, **columns)])
    assert PRESETS[preset].threshold_met_by(store, "a") == threshold
    assert fired(store, preset, threshold) == ["Found."]
    assert PRESETS[preset].threshold_met_by(store, "deleted") == PRESETS[preset].default


def test_reread_adds_up_a_run(store):
    rereads = [finding("cache_reread", f"{n} lost.", wasted_tokens=n) for n in (9000, 12_000)]
    add_run(store, "a", findings=[*rereads, finding("no_progress", wasted_tokens=50_000)])
    assert fired(store, "reread") == ["12000 lost. In all, 2 calls read 21k tokens again."]
    assert fired(store, "reread", 21_001) == []


def test_stall(store):
    add_run(store, "a", findings=[finding("no_progress", f"{n} steps.", span_ids=["s"] * n) for n in (3, 5)])
    assert fired(store, "stall") == fired(store, "stall", 5) == ["5 steps."]
    assert fired(store, "stall", 6) == []


def test_context_size(store):
    add_run(store, "a", context=[[1000, 0, 0, 0, 0, 0, 0], [], [20_000, 0, 0, 0, 0, 135_000, 0], [9] * 7])
    [sentence] = fired(store, "context_size")
    assert sentence.startswith("The context has reached 155k tokens")
    assert fired(store, "context_size", 155_001) == fired(store, "context_size", agent="other") == []


@pytest.mark.parametrize("preset", ["spiral", "reread", "stall", "unverified_answer", "run_budget", "context_size"])
def test_a_run_that_was_imported_months_after_it_ended_does_not_fire(store, preset):
    kinds = [preset.finding_kind for preset in PRESETS.values()]
    findings = [finding(kind, wasted_tokens=10**6, span_ids=["s"] * 9) for kind in kinds]
    bad = {"findings": findings, "rejections": 9, "cost_usd": 9, "context": [[10**6] * 7], "source": "a.jsonl"}
    add_run(store, "old", 90 * DAY, received_us=ago_ns(5) // 1000, **bad)
    assert not fired(store, preset)
    add_run(store, "resumed", start_ns=ago_ns(90 * DAY), **bad)
    assert len(fired(store, preset)) == 1


def test_an_alert_for_one_agent_names_it(store):
    add_run(store, "a", HOUR, agent="o'brien", spend=spent(1, cost_usd=200))
    assert fired(store, "daily_spend", agent="o'brien")[0].startswith("Spend of o'brien on ")
    assert fired(store, "no_data", agent="o'brien")[0].startswith("No run of o'brien has sent")
    assert fired(store, "no_data", agent="other") == ["No run of other has arrived yet."]


def test_run_budget(store):
    store.insert("run_rows", [run_row("a", cost_usd=6.2, cost_is_lower_bound=True), run_row("unpriced")])
    assert fired(store, "run_budget", 0.5) == ["The run has cost ≥ $6.20, over its budget of $0.50."]
    assert fired(store, "run_budget", 6.2) == []


def test_unverified_answer(store):
    runs = [run_row("a", findings=[finding("unverified_answer")]), run_row("b", findings=[finding("no_progress")])]
    store.insert("run_rows", runs)
    assert (fired(store, "unverified_answer"), fired(store, "unverified_answer", 2)) == (["Found."], [])


def test_refusal(store):
    stops = {"a": "max_cost", "released": "", "free": ""}
    store.insert("run_rows", [run_row(run, cost_usd=2, stopped_by=limit) for run, limit in stops.items()])
    brake = {"span_id": "b", "kind": "brake", "start_ns": ago_ns(60), "end_ns": ago_ns(60), "reason": "Spent."}
    store.insert("span_rows", [brake | {"run_id": run} for run in ("a", "released")])
    assert fired(store, "refusal") == fired(store, "refusal", 2) == ["A call was refused (max_cost). Spent."]
    assert fired(store, "refusal", 3) == []


def test_daily_spend(store):
    today = time.strftime("%Y-%m-%d", time.gmtime(now := time.time()))
    both = [{"start_ns": int(now * 1e9), "cost_usd": 60}]
    store.insert("run_rows", [run_row("a", spend=both), run_row("b", spend=both + spent(3 * DAY, cost_usd=900))])
    assert fired(store, "daily_spend") == [f"Spend on {today} (UTC) has reached $120.00, over the budget of $100.00."]
    assert fired(store, "daily_spend", 120) == []


def test_cache_hit_rate(store):
    def agent(name, recent_tokens, recent_hits):
        usual = spent(DAY, cache_reported_tokens=10**6, cache_read_tokens=900_000)
        recent = spent(60, input_tokens=10**6, cache_reported_tokens=recent_tokens, cache_read_tokens=recent_hits)
        return run_row(name, agent=name, spend=usual + recent)

    store.insert("run_rows", [agent("fallen", 200_000, 80_000), agent("quiet", 5000, 0), agent("unreported", 0, None)])
    assert fired(store, "cache_hit_rate") == [
        "The cache hit rate of fallen fell from 90% over the past week to 40% in the last hour."
    ]
    assert fired(store, "cache_hit_rate", 51) == []


def test_silent_guard(store):
    def guards(**checks):
        return [{"name": name, "checks": count} for name, count in checks.items()]

    rows = [run_row(f"r{hour}", hour * HOUR, guards=guards(steady=1, declared=0)) for hour in (1, 2, 3)]
    rows += [run_row("first", 5 * HOUR, guards=guards(steady=1, dropped=2)), run_row("still going", 5)]
    store.insert("run_rows", [*rows, run_row("elsewhere", HOUR, agent="other")])
    assert sorted(fired(store, "silent_guard", 1)) == [
        f"The guard {name} has not run in the last 3 runs of research." for name in ("declared", "dropped")
    ]
    assert fired(store, "silent_guard", 4) == []


def test_no_data(store):
    assert fired(store, "no_data") == ["No run has arrived yet."]
    add_run(store, "a", HOUR)
    [sentence] = fired(store, "no_data")
    assert sentence.startswith("No run has sent a span since 20")
    assert fired(store, "no_data", 90) == []


@pytest.mark.parametrize("clock", ["now()", "NOW('UTC')", "now64(3)", "current_timestamp"])
def test_a_preview_replays_a_query_that_reads_the_clock(store, clock):
    store.insert("run_rows", [run_row(f"{days} days ago", days * DAY + HOUR) for days in (2, 4, 9)])
    query = f"SELECT run_id, 'now()' AS summary FROM runs WHERE ended_at > {clock} - INTERVAL 5 MINUTE"
    outcome = preview(store, Rule(name="rule", query=query))
    assert [(alert.run_id, alert.summary) for alert in outcome.alerts] == [
        ("2 days ago", "now()"),
        ("4 days ago", "now()"),
    ]
    assert outcome.sentence == "Over the last 7 days, this rule would have fired 2 alerts; none would be firing now."
    assert store.column("SELECT count() FROM alert_rows") == [0]


def test_a_preview_hides_what_came_later(store):
    store.insert("run_rows", [run_row(f"r{ago}", ago, spend=spent(ago, cost_usd=200)) for ago in (5 * DAY, 60)])
    [gap] = preview(store, Rule(name="rule", preset="no_data")).alerts
    assert gap.state == "resolved"
    assert [alert.state for alert in preview(store, Rule(name="rule", preset="daily_spend")).alerts] == [
        "firing",
        "resolved",
    ]


def test_a_preview_sees_no_row_of_any_view_before_its_time(store):
    add_run(store, "first", DAY)
    parts = {column: [{}] for column in ("findings", "guards", "bill", "dearest")}
    add_run(store, "later", HOUR, spend=spent(HOUR), context=[[0] * 9], **parts)
    store.insert("span_rows", [{"run_id": "later", "start_ns": ago_ns(HOUR)}])
    rows = " UNION ALL ".join(f"SELECT '{view}' AS name FROM {view} WHERE run_id = 'later'" for view in VIEWS)
    alerts = preview(store, Rule(name="rule", query=f"{rows} AND now() > 0")).alerts
    assert len(alerts) == len(VIEWS)
    assert min(alert.fired_us for alert in alerts) > ago_ns(2 * HOUR) // 1000


def test_a_preview_does_not_fire_on_an_old_run_before_its_import(store):
    add_run(
        store, "old", 30 * DAY, received_us=ago_ns(60) // 1000, findings=[finding("cache_reread", wasted_tokens=10**5)]
    )
    [alert] = preview(store, Rule(name="rule", preset="reread")).alerts
    assert alert.fired_us > ago_ns(HOUR) // 1000


def test_a_preview_with_no_clock_covers_all_that_is_stored(store):
    add_run(store, "a", 400 * DAY, cost_usd=6)
    outcome = preview(store, Rule(name="rule", query="SELECT run_id, cost_usd FROM runs WHERE cost_usd > 5"))
    assert outcome.sentence == "On the stored data, this rule would fire 1 alert."
