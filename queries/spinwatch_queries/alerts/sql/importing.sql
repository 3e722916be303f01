SELECT count() > 0
FROM run_rows
WHERE source != '' AND analysed_us > {since_us:Int64}
