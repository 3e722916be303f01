"""The pieces that pages are built from, as HTML in which every plain string stays text.

Streamlit reads labels, captions, headings and messages as Markdown, so trace text never goes through them.
A piece that returns Markup is passed to `show` or to another piece, and the rest draw themselves.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, TypeAlias

import polars as pl
import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from spinwatch_dashboard import url
from spinwatch_queries.spreadsheet import to_csv

Content: TypeAlias = "str | Iterable[Content] | None"

_saved: ContextVar[list[Markup] | None] = ContextVar("saved", default=None)


def tag(selector: str, *children: Content, **attributes: str | None) -> Markup:
    """Make an element, as in `tag("a.quiet", text, href=address)`. Its children and attribute values are escaped."""
    name, *classes = selector.split(".")
    named = {"class": " ".join(classes) or None, **attributes}
    pairs = [Markup(' {}="{}"').format(key, value) for key, value in named.items() if value is not None]
    return Markup("<{0}{1}>{2}</{0}>").format(name, join(pairs), join(children))


def join(content: Content, separator: str = "") -> Markup:
    """Empty parts are left out."""
    if content is None or isinstance(content, str):
        return Markup.escape(content or "")
    return Markup.escape(separator).join(filter(None, map(join, content)))


def show(*content: Content) -> None:
    if (parts := _saved.get()) is not None:
        parts.append(tag("div", content))
    else:
        # Streamlit dedents what it is given, which would hide a change of white space in a prompt.
        st.html(str(tag("div.sw", content)).replace("\n", "&#10;"))


@contextmanager
def saving() -> Iterator[list[Markup]]:
    """Collect what is shown, for a file, instead of drawing it."""
    parts: list[Markup] = []
    token = _saved.set(parts)
    try:
        yield parts
    finally:
        _saved.reset(token)


def is_saving() -> bool:
    """A file has no address to read, and no other page to link to."""
    return _saved.get() is not None


def link(text: Content, path: str, /, **parameters: object) -> Markup:
    return tag("a", text, href=url.to(path, **parameters))


def link_here(text: Content, /, **changes: object) -> Markup:
    """Link to this page with some parameters changed. A saved file keeps only the text."""
    return join(text) if is_saving() else tag("a", text, href=url.here(**changes))


def badge(text: Content, colour: str = "other") -> Markup:
    """`colour` is a key of `theme.COLOURS`."""
    return tag("span.badge", text, style=f"--colour: var(--{colour})")


def aside(*parts: Content) -> Markup:
    """Make a quiet line of details, to go under something else."""
    return tag("div.muted.small", dotted(*parts))


def dotted(*parts: Content) -> Markup:
    """Put parts in a row. Each keeps its direction of writing, so that one in Hebrew cannot reorder the rest."""
    return join((tag("bdi", part) for part in map(join, parts) if part), " · ")


def with_code(sentence: str) -> Content:
    """Set the parts of a sentence that stand in backticks as code."""
    return [tag("code", piece) if index % 2 else piece for index, piece in enumerate(sentence.split("`"))]


def bar(parts: Mapping[str, float | None], whole: float, title: str | None = None) -> Markup:
    """Stack amounts by colour in a bar that is full at `whole`."""
    pieces = (
        tag("span", style=f"width: {amount / whole:.2%}; background: var(--{colour})")
        for colour, amount in parts.items()
        if amount and whole
    )
    return tag("div.bar", pieces, title=title)


def legend(labels: Mapping[str, str]) -> Markup:
    """The keys of `labels` are colours."""
    keys = (tag("span.key", label, style=f"--colour: var(--{colour})") for colour, label in labels.items())
    return tag("span.legend", keys)


def pager(pages: int, current: int, at: str, parameter: str = "page") -> Content:
    """Link to the first, last and nearby pages. Each opens at the element whose id is `at`."""

    def to(page: int, text: str, label: str) -> Content:
        address = url.here(at=at, **{parameter: page}) if 1 <= page <= pages and page != current else None
        aria = {"aria-label": label, "aria-current": "page" if page == current else None}
        return tag("a", text, href=address, **aria)

    listed = sorted({1, pages, *range(max(current - 1, 1), min(current + 1, pages) + 1)})
    numbers = (
        [tag("span", "…") if page > before + 1 else None, to(page, f"{page:,}", f"Page {page}")]
        for before, page in pairwise([0, *listed])
    )
    links = to(current - 1, "←", "Previous page"), numbers, to(current + 1, "→", "Next page")
    return tag("nav.pager", links, **{"aria-label": "Pagination"}) if pages > 1 else None


def heading(title: Content, subtitle: Content = None) -> None:
    show(tag("h1", tag("bdi", title)), tag("p.muted", subtitle) if subtitle else None)


def section(title: Content, note: Content = None, *, at: str | None = None) -> None:
    """An address opens at this section if it has the same `at`."""
    show(tag("div.section", tag("h2", title), tag("span.muted", note), id=at))


def section_row(title: Content, note: Content = None, *, at: str | None = None) -> DeltaGenerator:
    """Start a section, and return the place beside its title, for a control."""
    with (row := st.container(horizontal=True, vertical_alignment="bottom")):
        section(title, note, at=at)
    return row


def notice(*content: Content) -> None:
    show(tag("div.notice", content, role="status"))


def warning(*content: Content) -> None:
    show(tag("div.notice.warn", content, role="status"))


def empty(title: Content, *advice: Content) -> None:
    show(tag("div.empty", tag("h2", title), tag("div.muted", advice)))


def stats(*figures: tuple[str, Content, Content]) -> None:
    """Draw a row of large figures, each from a label, a value and a note."""
    cells = (
        tag("div.stat", tag("div.muted", label), tag("div.figure", value), tag("div.muted.small", note))
        for label, value, note in figures
    )
    show(tag("div.stats", cells))


def table(
    headers: Sequence[Content], rows: Iterable[Sequence[Content]], numeric: Container[int] = (), *, grid: bool = False
) -> None:
    """`numeric` lists the columns to align right. A `grid` keeps its columns on a phone, and scrolls."""

    def line(cell: str, values: Sequence[Content]) -> Markup:
        return tag("tr", (tag(cell + ".number" * (column in numeric), value) for column, value in enumerate(values)))

    body = tag("tbody", (line("td", row) for row in rows))
    show(tag("div.scroll" if grid else "div.scroll.stacks", tag("table", tag("thead", line("th", headers)), body)))


def show_more(parameter: str, shown: int, found: int, most: int | None = None) -> None:
    """Link to more rows, if a list was cut at `url.number(parameter)`. A list with a `most` was not counted whole."""
    if shown < min(found, most or found):
        rest = None if most else tag("span.muted", f" · {shown:,} of {found:,} are listed")
        show(link_here("Show more", **{parameter: min(shown * 4, most or 10**8)}), rest)


def offer_csv(label: str, file: str, read: Callable[[], pl.DataFrame], **style: Any) -> None:
    icon = ":material/download:"
    st.download_button(label, lambda: to_csv(read()), file, "text/csv", icon=icon, on_click="ignore", **style)
