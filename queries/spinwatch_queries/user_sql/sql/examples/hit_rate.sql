-- Cache hit rate by agent and version
SELECT agent, version, round(100 * sum(cache_read_tokens) / sum(cache_reported_tokens), 1) AS hit_percent
FROM spend
GROUP BY agent, version
ORDER BY hit_percent
