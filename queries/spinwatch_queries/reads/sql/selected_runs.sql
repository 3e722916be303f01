SELECT $columns
FROM run_rows FINAL
WHERE $condition
ORDER BY $order NULLS LAST, start_ns DESC, run_id
LIMIT {limit:UInt64} OFFSET {offset:UInt64}
$large_blocks
