SELECT $keys, sum($tokens) AS tokens, sum($usd) AS usd, sum($seconds) AS seconds, toBool(max(bill.estimated)) AS estimated
FROM run_rows FINAL
ARRAY JOIN bill.part AS part, bill.name, bill.tokens, bill.usd, bill.seconds, bill.estimated
WHERE $scope
GROUP BY ALL
$large_blocks
