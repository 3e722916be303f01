-- Without FINAL, which would read all of each run before it looked at the arrivals.
FROM span_rows
WHERE run_id IN {run_ids:Array(String)} AND received_us > {since_us:Int64}
    AND received_us > transform(run_id, {run_ids:Array(String)}, {latest_us:Array(Int64)}, toInt64(0))
