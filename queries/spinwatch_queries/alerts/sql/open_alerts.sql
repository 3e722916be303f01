SELECT *
FROM alert_rows FINAL
WHERE rule = {rule:String} AND resolved_us IS NULL
