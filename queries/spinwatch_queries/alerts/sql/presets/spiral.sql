SELECT run_id, summary, agent, fix
FROM findings
WHERE kind = 'rejection_spiral' AND run_id IN (
    SELECT run_id FROM runs
    WHERE rejections >= {threshold} AND received_at > now() - INTERVAL 1 DAY AND {agent_matches}
)
ORDER BY last_turn DESC
