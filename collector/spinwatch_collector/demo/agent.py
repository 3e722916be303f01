"""The hand-written loop that every demo agent runs: call tools until the model answers and the guards accept."""

import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import spinwatch
from spinwatch_collector.demo import clock
from spinwatch_collector.demo.model_server import Model, Reply, serve

Tool = Callable[..., str]
Guard = Callable[[str], str | None]  # It returns its objection to an answer, if it has one.


@dataclass(frozen=True)
class Agent:
    model: Model
    instructions: str  # `{now}` is filled in on every turn
    tools: Sequence[Tool]
    guards: Sequence[Guard] = ()
    warns_in_system_prompt: bool = False

    def answer(self, question: str, script: Iterable[Reply]) -> str:
        instructions = self.instructions
        history: list[Any] = [{"role": "user", "content": question}]
        with serve(self.model, script) as client:
            while True:
                now = datetime.fromtimestamp(clock.now_ns() / 1e9, UTC)
                system = instructions.replace("{now}", f"{now:%Y-%m-%d %H:%M:%S} UTC")
                completion = client.chat.completions.create(
                    model=self.model.name,
                    messages=[{"role": "system", "content": system}, *history],
                    tools=[_schema(tool) for tool in self.tools],
                )
                reply: dict[str, Any] = completion.choices[0].message.to_dict()
                history.append(reply)
                if "tool_calls" in reply:
                    history += map(self._run_tool, reply["tool_calls"])
                elif (objection := self._judge(reply["content"])) is None:
                    return str(reply["content"])
                elif self.warns_in_system_prompt:
                    instructions += f"\nWARNING: an answer was rejected. {objection}"
                    history.append({"role": "user", "content": "Try again."})
                else:
                    history.append({"role": "user", "content": f"That answer was rejected. {objection} Try again."})

    def _run_tool(self, call: dict[str, Any]) -> dict[str, str]:
        tool = next(tool for tool in self.tools if tool.__name__ == call["function"]["name"])
        try:
            result = tool(**json.loads(call["function"]["arguments"]))
        except ConnectionError as error:
            result = f"Error: {error}"
        return {"role": "tool", "tool_call_id": call["id"], "content": result}

    def _judge(self, answer: str) -> str | None:
        for guard in self.guards:
            if objection := guard(answer):
                if not spinwatch.may_reject():
                    return None
                spinwatch.record_guard(guard.__name__, "reject", reason=objection)
                return objection
            spinwatch.record_guard(guard.__name__, "pass")
        return None


def _schema(tool: Tool) -> Any:
    properties = {
        name: {"type": "integer" if parameter.annotation is int else "string"}
        for name, parameter in inspect.signature(tool).parameters.items()
    }
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}
    return {"type": "function", "function": function}
