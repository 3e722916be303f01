import json
import re

import pytest

from spinwatch_collector.cli.app import create_app
from spinwatch_collector.cli.commands.what_if import in_short
from spinwatch_queries.errors import UserError
from spinwatch_queries.what_if.changes import NO_CHANGE, Result
from spinwatch_queries.what_if.choice import Agent
from spinwatch_queries.what_if.plan import Advice, AgentPlan, Plan
from tests.collector.inputs.files.logs import ClaudeLog
from tests.harness import spinwatch


@pytest.fixture
def transcript(tmp_path):
    """A 40k-token result, carried for two turns with a pause between them."""
    log = ClaudeLog().user("Hi").reply("a", tool=("t", "Read", {}), write=5000, stop="tool_use")
    log.result("t", "x" * 160_000).reply("b", "Done", read=5000, write=40_010)
    return log.wait(900).user("More").reply("c", "Done", write=45_050).write(tmp_path / "main.jsonl")


def test_options_combine_on_files(transcript):
    done = spinwatch("what-if", transcript, "--json", "--cap-results", "1000", "--cache-ttl", "1h")
    answer = json.loads(done.stdout)
    assert (answer["runs"], answer["runs_stopped"], answer["cost_usd"]) == (1, 0, pytest.approx(0.3397, abs=1e-4))
    written, read = 5000 + 1022 + 40, 5000 + 6022
    assert answer["would_cost_usd"] == pytest.approx((6 * written + 0.3 * read + 3 * 9 + 15 * 30) / 1e6, rel=0.01)


def test_the_store_s_runs_are_ranked_in_words_and_show_has_the_bill(transcript, tmp_path):
    data = ["--data", tmp_path / "data"]
    run_id = re.search(r"^[0-9a-f]{8}\b", spinwatch("import", transcript, *data).stdout, re.M)[0]
    ranking = spinwatch("what-if", *data).stdout
    assert "takes the same steps" in ranking
    assert re.search(r"1\. Keep the cache for an hour \(--cache-ttl 1h\)\n +This would save ≈ \$0\.05\d", ranking)
    assert '"promptCacheTtl": "1h"' in ranking
    shown = spinwatch("show", run_id, *data).stdout
    assert re.search(r"Results of Read +80k +≈ \$0\.30 +88%", shown)
    assert "The 40k-token result of Read on turn 1 was carried for 2 turns: ≈ $0.30." in shown


def test_a_long_session_gets_a_setting_and_a_range(tmp_path):
    log = ClaudeLog().user("Hi")
    for turn in range(90):
        read, write = (20_000 + 2000 * (turn - 1), 2000) if turn else (0, 20_000)
        log.reply(f"m{turn}", tool=(f"t{turn}", "Read", {"n": turn}), read=read, write=write, stop="tool_use")
        log.result(f"t{turn}", f"{turn} " * 2000)
    answer = json.loads(spinwatch("what-if", log.write(tmp_path / "main.jsonl"), "--json").stdout)
    [advice], plan = answer["ranking"], answer["plan"]
    window = advice["changes"]["compact_at"] + 33_000
    assert (advice["agent"], advice["settings"]) == ("claude-code", {"autoCompactWindow": window})
    assert window >= 100_000 and f'"autoCompactWindow": {window}' in advice["how"]
    assert "33,000 of those tokens are kept free" in advice["how"]  # or the larger number would look like a mistake
    assert advice["would_cost_usd"] == plan["would_cost_usd"] < plan["would_cost_high_usd"] < answer["cost_usd"]


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("patience", 0),
        ("max_rejections", -1),
        ("max_cost", float("nan")),
        ("cap_results", 0),
        ("cache_ttl", "2h"),
        ("compact_at", 0),
        ("summary_tokens", 500),
        ("clear_results_at", -1),
    ],
)
def test_a_bad_value_names_its_option(option, value):
    with pytest.raises(UserError, match=option.replace("_", "-")):
        create_app("what-if")(["what-if", f"--{option.replace('_', '-')}={value}"])


@pytest.mark.parametrize(("together", "is_explained"), [(2.5, False), (3, False), (4, True)])
def test_a_plan_says_why_it_saves_more_than_its_parts(together, is_explained):
    def saving(usd):
        return Result(changes=NO_CHANGE, runs=1, runs_changed=1, cost_usd=10, saving_usd=usd, saving_low_usd=usd)

    advice = [Advice("depot", saving(usd), "", {}) for usd in (2, 1)]
    plan = Plan([AgentPlan(Agent("depot"), advice, saving(together))], saving(together))
    assert ("more than their sum" in in_short(plan)) == is_explained
