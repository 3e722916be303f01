SELECT rule, countIf(fired_us IS NOT NULL) AS firing, countIf(fired_us IS NULL) AS pending
FROM alert_rows FINAL
WHERE resolved_us IS NULL
GROUP BY rule
