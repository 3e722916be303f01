"""Made-up runs in OTLP/JSON, step by step."""

import json
import time

from tests import samples


def call(system="Be brief.", turn=0, cached=0, model="gpt-4o", reply="Here it is.", user="Go on."):
    def messages(role, *texts):
        return [{"role": role, "parts": [{"type": "text", "content": text}]} for text in texts]

    history = messages("system", system) + messages("user", *(f"{user} {number}" for number in range(turn + 3)))
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": 9000,
        "gen_ai.usage.cache_read.input_tokens": cached,
        "gen_ai.usage.output_tokens": 100,
        "gen_ai.input.messages": json.dumps(history),
        "gen_ai.output.messages": json.dumps(messages("assistant", reply)),
    }


def tool(name, arguments, result):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps(arguments),
        "gen_ai.tool.call.result": result,
    }


def guard(name, reason="", verdict="reject"):
    return {"spinwatch.guard.name": name, "spinwatch.guard.verdict": verdict, "spinwatch.guard.reason": reason}


def brake(name, reason):
    return {"spinwatch.brake": name, "spinwatch.brake.reason": reason}


def send(server, number, steps, shared=None, start=None, first=1):
    """Each step takes a second. `first` numbers the first, so that a run can be continued. Returns the run's id."""
    start_ns = int((start or time.time() - len(steps)) * 1e9)
    spans = [
        {
            "traceId": samples.run_id(number),
            "spanId": f"{first + place:016x}",
            "name": "step",
            "startTimeUnixNano": str(start_ns + place * 10**9),
            "endTimeUnixNano": str(start_ns + (place + 1) * 10**9),
            "attributes": [
                {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": value}}
                for key, value in (step | (shared or {})).items()
            ],
        }
        for place, step in enumerate(steps)
    ]
    assert samples.send(server.otlp_url, {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).status == 200
    server.call("settle")
    return samples.run_id(number)
