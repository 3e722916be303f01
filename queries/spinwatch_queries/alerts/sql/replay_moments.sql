-- Right after runs ended, so that a rule with a short window has something to see.
SELECT arrayJoin(quantilesExact(0, .05, .1, .15, .2, .25, .3, .35, .4, .45, .5, .55, .6, .65, .7, .75, .8, .85, .9, .95, 1)(
    toUnixTimestamp(ended_at) + 1
))
FROM runs
WHERE ended_at > toDateTime({since:Int64})
