SELECT
    $key AS key, kind, cause,
    uniqExact(cityHash64(run_id)) AS runs,
    count() AS findings,
    argMax(run_id, start_ns) AS latest_run_id
FROM (
    SELECT run_id, version, start_ns, findings.kind AS kinds, findings.cause AS causes
    FROM run_rows FINAL
    WHERE $scope AND $key IN {keys:Array(String)}
)
ARRAY JOIN kinds AS kind, causes AS cause
GROUP BY key, kind, cause
ORDER BY runs DESC, findings DESC, kind, cause
