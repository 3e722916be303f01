SELECT
    run_id,
    concat(sum(wasted_tokens), ' tokens were read again. ', argMax(findings.summary, wasted_tokens)) AS summary,
    agent,
    argMax(findings.fix, wasted_tokens) AS fix
FROM findings
WHERE kind = 'cache_reread' AND received_at > now() - INTERVAL 1 DAY AND {agent_matches}
GROUP BY run_id, agent
HAVING sum(wasted_tokens) >= {threshold}
