SELECT
    toDate(spent_at) AS day,
    concat(
        'Spend on ', day, ' (UTC) has reached ',
        if(sum(unpriced_calls + calls_without_usage) > 0, 'at least $', '$'),
        toDecimalString(sum(cost_usd), if(sum(cost_usd) < 0.1, 4, 2)), ', over the budget of ${threshold}.'
    ) AS summary
FROM spend
WHERE day >= yesterday() AND {agent_matches}
GROUP BY day
HAVING sum(cost_usd) > {threshold}
