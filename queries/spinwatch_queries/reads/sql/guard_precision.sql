-- One guard can enforce in some calls and run in shadow mode in others, so the marked span says which it did.
SELECT
    guard,
    toBool((run_id, span_id) IN (
        SELECT run_id, span_id FROM span_rows
        WHERE verdict = 'shadow_reject' AND run_id IN (SELECT run_id FROM guard_marks)
    )) AS shadow,
    countIf(mark = 'right') AS right,
    countIf(mark != '') AS marked
FROM guard_marks FINAL
WHERE {agent:String} = '' OR run_id IN (SELECT run_id FROM run_rows FINAL WHERE agent = {agent:String})
GROUP BY guard, shadow
HAVING marked > 0
