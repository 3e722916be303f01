SELECT
    span_id,
    leftUTF8(output, 240) AS result,
    xxh3(output) AS result_hash,
    arrayMap(
        pair -> (pair.1, leftUTF8(pair.2, 240), xxh3(pair.2)),
        if(JSONType(input) = 'Object' OR input = '', JSONExtractKeysAndValuesRaw(input), [('', input)])
    ) AS arguments,
    toBool(input != '') AS has_arguments
$of_spans
