-- One run without its bulk. Prompts shrink to a hash, which is enough to tell two calls apart. Content shrinks to the
-- id of the span that holds it, so that a call which two instrumentations saw still leads to its content.
SELECT
    * EXCEPT (segments, input, output, attributes, resource, events),
    if(empty(span_rows.segments), '', toString(xxh3(span_rows.segments))) AS segments,
    if(empty(span_rows.input), '', span_id) AS input,
    if(empty(span_rows.output), '', span_id) AS output
FROM span_rows FINAL
WHERE $run
