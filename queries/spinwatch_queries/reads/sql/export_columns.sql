run_id, fromUnixTimestamp64Nano(start_ns, 'UTC') AS started_at, (end_ns - start_ns) / 1e9 AS seconds,
agent, version, session_id, arrayStringConcat(models, ', ') AS model_names, llm_calls, failed_calls, tool_calls,
input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, cost_usd, cost_is_lower_bound,
wasted_tokens, wasted_usd, wasted_seconds, toBool(has(findings.estimated, true)) AS waste_is_estimated,
arrayStringConcat(arrayDistinct(findings.kind), ', ') AS finding_kinds, verdict, fix,
user_id, arrayStringConcat(tags, ', ') AS tag_names, outcome, title, project, cost_is_estimate, cost_note
