"""The top of the run page: what happened, what to change, and each finding."""

from pathlib import PurePath

from spinwatch_dashboard import clock, ui, words
from spinwatch_dashboard.run_view import bill
from spinwatch_dashboard.run_view.story import Story, turn_link
from spinwatch_dashboard.ui import Content, aside, join, link, show, tag, warning, with_code
from spinwatch_queries import units
from spinwatch_queries.reads.waste import Waste
from spinwatch_queries.summary import ONLY_MINOR, Finding, RunSummary, by_fix, weight
from spinwatch_queries.units import total

MOST_TURN_LINKS = 12
LONGEST_FILE_NAME = 40  # longer ones are ids


def draw_head(story: Story) -> None:
    def all_runs(text: str, **filters: str) -> Content:
        return link(text, "runs", **filters, time="all", agent=None)

    run = story.summary
    file = PurePath(story.summary.source).name
    details = ui.dotted(
        run.title and words.agent(run.agent, run.version),
        run.project and all_runs(units.about("", run.project), project=run.project),
        clock.when(run.start_ns),
        ", ".join(run.models),
        run.source and tag("span", file if len(file) <= LONGEST_FILE_NAME else "imported", title=run.source),
        run.session_id and all_runs("Runs of this session", session=run.session_id),
        words.OUTCOMES.get(run.outcome),
        run.user_id and all_runs(f"User {run.user_id}", user=run.user_id),
        *(all_runs(f"#{name}", tag=name) for name in run.tags),
        link("Compare with another run", "compare", mode="runs", **{"with": run.run_id}),
    )
    ui.heading([words.run_name(run), tag("span.badges", ui.badge("Live", "new")) if story.is_live else None], details)


def draw_verdict(story: Story, saving: Content = None) -> None:
    run = story.summary
    if run.verdict:
        style, sentence = "", run.verdict
    elif run.findings:
        style, sentence = ".unsure" if run.blind_spots else ".healthy", ONLY_MINOR
    elif run.blind_spots:
        style, sentence = ".unsure", "No waste found in what could be checked."
    else:
        style, sentence = ".healthy", "No waste found so far." if story.is_live else "No waste found."
    fix = tag("p", tag("b", "Fix: "), with_code(run.fix)) if run.verdict else None
    show(tag(f"div.verdict{style}", tag("p.sentence", sentence), fix, saving))
    for subject, brake in {brake.subject: brake for brake in story.run.brakes}.items():
        if subject == "max_rejections" and brake not in story.run.stops:
            continue  # It released an answer, which is a finding.
        what = "A brake stopped this run" if brake in story.run.stops else "A call was refused"
        when = f" at turn {turn:,}" if (turn := story.run.turn(brake)) else ""
        warning(tag("b", f"{what}{when}"), " (", tag("code", subject), "). ", brake.reason)
    if run.dropped_spans:
        lost = f"At least {units.count(run.dropped_spans, 'span')} never arrived, so its figures are lower bounds."
        warning(tag("b", "This run is incomplete. "), lost)
    failed = ", ".join(check.subject for check in story.run.checks if check.verdict == "reject")
    if failed and f"check failed: {failed}" not in run.verdict:
        warning(tag("b", "An end-state check failed: "), failed)
    _figures(run)
    if run.bill:
        show(bill.in_brief(story))
    if run.blind_spots:
        ui.notice(tag("b", "Not fully checked"), (aside(with_code(spot)) for spot in run.blind_spots))


def draw_findings(story: Story, limit: int) -> None:
    if groups := by_fix(story.summary.findings):
        ui.section("Findings", "grouped by fix; two findings can share the same waste" if len(groups) > 1 else None)
        rows = (_finding_row(story, group) for group in groups[:limit])
        ui.table(["Finding", *words.WASTE_HEADERS], rows, numeric=range(1, 4))
        ui.show_more("findings", limit, len(groups))


def _figures(run: RunSummary) -> None:
    def wasted(value: float | None, amount: Content) -> Content:
        return [amount, " wasted"] if value else None

    estimated = any(finding.estimated for finding in run.findings)
    doubt = run.cost_is_lower_bound, estimated or run.cost_is_estimate
    spend = wasted(run.wasted_usd, words.usd(run.wasted_usd, *doubt))
    time = wasted(run.wasted_seconds, words.seconds(run.wasted_seconds, estimated=estimated))
    tokens = wasted(run.wasted_tokens, words.tokens(run.wasted_tokens, estimated=estimated))
    unmeasured = f"{units.count(run.calls_without_usage, 'call')} with no usage" if run.calls_without_usage else None
    used = words.tokens(total([run.input_tokens, run.output_tokens]), run.is_uncounted)
    work = {"tool call": run.tool_calls, "rejection": run.rejections, "failed request": run.failed_calls}
    counts = (units.count(count, noun) for noun, count in work.items() if count or noun == "tool call")
    ui.stats(
        ("Cost", words.cost(run), join([spend, run.cost_note], "; ")),
        ("Duration", units.seconds((run.end_ns - run.start_ns) / 1e9), time),
        ("Tokens", used, join([tokens, unmeasured], "; ")),
        ("Turns", f"{run.llm_calls:,}", ", ".join(counts)),
    )


def _finding_row(story: Story, group: list[Finding]) -> list[Content]:
    run = story.summary
    first = group[0]
    waste = Waste(
        usd=total(finding.wasted_usd for finding in group),
        tokens=total(finding.wasted_tokens for finding in group),
        seconds=total(finding.wasted_seconds for finding in group),
        usd_partial=run.cost_is_lower_bound or any(finding.wasted_usd is None for finding in group),
        usd_estimated=run.cost_is_estimate,
        seconds_partial=any(finding.wasted_seconds is None for finding in group),
        estimated=any(finding.estimated for finding in group),
    )
    details = [_turn_links(group, len(story.run.calls))]
    if not ui.is_saving():
        others = link("Other runs with this cause", "runs", fix=first.fingerprint, sort="waste", time="all")
        details += [others, words.alert_link(first.kind, run)]
    sentence = words.of_group(len(group), max(group, key=weight).summary)
    fix = tag("div.muted", with_code(first.fix)) if first.fix not in run.fix else None
    return [[words.kind_badge(first.kind), sentence, fix, aside(*details)], *words.waste_cells(waste)]


def _turn_links(group: list[Finding], last_turn: int) -> Content:
    turns = list(dict.fromkeys(finding.first_turn for finding in group if 0 < finding.first_turn <= last_turn))
    lead = "Turns " if len(turns) > 1 else "From turn " if group[0].last_turn > group[0].first_turn else "Turn "
    links = join((turn_link(f"{turn:,}", turn) for turn in turns[:MOST_TURN_LINKS]), ", ")
    rest = f" and {len(turns) - MOST_TURN_LINKS:,} more" if len(turns) > MOST_TURN_LINKS else ""
    return [lead, links, rest] if turns else None
