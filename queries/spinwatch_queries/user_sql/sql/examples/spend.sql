-- Spend by day and model
SELECT toDate(spent_at) AS day, model, sum(cost_usd) AS usd, sum(calls) AS model_calls
FROM spend
GROUP BY day, model
ORDER BY day, model
