SELECT
    finding.$key AS key, run_id, start_ns, agent, version,
    count() AS findings,
    argMin(finding.kind, finding.first_turn) AS kind,
    argMin(finding.summary, finding.first_turn) AS summary,
    argMin(finding.fix, finding.first_turn) AS fix,
    min(finding.first_turn) AS first_turn,
    sum(finding.wasted_usd) AS usd,
    sum(finding.wasted_tokens) AS tokens,
    sum(finding.wasted_seconds) AS seconds,
    toBool(count(finding.wasted_usd) < count()) AS usd_partial,
    toBool(count(finding.wasted_seconds) < count()) AS seconds_partial,
    toBool(max(finding.estimated)) AS estimated
FROM (
    SELECT run_id, start_ns, agent, version, findings AS found
    FROM run_rows FINAL
    WHERE run_id IN {run_ids:Array(String)}
)
ARRAY JOIN found AS finding
GROUP BY key, run_id, start_ns, agent, version
