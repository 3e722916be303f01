import pytest

from spinwatch.core.segments import RequestedTool
from spinwatch_queries.reads import bill
from spinwatch_queries.reads.runs import find_run
from spinwatch_queries.reads.scope import ReadScope
from spinwatch_queries.span import Text
from spinwatch_queries.store import upkeep
from tests.queries.reads.made_up import DAY, call, store_run

TOOLS, QUESTION = "T000000000000", "U000000000000"
NAMES = ["mcp__crm__export", "mcp__crm__merge", "web_search", "read"]


@pytest.fixture
def store(store):
    for run_id, agent, tool in [("a1", "clerk", NAMES[0]), ("a2", "clerk", "read"), ("b1", "scribe", "read")]:
        definitions = ", ".join(f'["tool", 792, "{name}"]' for name in NAMES)
        outlines = {TOOLS: f"[[{definitions}]]", QUESTION: '[[["text", 776]]]'}
        store.insert("texts", [Text(run_id, segment, "", outline) for segment, outline in outlines.items()])
        asking = call(segments=f"{TOOLS} {QUESTION}", requested_tools=(RequestedTool("", tool),))
        store_run(store, run_id, [asking], DAY, agent=agent)
    return store


def test_bills_add_up_across_runs_and_in_the_views(store):
    bills = bill.across_runs(store, ReadScope())
    assert {group.name: group.total.tokens for group in bills.by_part} == {"tools": 2400, "user": 600, "output": 300}
    assert sum(group.total.usd for group in bills.by_part) == pytest.approx(0.03)
    assert [(group.name, group.total.tokens) for group in bills.by_server] == [("crm", 1200)]
    assert {(agent, line.name) for agent, line in bills.unused} == {
        ("clerk", NAMES[1]),
        ("scribe", NAMES[0]),
        ("scribe", NAMES[1]),
    }
    assert store.column("SELECT sum(tokens) FROM bill WHERE mcp_server = 'crm' AND NOT called") == [1000]
    assert store.column("SELECT DISTINCT [turn, tokens, tools, user_message] FROM context") == [[1, 1000, 800, 200]]
    assert store.column("SELECT DISTINCT part FROM bill_items") == ["user"]
    assert [line.part for line in find_run(store, "a1").bill].count("tools") == 4

    store.command("ALTER TABLE run_rows UPDATE bill = [], context = [] WHERE run_id = 'a2' SETTINGS mutations_sync = 2")
    assert upkeep.stale_runs(store) == ["a2"], "a run from before there were bills is analysed again"


def test_one_agent_s_bill_has_its_own_parts(store):
    whole = {group.name: group.total.usd for group in bill.across_runs(store, ReadScope(agent="clerk")).by_part}
    parts = {line.part: line.usd for line in bill.by_part(store, ReadScope(agent="clerk"))}
    assert len(whole) == 3
    assert parts == pytest.approx(whole)
