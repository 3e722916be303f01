SELECT
    agent,
    countIf(end_ns >= {since_ns:Int64} AS recent) AS runs,
    count() - runs AS older_runs,
    uniqExactIf(version, recent AND version != '') AS versions,
    minIf(end_ns, recent) AS first_ns,
    maxIf(end_ns, recent) AS last_ns
FROM run_rows FINAL
GROUP BY agent
ORDER BY runs DESC, agent
