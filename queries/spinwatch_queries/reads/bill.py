"""The bill across runs, and the context of one."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import msgspec

from spinwatch_queries.bill import BillLine, Part, added, by_cost, is_unused, mcp_server
from spinwatch_queries.reads.scope import SCOPE, ReadScope, query
from spinwatch_queries.store import Store

# The bill is added up in dollars, or else in seconds: reading both would take a fifth longer.
_IN_DOLLARS, _IN_SECONDS = {"usd": "bill.usd", "seconds": "NULL"}, {"usd": "NULL", "seconds": "bill.seconds"}


class _AgentLine(BillLine, gc=False):
    agent: str = ""


class Group(msgspec.Struct):
    name: str
    total: BillLine
    parts: dict[Part, BillLine]


class Bills(msgspec.Struct):
    """This is the bill of many runs. Each list has the dearest first."""

    by_part: list[Group]
    by_tool: list[Group]  # definitions and results
    by_server: list[Group]  # the same, for the tools of each MCP server
    unused: list[tuple[str, BillLine]]  # an agent, and a definition that none of its runs called


def across_runs(store: Store, scope: ReadScope, *, priced: bool = True) -> Bills:
    amounts = _IN_DOLLARS if priced else _IN_SECONDS
    text = query("bill", keys="agent, part, bill.name AS name", tokens="bill.tokens", **amounts)
    lines = store.rows(_AgentLine, text, scope.bind())
    of_tools = [line for line in lines if line.part in ("tools", "tool_result")]
    definitions = sorted((line for line in lines if line.part == "tools"), key=by_cost, reverse=True)
    called = called_tools(store, scope) if definitions else {}
    return Bills(
        by_part=_grouped(lines, lambda line: line.part),
        by_tool=_grouped(of_tools, lambda line: line.name),
        by_server=[group for group in _grouped(of_tools, lambda line: mcp_server(line.name)) if group.name],
        unused=[(line.agent, line) for line in definitions if is_unused(line.name, called.get(line.agent, ()))],
    )


def by_part(store: Store, scope: ReadScope, *, priced: bool = True) -> list[BillLine]:
    """List the parts, the dearest first. To be quick, this reads no names, and no tokens beside dollars."""
    amounts = _IN_DOLLARS if priced else _IN_SECONDS
    text = query("bill", keys="part, '' AS name", tokens="0" if priced else "bill.tokens", **amounts)
    return sorted(store.rows(BillLine, text, scope.bind()), key=by_cost, reverse=True)


def called_tools(store: Store, scope: ReadScope) -> dict[str, list[str]]:
    """Return the tools that each agent called."""
    text = f"SELECT agent, groupUniqArrayArray(called_tools) FROM run_rows FINAL WHERE {SCOPE} GROUP BY agent"
    return dict(store.ordered_rows(tuple[str, list[str]], text, scope.bind()))


def context_of(store: Store, run_id: str) -> list[list[int]]:
    """Return each turn's prompt tokens in the order of PROMPT_PARTS, or none where its call reported none."""
    found = store.column("SELECT context FROM run_rows FINAL WHERE run_id = {id:String}", {"id": run_id})
    return found[0] if found else []


def _grouped(lines: Iterable[BillLine], key: Callable[[BillLine], str]) -> list[Group]:
    members: dict[str, dict[Part, list[BillLine]]] = defaultdict(lambda: defaultdict(list))
    for line in lines:
        members[key(line)][line.part].append(line)
    groups = []
    for name, by_part in members.items():
        parts = {part: added(part, own) for part, own in by_part.items()}
        groups.append(Group(name, added(next(iter(parts)), list(parts.values())), parts))
    return sorted(groups, key=lambda group: by_cost(group.total), reverse=True)
