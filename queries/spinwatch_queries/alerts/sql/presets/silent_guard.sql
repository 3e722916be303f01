WITH
    known AS (
        SELECT agent, guard, maxIf(started_at, checks > 0) AS last_ran, min(started_at) AS first_seen
        FROM guards
        WHERE started_at > now() - INTERVAL 7 DAY AND {agent_matches}
        GROUP BY agent, guard
    ),
    -- A run that is still going may not have reached its guards yet.
    finished AS (
        SELECT agent, started_at
        FROM runs
        WHERE llm_calls > 0 AND started_at > now() - INTERVAL 7 DAY AND ended_at < now() - INTERVAL 5 MINUTE
    )
SELECT
    agent,
    guard,
    concat(
        'The guard ', guard, ' has not run in the last ', count(), ' runs of ',
        if(agent = '', 'the unnamed agent', agent), '.'
    ) AS summary
FROM finished JOIN known USING (agent)
WHERE started_at > last_ran AND started_at >= first_seen
GROUP BY agent, guard
HAVING count() >= {threshold}
