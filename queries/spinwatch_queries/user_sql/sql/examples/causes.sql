-- Recurring causes
SELECT kind, cause, uniqExact(run_id) AS runs, sum(wasted_tokens) AS tokens, any(fix) AS example_fix
FROM findings
GROUP BY kind, cause
ORDER BY runs DESC
