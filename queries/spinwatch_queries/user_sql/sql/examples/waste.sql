-- Runs that wasted the most
SELECT run_id, agent, wasted_tokens, wasted_usd, wasted_seconds, verdict
FROM runs
WHERE finding_count > 0
ORDER BY wasted_tokens DESC
LIMIT 20
