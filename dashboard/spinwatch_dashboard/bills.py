"""A bill's lines with their bars, for one run or many."""

from collections.abc import Sequence

from spinwatch_dashboard import words
from spinwatch_dashboard.ui import Content, aside, bar, show, table, tag
from spinwatch_queries import bill
from spinwatch_queries.bill import BillLine, Part

Entry = tuple[Content, Sequence[BillLine]]  # a row's name, and the lines that it adds up, each a piece of its bar
RANKED = 5


def colour(part: Part) -> str:
    return f"bill_{part}"


def amount_of(line: BillLine, partial: bool = False) -> Content:
    """Show a line's dollars, or else its seconds, or else its tokens."""
    if line.usd:
        return words.usd(line.usd, partial, line.estimated)
    if line.seconds:
        return words.seconds(line.seconds, estimated=line.estimated)
    return tag("span", words.tokens(line.tokens, estimated=line.estimated), " tokens")


def draw_table(header: str, entries: Sequence[Entry], whole: BillLine, lower_bound: bool = False) -> None:
    """Shares are of the dollars of `whole`, or else its seconds, or else its tokens. It may be a `lower_bound`."""
    measure = next((place for place, amount in enumerate(bill.by_cost(whole)) if amount), 0)
    totals = [bill.added(lines[0].part, lines) for _, lines in entries]
    priced = bool(whole.usd)
    timed = bool(whole.seconds) and (not priced or all(total.seconds is not None for total in totals))

    def amount(line: BillLine) -> float:
        return bill.by_cost(line)[measure]

    def row(entry: Entry, total: BillLine) -> list[Content]:
        name, lines = entry
        partial = total.is_lower_bound(lower_bound)
        head = f"The unrecorded start of every prompt, {bill.HEAD_HOLDS}" if total.part == "head" else None
        note = "A lower bound, like the whole cost" if partial else head
        return [
            [name, note and aside(note)],
            bar({colour(line.part): amount(line) for line in lines}, most),
            words.tokens(total.tokens, partial, total.estimated) if total.part != "fees" else None,
            *[words.seconds(total.seconds, estimated=total.estimated)] * timed,
            *[words.usd(total.usd, partial, total.estimated)] * priced,
            words.percent(amount(total) / amount(whole) if amount(whole) else None),
        ]

    most = max(map(amount, totals))
    headers = [header, "", "Tokens", *["Time"] * timed, *["Spend"] * priced, "Share"]
    table(headers, map(row, entries, totals), numeric=range(2, len(headers)))


def draw_ranking(lines: list[BillLine], lower_bound: bool) -> None:
    """Draw the dearest parts, in half the width of a table."""
    shares = bill.shares(lines)
    rows = []
    for line, share in zip(lines[:RANKED], filter(None, shares), strict=False):
        note = tag("span.muted.small", words.percent(share), f" · {bill.HEAD_HOLDS}" * (line.part == "head"))
        name = tag("span", bill.TITLES[line.part], " ", note)
        amount = amount_of(line, line.is_lower_bound(lower_bound))
        rows.append(tag("div", tag("div.spread", name, amount), bar({colour(line.part): share}, max(shares))))
    show(tag("div.ranking.bars", rows))
