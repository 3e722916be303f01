SELECT guard, countIf(mark = 'right') AS marked_right, countIf(mark = 'wrong') AS marked_wrong
FROM guard_marks FINAL
WHERE {agent:String} = '' OR run_id IN (SELECT run_id FROM run_rows FINAL WHERE agent = {agent:String})
GROUP BY guard
