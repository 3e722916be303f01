SELECT run_id, span_id, start_ns, end_ns, kind, subject, verdict, reason
FROM span_rows FINAL
WHERE run_id IN {run_ids:Array(String)} AND start_ns BETWEEN {from_ns:Int64} AND {to_ns:Int64}
    AND kind IN ('guard', 'tool') AND subject = {guard:String} AND verdict IN {verdicts:Array(String)}
ORDER BY indexOf({run_ids:Array(String)}, run_id), start_ns, span_id
LIMIT {limit:UInt64} OFFSET {offset:UInt64}
