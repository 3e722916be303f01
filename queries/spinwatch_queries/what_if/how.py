"""Whether an agent's user can make a change, and the setting or code that makes it."""

import json
import re
from typing import Any

from spinwatch.core.vendors import programs
from spinwatch_queries import prose
from spinwatch_queries.findings.diagnosis import names
from spinwatch_queries.what_if.changes import OPTIONS, Changes, Result
from spinwatch_queries.what_if.choice import Agent
from spinwatch_queries.what_if.policies import KEPT_RESULTS

_LEAST_SERVER_COMPACTION = 50_000  # Anthropic's


def can_make(agent: Agent, changes: Changes) -> bool:
    """The user of any coding agent can compact by hand, and can follow the fixes of re-reads."""

    def can(name: str, value: Any) -> bool:
        if agent.owns_code:
            return name != "patience" or agent.program == programs.PYTHON.id
        if setting := agent.profile.settings.get(name):
            return isinstance(value, str) or value >= setting.least
        return name in ("compact_at", "fix_cache")

    return all(can(name, value) for name, value in changes.given.items())


def settings(agent: Agent, changes: Changes) -> dict[str, int | str]:
    known, given = agent.profile.settings, changes.given.items()
    return {key: value for name, asked in given if name in known for key, value in known[name].entries(asked).items()}


def to_make(agent: Agent, result: Result) -> str:
    return prose.joined(_step(agent, name, value, result) for name, value in result.changes.given.items())


def _step(agent: Agent, name: str, value: Any, result: Result) -> str:
    program = agent.profile
    if name == "fix_cache":
        return prose.joined(sorted(result.fixes, key=result.fixes.__getitem__, reverse=True)[:3])
    if setting := program.settings.get(name):
        form = "`{} = {}`" if program.settings_file.endswith(".toml") else '`"{}": {}`'
        lines = " and ".join(form.format(key, json.dumps(own)) for key, own in setting.entries(value).items())
        is_older = agent.version and _numbers(agent.version) < _numbers(program.release)
        update = f" Update first: this was checked with {program.name} {program.release}." if is_older else ""
        why = f", as {setting.offset:,} of those tokens are kept free" if setting.offset else ""
        return f"At the top level of {program.settings_file}, set {lines}{why}.{update}"
    if not agent.owns_code:
        return f"Run {program.compact} whenever the context passes {value:,} tokens."
    if name == "compact_at" and agent.maker == "openai":
        entry = json.dumps([{"type": "compaction", "compact_threshold": value}])
        return f"With the Responses API, pass `context_management={entry}` to each call."
    if name == "compact_at" and agent.maker == "anthropic" and value >= _LEAST_SERVER_COMPACTION:
        edit = json.dumps({"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": value}})
        return (
            f'On Claude 4.6 and later, pass `betas=["compact-2026-01-12"], context_management={{"edits": [{edit}]}}` '
            "to `client.beta.messages.create`, and append each reply's whole `content` to the history."
        )
    chars = 4 * value if name == "cap_results" else 0
    tools = names(result.dropped_tools, 30)
    return OPTIONS[name].by_hand.format(value=value, kept=KEPT_RESULTS, chars=chars, tools=tools)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", version)]
