WITH indexOf(guards.name, {guard:String}) AS place
SELECT run_id, start_ns, end_ns, guards.rejections[place] + guards.modifications[place] AS fired
FROM run_rows FINAL
WHERE $scope AND fired > 0
ORDER BY start_ns DESC, run_id
LIMIT {limit:UInt64}
