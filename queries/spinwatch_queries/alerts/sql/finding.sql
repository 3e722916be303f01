SELECT run_id, summary, agent, fix
FROM findings
WHERE kind = {kind}
    AND received_at > now() - INTERVAL 1 DAY AND {agent_matches}
