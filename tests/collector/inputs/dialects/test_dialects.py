import json

import pytest

from spinwatch.core.segments import RequestedTool
from spinwatch_collector.inputs.normalise.spans import normalise
from tests.collector.spans import CHAT, PRICES, call, counts, prompt, raw, row

MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "When?"}]
TOOL_CALL = {"id": "c1", "function": {"name": "find", "arguments": "{}"}}
REPLY = {"role": "assistant", "content": "Noon.", "tool_calls": [TOOL_CALL]}
ANTHROPIC_USAGE = {"input_tokens": 100, "cache_read_input_tokens": 60}
OPENAI_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60}}


def flat(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in flat(f"{prefix}.{key}", item).items()}


# One call, of 100 input tokens with 60 cached and 10 of output, in each dialect
CALLS = {
    "genai with events": {
        "attributes": {
            "gen_ai.system": "openai",
            "gen_ai.request.model": "gpt-4o",
            **flat("gen_ai.usage", {"prompt_tokens": 100, "completion_tokens": 10, "cache_read_input_tokens": 60}),
        },
        "events": [
            ("gen_ai.system.message", {"content": "Be brief."}),
            ("gen_ai.user.message", {"content": '[{"text": "When?"}]'}),
            ("gen_ai.choice", {"message": json.dumps(REPLY)}),
        ],
    },
    "genai with a prompt event": {
        "attributes": call(input=100, read=60, output=10),
        "events": [
            ("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps(MESSAGES)}),
            ("gen_ai.content.completion", {"gen_ai.completion": json.dumps([REPLY])}),
        ],
    },
    "openinference": {
        "attributes": {
            "openinference.span.kind": "LLM",
            "llm.model_name": "gpt-4o",
            "input.value": "Be brief. When?",
            **flat("llm.token_count", {"prompt": 100, "completion": 10, "prompt_details.cache_read": 60}),
            **flat("llm.input_messages", [{"message": message} for message in MESSAGES]),
            **flat("llm.output_messages.0.message", {"role": "assistant", "tool_calls": [{"tool_call": TOOL_CALL}]}),
            **flat("llm.output_messages.0.message.contents.0.message_content", {"type": "text", "text": "Noon."}),
            **flat("llm.output_messages.0.message.contents.1.message_content", {"type": "tool_use"}),
        }
    },
    "openllmetry": {
        "attributes": {
            "llm.request.type": "chat",
            "gen_ai.system": "OpenAI",
            "gen_ai.request.model": "gpt-4o",
            **flat("gen_ai.usage", {"prompt_tokens": 100, "completion_tokens": 10, "cache_read_input_tokens": 60}),
            **flat("gen_ai.prompt", MESSAGES),
            **flat("gen_ai.completion.0", {"content": "Noon.", "tool_calls": [{"id": "c1", "name": "find"}]}),
        }
    },
    "vercel": {
        "attributes": {
            "ai.operationId": "ai.streamText.doStream",
            "ai.prompt.messages": json.dumps(MESSAGES),
            **flat("ai.model", {"id": "gpt-4o", "provider": "openai.responses"}),
            **flat("ai.usage", {"inputTokens": 100, "outputTokens": 10, "cachedInputTokens": 60}),
            **flat("ai.response", {"text": "Noon.", "toolCalls": '[{"toolCallId": "c1", "toolName": "find"}]'}),
        }
    },
    "logfire": {
        "attributes": {
            "request_data": json.dumps({"model": "gpt-4o", "messages": MESSAGES}),
            "response_data": json.dumps({"message": REPLY, "usage": OPENAI_USAGE}),
        }
    },
    **{
        f"langfuse with {shape} usage": {
            "attributes": {
                "langfuse.observation.type": "generation",
                "langfuse.observation.model.name": "gpt-4o",
                "langfuse.observation.input": json.dumps(MESSAGES),
                "langfuse.observation.output": json.dumps(REPLY),
                "langfuse.observation.usage_details": json.dumps(usage),
            }
        }
        for shape, usage in {
            "raw": OPENAI_USAGE,
            "flat": {"input": 40, "input_cache_read": 60, "output": 7, "output_reasoning": 3, "total": 110},
            "hand-filled": {"input": 100, "cached_tokens": 60, "output": 10, "total": 110},
        }.items()
    },
    "google adk": {
        "attributes": {
            "gen_ai.system": "gcp.vertex.agent",
            "gen_ai.request.model": "gpt-4o",
            "gcp.vertex.agent.llm_request": json.dumps(
                {
                    "config": {"system_instruction": "Be brief."},
                    "contents": [{"role": "user", "parts": [{"text": "When?"}]}],
                }
            ),
            "gcp.vertex.agent.llm_response": json.dumps(
                {
                    "content": {
                        "role": "model",
                        "parts": [{"text": "Noon."}, {"function_call": {"id": "c1", "name": "find"}}],
                    },
                    "usage_metadata": {
                        "prompt_token_count": 100,
                        "cached_content_token_count": 60,
                        "candidates_token_count": 7,
                        "thoughts_token_count": 3,
                    },
                }
            ),
        }
    },
}
STEPS = [
    {"openinference.span.kind": "TOOL", "tool.name": "find", "input.value": "{}", "output.value": "noon"},
    {"traceloop.span.kind": "tool", **flat("traceloop.entity", {"name": "find", "input": "{}", "output": "noon"})},
    {"ai.operationId": "ai.toolCall", **flat("ai.toolCall", {"name": "find", "args": "{}", "result": '"noon"'})},
    {"gen_ai.tool.name": "find", "tool_arguments": "{}", "tool_response": "noon"},
    flat("langfuse.observation", {"type": "tool", "input": "{}", "output": "noon"}),
    {"gen_ai.tool.name": "find", **flat("gcp.vertex.agent", {"tool_call_args": "{}", "tool_response": "noon"})},
]
VALIDATOR = {"type": "guardrails/guard/step/validator", "validator.name": "pii", "openinference.span.kind": "GUARDRAIL"}
RAIL = {"rail.type": "output", "rail.name": "pii"}


@pytest.mark.parametrize("dialect", CALLS)
def test_a_call_reads_the_same_in_every_dialect(dialect):
    span = row(**CALLS[dialect])
    assert (span.kind, span.model, counts(span)) == ("llm", "gpt-4o", (100, 60, None, 10))
    assert span.cost_usd == pytest.approx(0.000275)
    assert prompt(**CALLS[dialect]) == [("S", "Be brief."), ("U", "When?")]
    assert (span.output, span.requested_tools) == ("Noon.", (RequestedTool("c1", "find"),))
    assert "When?" not in span.attributes + span.events


@pytest.mark.parametrize("attributes", STEPS)
def test_a_step_reads_the_same_in_every_dialect(attributes):
    span = row(attributes, name="find")
    assert (span.kind, span.subject, span.input, span.output) == ("tool", "find", "{}", "noon")


@pytest.mark.parametrize(
    "attributes",
    [
        {"openinference.span.kind": "CHAIN"},
        {"traceloop.span.kind": "task"},
        {"ai.operationId": "ai.generateText"},
        {"langfuse.observation.type": "span"},
        {"agent_name": "shop", "final_result": "done"},
        {"anthropic.message.count_tokens.input_tokens": 9},
    ],
)
def test_a_model_and_token_counts_alone_do_not_make_a_call(attributes):
    assert row(attributes | {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 9}).kind != "llm"


@pytest.mark.parametrize(
    ("name", "attributes", "verdict"),
    [
        ("pii.guard", {"gen_ai.guardrail.status": "PASSED"}, "pass"),
        ("pii.guard", {"gen_ai.guardrail.status": "FAILED"}, "reject"),
        ("pii.guard", {"gen_ai.guardrail.status": "FAILED", "gen_ai.guardrail.error.type": "KeyError"}, "error"),
        ("pii.validate", VALIDATOR | {"validator.validate.output.outcome": "pass"}, "pass"),
        ("pii.validate", VALIDATOR | {"validator.validate.output.outcome": '"fail"'}, "reject"),
        (
            "pii.validate",
            VALIDATOR | {"validator.validate.output.outcome": "fail", "validator.on_fail": "fix"},
            "modify",
        ),
        ("pii.validate", VALIDATOR | {"error.type": "KeyError"}, "error"),
        ("guardrails.rail", RAIL, "pass"),
        ("guardrails.rail", RAIL | {"rail.stop": True}, "reject"),
        ("guardrail", {"logfire.msg": "Guardrail", "name": "pii", "triggered": True}, "reject"),
        ("pii", {"openinference.span.kind": "GUARDRAIL"}, ""),
        ("pii", {"langfuse.observation.type": "guardrail"}, ""),
    ],
)
def test_guards(name, attributes, verdict):
    span = row(attributes, name=name)
    assert (span.kind, span.subject, span.verdict) == ("guard", "pii", verdict)


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.operation.name": "guardrail.run", "gen_ai.guardrail.status": "FAILED"},
        {"type": "guardrails/guard", "validation_passed": False, "openinference.span.kind": "GUARDRAIL"},
        {"rail.type": "generation", "rail.name": "generate bot message"},
    ],
)
def test_the_span_around_guards_is_not_another_firing(attributes):
    assert row(attributes).kind == "other"


