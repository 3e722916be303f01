WITH
    runs AS (SELECT * FROM runs WHERE started_at <= toDateTime({moment})),
    findings AS (SELECT * FROM findings WHERE started_at <= toDateTime({moment})),
    spans AS (SELECT * FROM spans WHERE started_at <= toDateTime({moment})),
    spend AS (SELECT * FROM spend WHERE spent_at <= toDateTime({moment})),
    guards AS (SELECT * FROM guards WHERE started_at <= toDateTime({moment}))
SELECT * FROM ({query})
