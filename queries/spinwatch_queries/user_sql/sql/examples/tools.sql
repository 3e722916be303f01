-- Slowest tools
SELECT subject AS tool, round(quantile(0.95)(seconds), 2) AS p95_seconds, count() AS calls, countIf(error != '') AS errors
FROM spans
WHERE kind = 'tool' AND started_at > now() - INTERVAL 7 DAY
GROUP BY tool
ORDER BY p95_seconds DESC
LIMIT 20
