-- The engine reads only the columns that are used. Sentences are most of the bytes, so a group names a run for them.
SELECT
    $keys,
    count() AS findings,
    uniqExact(cityHash64(run_id)) AS runs,
    sum(wasted_usd) AS usd,
    sum(wasted_tokens) AS tokens,
    sum(wasted_seconds) AS seconds,
    toBool(count(wasted_usd) < count() OR max(cost_is_lower_bound)) AS usd_partial,
    toBool(max(cost_is_estimate)) AS usd_estimated,
    toBool(count(wasted_seconds) < count()) AS seconds_partial,
    toBool(max(is_estimate)) AS estimated,
    max(end_ns) AS last_ns,
    argMax(run_id, $score AS score) AS worst_run_id,
    sum(score) AS weight,
    toBool(min(is_beyond_control)) AS beyond_control
FROM run_rows AS run FINAL
ARRAY JOIN
    run.findings.kind AS finding_kind, run.findings.cause AS cause, run.findings.fingerprint AS fingerprint,
    run.findings.subjects AS subjects, run.findings.summary AS finding_summary, run.findings.fix AS finding_fix,
    run.findings.wasted_usd AS wasted_usd, run.findings.wasted_tokens AS wasted_tokens,
    run.findings.wasted_seconds AS wasted_seconds, run.findings.estimated AS is_estimate,
    run.findings.first_turn AS turn, run.findings.beyond_control AS is_beyond_control
WHERE $condition
GROUP BY ALL
ORDER BY max(finding_kind IN {wrong_answers:Array(String)}) DESC, beyond_control, weight DESC, findings DESC, key
LIMIT {limit:UInt32}
$large_blocks
