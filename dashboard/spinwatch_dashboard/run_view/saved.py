"""The run page as one HTML file, for a colleague who has no access to the dashboard."""

from datetime import UTC, datetime

from markupsafe import Markup

from spinwatch_dashboard import theme, words
from spinwatch_dashboard.run_view import bill, conversation, turn_chart, verdict
from spinwatch_dashboard.run_view.story import Story
from spinwatch_dashboard.ui import aside, dotted, heading, saving, section, show, tag
from spinwatch_queries import units
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.findings.quotes import without_text
from spinwatch_queries.reads.run import RunReader

_PAGE = Markup("""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · spinwatch</title>
{styles}
{body}
</html>
""")
_MARKS = "≥ marks a lower bound, ≈ an estimate, and ≳ both."


def as_html(reader: RunReader, analysis: AnalysisSettings, *, with_text: bool) -> str:
    run = reader.summary if with_text else without_text(reader.summary)
    story = Story(RunReader(reader.store, run), reader.structure(), analysis)
    for brake in () if with_text else story.run.brakes:
        brake.reason = ""
    started = datetime.fromtimestamp(run.start_ns / 1e9, UTC)
    with saving() as parts:
        when = f"{started.day} {started:%b %Y, %H:%M} UTC"
        heading(words.run_name(run), dotted(words.run_origin(run), when, ", ".join(run.models)))
        verdict.draw_verdict(story)
        if story.run.calls:
            section("Turns", "the prompt tokens of each")
            turn_chart.draw_still(story)
        verdict.draw_findings(story, len(run.findings))
        bill.draw(story)
        if with_text:
            section("Conversation")
            conversation.draw_whole(story)
        left_out = None if with_text else "The conversation's text is left out."
        show(aside(f"Saved by spinwatch from run {run.run_id}"), aside([_MARKS, " ", left_out]))
    styles = Markup(f"{theme.style_sheet()}<style>{theme.asset('saved.css')}</style>")
    title = units.about(words.run_name(run), run.project)
    return str(_PAGE.format(title=title, styles=styles, body=tag("body.sw", tag("main", parts))))
