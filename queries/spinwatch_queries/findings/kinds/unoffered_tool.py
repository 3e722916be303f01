"""The model called a tool that the request did not offer.

chat, offering search and fetch → tool call: send_email
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from spinwatch_queries import units
from spinwatch_queries.findings.diagnosis import BlindSpot, Diagnosis, names, turns, whole
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.turns.progress import was_refused

TITLE = "Tool not offered"

# One entry that stands for tools which the request does not name: a search that loads them, or a toolset's members
_UNLISTED = re.compile(r"tool_?search|_toolset", re.IGNORECASE)


def detect(run: RecordedRun, thresholds: Thresholds) -> Iterator[Diagnosis | BlindSpot]:
    askers = [call for call in run.chats if call.requested_tools]
    if askers and not any(call.tools_known for call in askers):
        remedy = askers[0].program.record_requests
        yield BlindSpot("Without tool lists, calls to unoffered tools cannot be found.", remedy, total=True)
    calls_by_tool: dict[str, dict[str, Span]] = defaultdict(dict)
    ever_offered: set[str] = set()
    if any(turn.held for turn in run.chat_turns):  # A history that the provider holds can offer tools of its own.
        ever_offered.update(*{turn.call.offered_tools for turn in (*run.earlier_turns, *run.chat_turns)})
    for call in askers:
        offered = ever_offered if call.previous_response_id else call.offered_tools
        for tool in call.requested_tools if call.tools_known else ():
            if tool.name and tool.name not in offered and not _is_offered_otherwise(tool.name, offered):
                calls_by_tool[tool.name][call.span_id] = call
    for name, by_id in calls_by_tool.items():
        calls = list(by_id.values())
        when = turns(run.turn(calls[0]), run.turn(calls[-1]))
        times = f" {units.count(len(calls), 'time')}" if len(calls) > 1 else ""
        yield Diagnosis(
            cause="not_offered",
            summary=f"The model called {names([name])}{times} {when}, though the request did not offer it.",
            fix=f"Offer {names([name])}, or take its name out of the prompt; and refuse calls to unoffered tools."
            if calls[0].program.owns_code
            else f"Connect the server that has {names([name])}, or take its name out of your instruction files.",
            evidence=calls,
            subjects=[name],
            waste=[whole(call) for call in calls if _came_to_nothing(run, call)],
        )


def _is_offered_otherwise(name: str, offered: Collection[str]) -> bool:
    bare = name.rpartition(".")[2]  # A namespace may be on either side.
    return any(tool.rpartition(".")[2] in (bare, f"{bare}_use_preview") or _UNLISTED.search(tool) for tool in offered)


def _came_to_nothing(run: RecordedRun, call: Span) -> bool:
    steps = run.turn_of[call.span_id].steps
    return len(call.requested_tools) == 1 and bool(steps) and all(map(was_refused, steps))
