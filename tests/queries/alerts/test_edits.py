import pytest

from spinwatch_queries.alerts import rules, saved_rules
from spinwatch_queries.alerts.rules import Rule
from spinwatch_queries.errors import UserError

OPENED = {"name": "rule", "preset": "run_budget", "threshold": 5}
SQL = {"preset": "", "threshold": None, "query": "SELECT 1"}


def version(**fields):
    return saved_rules.Entry.of(Rule(**OPENED | fields), "dashboard").as_version()


@pytest.mark.parametrize(
    ("mine", "theirs", "both"),
    [
        ({"agent": "a"}, {"threshold": 8, "paused": True}, {"agent": "a", "threshold": 8, "paused": True}),
        ({"threshold": 7}, {"threshold": 8, "every": "1m"}, {"threshold": 7, "every": "1m"}),
        ({"for": "1m"}, SQL, SQL | {"for": "1m"}),
        ({"threshold": 7}, SQL, {"threshold": 7}),
        ({"preset": "stall"}, {"threshold": 8}, {"preset": "stall"}),
    ],
)
def test_edits_merge_field_by_field_but_never_mix_two_conditions(mine, theirs, both):
    assert rules.merged(version().rule, version(**mine).rule, version(**theirs).rule) == version(**both).rule


@pytest.mark.parametrize(
    "fields",
    [{"threshold": 5.001}, {"agent": "a"}, SQL, {"paused": True}, {"notify": "slack://a"}]
    + [{timing: "9s"} for timing in ("every", "for", "keep_firing_for")],
)
def test_every_change_is_told(fields):
    assert len(rules.changes(version(), version(**fields))) == 1


def test_a_version_holds_no_secret_and_reads_back():
    opened = version(notify="jsons://me:hunter2@example.com/hunter2", **{"for": "1m"})
    written = opened.model_dump_json(exclude_defaults=True)
    assert "hunter2" not in written and rules.Version.model_validate_json(written) == opened


def test_a_save_never_replaces_a_later_version(store):
    saved_rules.create(store, [], Rule(**OPENED))
    opened = saved_rules.find(store, [], "rule")
    saved_rules.set_paused(store, opened.rule, True)
    with pytest.raises(UserError, match="Not saved"):
        saved_rules.save(store, opened.rule, opened.version)
