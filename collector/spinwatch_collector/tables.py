"""Aligned columns for a terminal. Rich's tables take seconds for thousands of rows, and squeeze ids to fit."""

from collections.abc import Sequence

from rich.cells import cell_len

from spinwatch_collector.report import console, plain

MAX_CELL_CHARS = 200


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[int]) -> None:
    """`numeric` lists the columns to align right."""
    right = [column in numeric for column in range(len(headers))]
    cells = [[_cell(text) for text in row] for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    header, *lines = ("  ".join(map(_padded, row, widths, right)).rstrip() for row in cells)
    console.print(header, style="dim", soft_wrap=True)
    for line in lines:
        print(line)


def _cell(text: str) -> str:
    line = plain(" ".join(text.split()))
    return line if len(line) <= MAX_CELL_CHARS else f"{line[: MAX_CELL_CHARS - 1]}…"


def _padded(text: str, width: int, right: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding
