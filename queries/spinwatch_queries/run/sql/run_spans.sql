FROM span_rows FINAL
WHERE run_id IN {run_ids:Array(String)}
-- Every version of a row has the same run_id, so the index cannot hide a newer one.
SETTINGS use_skip_indexes_if_final = 1, use_skip_indexes_if_final_exact_mode = 0
