import json

import pytest

from spinwatch_collector.cli.gate import Baseline, read_baseline
from spinwatch_queries.errors import UserError
from tests import samples, two_versions
from tests.harness import spinwatch


def run(cost=1.0, *findings, agent="fixer", outcome="", tokens=1000):
    counts = {"llm_calls": 1, "input_tokens": tokens, "output_tokens": 0, "calls_without_usage": 0}
    found = [{"kind": kind, "cause": cause, "summary": "Found.", "subjects": ["quote"]} for kind, cause in findings]
    return counts | {
        "agent": agent,
        "cost_usd": cost,
        "cost_is_lower_bound": False,
        "findings": found,
        "outcome": outcome,
    }


@pytest.mark.parametrize(
    ("before", "after", "failures"),
    [
        ([run(1)], [run(1.05), run(1.05)], []),
        ([run(1)], [run(1.06)], ["fixer: the cost per run rose from $1.00 to $1.06"]),
        ([run(1)], [run(2) | {"cost_is_estimate": True}], ["fixer: the cost per run rose from $1.00 to ≈ $2.00"]),
        ([run(1)], [run(None)], ["fixer: the cost is unknown now, so it cannot be compared"]),
        ([run(None)], [run(None, tokens=2000)], ["fixer: the number of tokens per run rose from 1,000 to 2,000"]),
        ([run(1, ("rejection_spiral", "accepted"))], [run(1, ("rejection_spiral", "abandoned"))], []),
        (
            [run(1, ("cache_reread", "expired"))],
            [run(1, ("cache_reread", "system_changed"))],
            ["fixer: gained a cache_reread finding (1 in 1 run, against 0 in 1): Found."],
        ),
        (
            [run(outcome="success")],
            [run(0.5, outcome="success"), run(0.1, outcome="failure")],
            ["fixer: the success rate fell from 100% to 50%"],
        ),
        ([run()], [run(), run(9, agent="new")], []),
        (
            [run()],
            [run(), run(9, ("no_progress", "polling"), agent="new")],
            ["new: gained a no_progress finding (1 in 1 run): Found."],
        ),
    ],
)
def test_what_fails(tmp_path, before, after, failures):
    (file := tmp_path / "baseline.json").write_text(json.dumps({"runs": before}), "utf-8-sig")
    assert list(Baseline(read_baseline(file), after, 5).failures()) == failures


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"resourceSpans": []}', "is no baseline"),
        ('{"runs": []}', "holds no run"),
        (json.dumps({"runs": [run(agent="other")]}), "runs of other, and these are of fixer"),
    ],
)
def test_a_baseline_that_cannot_judge_is_bad_input(tmp_path, text, message):
    (file := tmp_path / "baseline.json").write_text(text)
    with pytest.raises(UserError, match=message):
        Baseline(read_baseline(file), [run()], 5)


def test_trace_text_stays_text_in_markdown():
    summary = Baseline([], [run(agent="a|`b`\n@all")], 5).markdown([], [])
    assert summary.endswith("| `a¦'b' @all` | 1 | $1.00 | 1,000 | unknown | 0 |")


def test_a_dearer_pull_request_fails_with_a_summary(tmp_path):
    main, change, saved = (tmp_path / name for name in ("main.json", "change.json", "baseline.json"))
    main.write_text(json.dumps(samples.spiral(model="gpt-4o-mini")))
    change.write_text(json.dumps(samples.spiral(model="gpt-4o")))
    saved.write_text(spinwatch("check", main, "--json").stdout)
    done = spinwatch("check", change, "--baseline", saved, "--markdown")
    assert done.returncode == 1
    assert "| `research` | 1 → 1 | $0.0006 → $0.011 | 3,300 → 3,300 | unknown → unknown | 1 → 1 |" in done.stdout
    assert done.stdout.endswith("- `research: the cost per run rose from $0.0006 to $0.011`\n")


def test_real_agents_fail_when_they_got_worse_and_only_then(tmp_path):
    worse = ["api_error", "caught_api_error", "brake", "guard_crash", "raises", "skips_check", "dearer", "new_spiral"]
    for version in "v1", "v2":
        two_versions.record(
            version, [*worse, "chance", "rarer", "mended"], SPINWATCH_FILE=tmp_path / f"{version}.jsonl"
        )
    (saved := tmp_path / "baseline.json").write_text(spinwatch("check", tmp_path / "v1.jsonl", "--json").stdout)
    done = spinwatch("check", tmp_path / "v2.jsonl", "--baseline", saved, "--json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["failures"] == [
        "api_error: it aborted in every run, against 0 of 6 runs before",
        "caught_api_error: it aborted in every run, against 0 of 6 runs before",
        "brake: it was stopped by the max_tokens brake in every run, against 0 of 6 runs before",
        "guard_crash: it had its quote guard crash in every run, against 0 of 6 runs before",
        "raises: it aborted in every run, against 0 of 6 runs before",
        "raises: the success rate fell from 100% to 0%",
        "skips_check: it did not reach its check in 5 of 6 runs, against 0 of 6 runs before",
        "dearer: the cost per run rose from $0.0014 to ≈ $0.11",
        "new_spiral: the cost per run rose from $0.0003 to $0.0005",
        "new_spiral: gained a rejection_spiral finding (1 in 6 runs, against 0 in 6): The pii, secrets and canary "
        "guards rejected 3 attempts in a row on turns 1 to 3 before one was accepted.",
    ]


def test_a_pass_says_what_it_put_down_to_chance_or_did_not_see(tmp_path):
    spiral = run(1, ("rejection_spiral", "accepted"))
    (file := tmp_path / "baseline.json").write_text(json.dumps({"runs": [run(agent="lost"), spiral, *[run()] * 89]}))
    held = Baseline(read_baseline(file), [*[run()] * 88, spiral, spiral], 5)
    assert not list(held.failures())
    assert list(held.caveats()) == [
        "lost: it is in the baseline, and has no run now",
        "fixer, within chance: gained a rejection_spiral finding (2 in 90 runs, against 1 in 90): Found.",
    ]


def test_a_cost_that_cannot_be_compared_may_be_allowed(tmp_path):
    (file := tmp_path / "baseline.json").write_text(json.dumps({"runs": [run(1)]}))
    held = Baseline(read_baseline(file), [run(None)], 5, allow_unchecked=True)
    assert not list(held.failures())
    assert list(held.caveats()) == ["fixer: the cost is unknown now, so it cannot be compared"]
