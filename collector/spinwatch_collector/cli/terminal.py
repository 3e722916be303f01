"""Lines, tables and progress bars. They fit a terminal, and stay whole in a pipe."""

import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import accumulate, zip_longest

import msgspec
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

SHORT_ID = 8
MAX_CELL_CHARS, LEAST_CUT_CHARS = 200, 16
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_TOGETHER = re.compile(r"[≥≈≳] |`[^`]{1,40}`")  # A line is not broken after a cost's mark, nor in a short command.

_console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def plain(text: str) -> str:
    """Text from a trace must not move the cursor or recolour the terminal."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text)


def warn(text: str) -> None:
    print(f"spinwatch: {plain(text)}", file=sys.stderr)


def progress() -> Progress:
    """Make a progress bar that shows only on a terminal, and leaves nothing behind."""
    stderr = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(*columns, console=stderr, transient=True, redirect_stdout=False, disable=not stderr.is_terminal)


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """Show that work of unknown length is going on."""
    with progress() as bar:
        bar.add_task(what, total=None)
        yield


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def width() -> int:
    return _console.width


def room() -> int:
    return _console.width if _console.is_terminal else sys.maxsize


def wrapped(text: str, lead: str, columns: int, most_lines: int | None = None) -> list[str]:
    """Break the text into lines under its `lead`. A word that is too long, such as a path, stays whole."""
    glued = _TOGETHER.sub(lambda match: match[0].replace(" ", "\0"), plain(re.sub(r"\s*\n\s*", " ", text)))
    left = max(20, columns - len(lead))
    lines = textwrap.wrap(
        glued, left, max_lines=most_lines, placeholder=" …", break_long_words=False, break_on_hyphens=False
    )
    return (lead + f"\n{' ' * len(lead)}".join(lines)).replace("\0", " ").rstrip().split("\n")


def print_line(text: str, style: str = "", lead: str = "") -> None:
    """Wrap the text on a terminal. In a pipe or a log it stays one line, for grep."""
    _console.print("\n".join(wrapped(text, lead, room())), style=style)


def print_styled(lines: Iterable[Text]) -> None:
    for line in lines:
        line.rstrip()
        _console.print(line)


def print_table(
    headers: Sequence[str],
    rows: Sequence[Sequence[str]],
    numeric: Sequence[int] = (),
    notes: Sequence[str] = (),
    cut: Sequence[int] = (),
) -> None:
    """`numeric` lists the columns to align right, and each of `notes` goes under its row.

    To fit a terminal, the columns in `cut` are shortened, and those that still do not fit go under their row.
    Rich's tables take seconds for thousands of rows, and squeeze ids to fit.
    """
    right = [column in numeric for column in range(len(headers))]
    cells = [[cell(text, MAX_CELL_CHARS) for text in row] for row in (headers, *rows)]
    widths = _narrowed([max(map(cell_len, column)) for column in zip(*cells, strict=True)], cut)
    kept = max(1, sum(end - 2 <= room() for end in accumulate(width + 2 for width in widths)))
    header, *lines = ("  ".join(map(_padded, row[:kept], widths, right)).rstrip() for row in cells)
    _console.print(header, style="dim")
    for line, row, note in zip_longest(lines, cells[1:], notes):
        print(line)
        for name, text in zip(cells[0][kept:], row[kept:], strict=True):
            if text:
                print_line(text, lead=f"  {name}: ")
        if note:
            print_line(note, "yellow", "  ")


def cell(text: str, most_columns: int) -> str:
    line = plain(" ".join(text.split()))
    return line if cell_len(line) <= most_columns else f"{set_cell_size(line, most_columns - 1)}…"


def _narrowed(widths: list[int], cut: Sequence[int]) -> list[int]:
    """Nothing is cut unless that makes the table fit."""
    narrowed = widths.copy()
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - room()):
        if not cut or narrowed[widest := max(cut, key=narrowed.__getitem__)] <= LEAST_CUT_CHARS:
            return widths
        narrowed[widest] -= 1
    return narrowed


def _padded(text: str, columns: int, right: bool) -> str:
    padding = " " * (columns - cell_len(text))
    return padding + text if right else cell(text, columns) + padding


def when(time_ns: int) -> str:
    return f"{datetime.fromtimestamp(time_ns / 1e9):%Y-%m-%d %H:%M}"
