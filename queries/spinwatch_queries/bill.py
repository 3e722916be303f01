"""Where a run's tokens, dollars and seconds went, and the words for it."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

import msgspec

from spinwatch_queries import units

Part = Literal["system", "tools", "head", "user", "assistant", "tool_result", "unexplained", "output", "fees"]
# The order of the sizes in a stored turn, which the `context` view repeats
PROMPT_PARTS: tuple[Part, ...] = ("system", "tools", "head", "user", "assistant", "tool_result", "unexplained")
HEAD_HOLDS = "such as instructions and tool definitions"
TITLES: dict[Part, str] = {
    "system": "System prompt",
    "tools": "Tool definitions",
    "head": "Fixed head of the prompt",
    "user": "User messages",
    "assistant": "Earlier replies",
    "tool_result": "Tool results",
    "unexplained": "Unexplained",
    "output": "Output",
    "fees": "Searches and other fees",
}
SUMMARY = "summary"  # the name of the reply that stands for a compacted history
_MCP_TOOL = re.compile(r"mcp__(.+?)__")
# The provider runs these itself, so no record shows the agent calling them.
_HOSTED_TOOL = re.compile(
    r"(web_search|web_fetch|code_?execution|code_interpreter|file_?search|google_?search|url_?context|tool_search"
    r"|image_generation|advisor|mcp)(_preview.*|_tool.*)?",
    re.IGNORECASE,
)


class BillLine(msgspec.Struct, omit_defaults=True, gc=False):
    part: Part
    name: str  # of the tool, in `tools` and `tool_result`
    tokens: int  # once for each call that carried them
    usd: float | None
    estimated: bool
    seconds: float | None = None  # of a local or unpriced model

    def is_lower_bound(self, of_lower_bound: bool) -> bool:
        """In a cost that is a lower bound, the parts that are counted are too. The others are only shared out."""
        return of_lower_bound and self.part in ("output", "fees")


class DearItem(msgspec.Struct, gc=False):
    """One message or result, and what carrying it cost."""

    part: Part
    name: str
    size: int  # in tokens
    turn: int  # on which it was said, or asked for
    turns: int  # that carried it
    tokens: int
    usd: float | None
    seconds: float | None


def title(part: Part, name: str = "") -> str:
    return f"{'Definition' if part == 'tools' else 'Results'} of {name}" if name else TITLES[part]


def describe(item: DearItem) -> str:
    """Name the item, as in "41k-token result of Read"."""
    noun = {"tool_result": f"result of {item.name or 'a tool'}", "user": "user message"}.get(item.part)
    return f"{units.tokens(item.size)}-token {noun or item.name or 'reply'}"


def added(part: Part, lines: Sequence[BillLine]) -> BillLine:
    """Add some lines up. An amount that none of them knows stays unknown."""
    dollars, seconds = units.total(line.usd for line in lines), units.total(line.seconds for line in lines)
    tokens, estimated = sum(line.tokens for line in lines), any(line.estimated for line in lines)
    return BillLine(part, "", tokens, dollars, estimated, seconds)


def by_cost(line: BillLine) -> tuple[float, float, int]:
    return line.usd or 0, line.seconds or 0, line.tokens


def folded(lines: Sequence[BillLine], most: int) -> list[tuple[str, BillLine]]:
    """Fold a bill to about `most` lines, the dearest first. Definitions share one, as do the cheaper results."""
    results = sorted([line for line in lines if line.part == "tool_result" and line.name], key=by_cost, reverse=True)
    parts = {line.part for line in lines}
    named = results[: max(1, most - len(parts))]
    titled = [(title(line.part, line.name), line) for line in named]
    for part in parts:
        if rest := [line for line in lines if line.part == part and line not in named]:
            titled.append(
                ("Other tool results" if named and part == "tool_result" else TITLES[part], added(part, rest))
            )
    return sorted(titled, key=lambda pair: (by_cost(pair[1]), pair[0]), reverse=True)


def shares(lines: Sequence[BillLine]) -> list[float]:
    """Return each line's share of the dollars, or else of the seconds, or else of the tokens."""
    for amounts in zip(*map(by_cost, lines), strict=True):
        if whole := sum(amounts):
            return [amount / whole for amount in amounts]
    return [0.0] * len(lines)


def is_unused(tool: str, called: Collection[str]) -> bool:
    return bool(tool) and tool not in called and not _HOSTED_TOOL.fullmatch(tool)


def mcp_server(tool: str) -> str:
    """Claude Code and Codex name a server's tools `mcp__SERVER__TOOL`."""
    return match[1] if (match := _MCP_TOOL.match(tool)) else ""
