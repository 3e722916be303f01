-- Spend by day and model
SELECT toDate(spent_at) AS day, model, round(sum(cost_usd), 2) AS usd, sum(calls) AS model_calls
FROM spend
GROUP BY day, model
ORDER BY day, model
