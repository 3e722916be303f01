SELECT $keys, sum(spend.input_tokens) AS prompt, sum(spend.cache_reported_tokens) AS reported, sum(spend.cache_read_tokens) AS cached
FROM run_rows FINAL
ARRAY JOIN spend.start_ns AS time_ns, spend.input_tokens, spend.cache_reported_tokens, spend.cache_read_tokens
WHERE $scope
GROUP BY GROUPING SETS ($sets)
$large_blocks
