WITH
    spent_at > now() - INTERVAL 1 HOUR AS is_recent,
    sumIf(cache_reported_tokens, is_recent) AS recent_tokens,
    sumIf(cache_reported_tokens, NOT is_recent) AS usual_tokens,
    100 * sumIf(cache_read_tokens, is_recent) / recent_tokens AS recent_rate,
    100 * sumIf(cache_read_tokens, NOT is_recent) / usual_tokens AS usual_rate
SELECT
    agent,
    concat(
        'The cache hit rate of ', if(agent = '', 'the unnamed agent', agent), ' fell from ', round(usual_rate),
        '% over the past week to ', round(recent_rate), '% in the last hour.'
    ) AS summary
FROM spend
WHERE spent_at > now() - INTERVAL 7 DAY AND {agent_matches}
GROUP BY agent
-- On fewer tokens, one cold start would swing the rate.
HAVING recent_tokens >= 100000 AND usual_tokens >= 100000 AND usual_rate - recent_rate >= {threshold}
