"""A small made-up run in OTLP/JSON, for tests that need one but are not about its content."""

import json
import time

import urllib3

PASSAGE = "The harbour ledger lists forty crates of saffron."


def spiral(number=1, model="gpt-4o", start=None, passage=PASSAGE):
    """One tool step, then three model calls that a guard rejects. On gpt-4o it costs $0.0105."""
    start_ns = int((start or time.time() - 60) * 1e9)
    prompt = json.dumps([{"role": "user", "parts": [{"type": "text", "content": f"Summarise: {passage}"}]}])
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "read", "gen_ai.tool.call.result": passage}
    call = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 100,
        "gen_ai.input.messages": prompt,
    }
    guard = {"spinwatch.guard.name": "quote", "spinwatch.guard.verdict": "reject"}
    spans = [
        {
            "traceId": run_id(number),
            "spanId": f"{step:016x}",
            "name": "step",
            "startTimeUnixNano": str(start_ns + step * 10**9),
            "endTimeUnixNano": str(start_ns + (step + 1) * 10**9),
            "attributes": _attributes(attributes | {"gen_ai.agent.name": "research"}),
        }
        for step, attributes in enumerate([tool, *[call, guard] * 3], 1)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def run_id(number):
    return f"{number:08x}" * 4


def send(url, request, headers=None):
    return urllib3.request("POST", f"{url}/v1/traces", json=request, headers=headers, retries=False, timeout=120)


def _attributes(values):
    return [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": value}}
        for key, value in values.items()
    ]
