"""What the money bought: success rate and cost per successful run, by group."""

import streamlit as st

from spinwatch_dashboard import url, words
from spinwatch_dashboard.filters import OUTCOMES, View
from spinwatch_dashboard.markup import Content, show, tag
from spinwatch_dashboard.widgets import aside, link, section, show_more, table
from spinwatch_queries import units
from spinwatch_queries.reads import spend

LISTED, MOST_GROUPS = 15, 5000
GROUPS = {"version": "Version", "agent": "Agent", "tag": "Tag", "user": "User", "outcome": "Outcome"}


def draw(view: View) -> None:
    if not any(entry.tag_names or entry.users or entry.outcomes for entry in view.agents):
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        section("Was it worth it?")
        by = url.switch("Group outcomes by", "worth", GROUPS, "version")
    limit = url.number("groups", MOST_GROUPS, LISTED)
    groups = spend.outcomes(view.store, view.scope, by, limit + 1)
    headers = [GROUPS[by], "Runs", "Spend", "Success rate", "Per successful run"]
    table(headers, (_row(by, group) for group in groups[:limit]), numeric=range(1, 5))
    if limit < min(len(groups), MOST_GROUPS):
        show_more("groups", limit, most=MOST_GROUPS)
    if not any(group.judged for group in groups):
        show(aside(["To see success rates, record a check with ", tag("code", 'run.verify("tests pass", ok)'), "."]))


def _row(by: str, group: spend.Outcomes) -> list[Content]:
    name = OUTCOMES.get(group.key, group.key) if by == "outcome" else group.key
    linked = name if by == "version" else link(name, url.to("runs", sort="cost", **{by: group.key}))
    per_success = words.amount(
        units.usd, group.cost_per_success, partial=group.judged_cost_partial, estimated=group.judged_cost_estimated
    )
    return [
        linked if group.key else tag("span.muted", f"No {by}"),
        f"{group.runs:,}",
        words.amount(units.usd, group.cost, partial=group.cost_partial, estimated=group.cost_estimated),
        [
            words.amount(words.percent, group.success_rate),
            aside(f"{group.successes:,} of {group.judged:,}") if group.judged else None,
        ],
        tag("span.muted", "none succeeded") if group.judged and not group.successes else per_success,
    ]