@pytest.mark.parametrize(
    ("evidence", "input_tokens"),
    [
        ({"ai.request.headers.user-agent": "ai/5.0.9"}, 160),
        ({"ai.request.headers.user-agent": "ai/6.0.9"}, 100),
        (
            {"ai.response.providerMetadata": json.dumps({"anthropic": {"usage": ANTHROPIC_USAGE}})},
            160,
        ),
    ],
)
def test_vercels_input_count_leaves_out_anthropics_cache_before_version_6(evidence, input_tokens):
    attributes = CALLS["vercel"]["attributes"] | {"ai.model.provider": "anthropic.messages"} | evidence
    assert row(attributes | {"gen_ai.usage.input_tokens": 100}).input_tokens == input_tokens


def test_flattened_messages_keep_their_order_past_ten():
    messages = [{"role": "user", "content": str(number)} for number in range(12)]
    attributes = dict(sorted(flat("gen_ai.prompt", messages).items()))
    assert [text for _, text in prompt(CHAT | attributes)] == [str(number) for number in range(12)]


def test_flattened_parts_replace_an_empty_content():
    message = {"role": "user", "content": "", "content.0.text": "hi"}
    assert prompt(CHAT | {f"gen_ai.prompt.0.{name}": value for name, value in message.items()}) == [("U", "hi")]


def test_openinferences_whole_request_beats_its_overflowed_attributes():
    attributes = CALLS["openinference"]["attributes"] | {"input.value": json.dumps({"messages": MESSAGES * 3})}
    assert len(prompt(attributes)) == 6


def test_a_request_to_the_responses_api_gives_its_instructions_and_its_link():
    request = {"instructions": "Be brief.", "input": MESSAGES[1:], "previous_response_id": "resp_1"}
    attributes = {"langfuse.observation.type": "generation", "langfuse.observation.input": json.dumps(request)}
    assert prompt(attributes) == [("S", "Be brief."), ("U", "When?")]
    assert row(attributes).previous_response_id == "resp_1"


def test_a_zero_that_the_sender_omits_is_a_miss_only_where_the_cache_is_always_reported():
    attributes = call(input=5000, output=1) | {"model_request_parameters": "{}"}
    calls = [raw(attributes | {"server.address": server}) for server in ("api.anthropic.com", "localhost")]
    assert [span.cache_read_tokens for span in normalise(calls, PRICES)[0]] == [0, None]
