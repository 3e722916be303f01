SELECT *
FROM alert_rows FINAL
WHERE rule IN {rules:Array(String)} AND (fired_us IS NOT NULL OR resolved_us IS NULL)
ORDER BY coalesce(fired_us, started_us) DESC, rule, alert_id
LIMIT {limit:UInt32}
