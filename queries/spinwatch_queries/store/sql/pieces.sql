-- Cut a range of runs into stretches of about as many bytes as asked. A row's column names count too.
SELECT {table:String} AS table, [min(key).1, max(key).1] AS runs, [min(key).2, max(key).2] AS rows
FROM (
    SELECT
        (run_id, {second:Identifier}) AS key,
        sum(max(byteSize(*)) + 1500) OVER (ORDER BY key) AS bytes_so_far
    FROM {table:Identifier}
    WHERE run_id BETWEEN {first:String} AND {last:String}
    GROUP BY key
)
GROUP BY intDiv(bytes_so_far, {bytes:UInt32})
ORDER BY min(key)
SETTINGS max_threads = 1, max_block_size = 256
