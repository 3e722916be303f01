-- Guards that reject most often
SELECT guard, round(100 * sum(rejections) / sum(checks), 1) AS rejected_percent, sum(retry_usd) AS usd_on_retries
FROM guards
GROUP BY guard
ORDER BY rejected_percent DESC
