WITH cost_is_lower_bound OR (cost_usd IS NULL AND llm_calls > 0) AS is_partial
SELECT
    $key AS key,
    count() AS runs,
    sum(cost_usd) AS cost,
    toBool(max(is_partial)) AS cost_partial,
    toBool(max(cost_is_estimate)) AS cost_estimated,
    countIf(outcome = 'success') AS successes,
    -- Where nothing is ever checked, the aborted runs alone would make a rate of 0%.
    if(countIf(outcome IN ('success', 'failure')) > 0, countIf(outcome != ''), 0) AS judged,
    sumIf(cost_usd, outcome != '') AS judged_cost,
    toBool(max(outcome != '' AND is_partial)) AS judged_cost_partial,
    toBool(max(outcome != '' AND cost_is_estimate)) AS judged_cost_estimated
FROM run_rows FINAL
WHERE $scope
GROUP BY key
ORDER BY cost DESC NULLS LAST, runs DESC, key
LIMIT {limit:UInt32}
$large_blocks
