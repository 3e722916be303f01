-- Sentences are most of the bytes and are left out: each group names a run to take them from.
SELECT
    $key AS key,
    count() AS findings,
    uniqExact(run) AS runs,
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
FROM (
    SELECT
        run_id, cityHash64(run_id) AS run, end_ns, fingerprint, kind, cause, subjects, is_estimate, is_beyond_control,
        cost_is_lower_bound, cost_is_estimate,
        finding_usd AS wasted_usd, finding_tokens AS wasted_tokens, finding_seconds AS wasted_seconds
    FROM run_rows FINAL
    ARRAY JOIN
        findings.fingerprint AS fingerprint, findings.cause AS cause, findings.kind AS kind,
        findings.estimated AS is_estimate, findings.wasted_usd AS finding_usd,
        findings.wasted_tokens AS finding_tokens, findings.wasted_seconds AS finding_seconds,
        findings.beyond_control AS is_beyond_control, findings.subjects AS subjects
    WHERE $scope AND $condition
)
GROUP BY key
ORDER BY max(kind IN {wrong_answers:Array(String)}) DESC, beyond_control, weight DESC, findings DESC, key
LIMIT {limit:UInt32}
$large_blocks
