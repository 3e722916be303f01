"""smolagents. A final answer that fails a check is a rejection."""

from types import ModuleType
from typing import Any

from spinwatch._agent.guards import GuardScope
from spinwatch._agent.runs import AgentScope
from spinwatch._agent.tools import ToolScope
from spinwatch._frameworks.shared import bound, watch
from spinwatch._hooks.wrapping import End


def install(agents: ModuleType) -> None:
    bound(agents.MultiStepAgent, "_run_stream", lambda self, *_, **__: AgentScope(self.name or type(self).__name__))
    watch(agents.MultiStepAgent, "_validate_final_answer", _begin_checks)
    watch(agents.ToolCallingAgent, "execute_tool_call", _begin_tool)  # the next prompt has its result only as text


def _begin_tool(agent: object, tool_name: str, arguments: object) -> End:
    return ToolScope(tool_name, arguments).activate().end


def _begin_checks(*_: Any, **__: Any) -> End:
    scope = GuardScope("final_answer_checks").activate()
    return lambda result, error: scope.end("reject" if error else "pass", error)
