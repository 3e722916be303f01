SELECT
    $keys,
    sum(spend.calls) AS calls,
    sum(spend.unpriced_calls) AS unpriced_calls,
    sum(spend.calls_without_usage) AS calls_without_usage,
    toInt64(countIf(spend.partial_calls > 0 OR dropped_spans > 0)) AS partial_rows,
    toInt64(countIf(spend.cost_is_lower_bound)) AS lower_bound_costs,
    toInt64(countIf(spend.cost_is_estimate)) AS estimated_costs,
    toInt64(countIf(has(findings.estimated, true))) AS estimated_rows,
    sum(spend.input_tokens) AS prompt,
    sum(spend.cache_read_tokens) AS cached,
    sum(spend.cache_write_tokens) AS written,
    sum(spend.input_tokens - coalesce(spend.cache_read_tokens, 0) - coalesce(spend.cache_write_tokens, 0)) AS new,
    sum(spend.output_tokens) AS output,
    sum(spend.cost_usd) AS cost,
    sum(spend.wasted_usd) AS wasted_cost,
    sum(spend.wasted_tokens) AS wasted
FROM run_rows FINAL
ARRAY JOIN
    spend.start_ns AS time_ns, spend.model AS model, spend.calls, spend.unpriced_calls, spend.calls_without_usage,
    spend.partial_calls, spend.input_tokens, spend.cache_read_tokens, spend.cache_write_tokens, spend.output_tokens,
    spend.cost_usd, spend.cost_is_lower_bound, spend.cost_is_estimate, spend.wasted_usd, spend.wasted_tokens
WHERE $runs
GROUP BY GROUPING SETS ($sets)
ORDER BY cost DESC NULLS LAST, prompt DESC NULLS LAST
$large_blocks
