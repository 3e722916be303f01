"""Write runs to a file that any OpenTelemetry tool can read."""

import gzip
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from spinwatch_collector.cli.options import GivenStore
from spinwatch_collector.cli.saving import saving
from spinwatch_collector.service.operations.exporting import chosen_runs, export_lines
from spinwatch_queries import units
from spinwatch_queries.errors import UserError


def export(
    store: GivenStore,
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN", help="A run's id, or the start of it.", show_default="every run"),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Gzipped if the name ends in .gz.", show_default="standard output"
        ),
    ] = None,
) -> None:
    """Write runs as OTLP JSON Lines. `spinwatch import` reads them back."""
    with store.connect() as call:
        if not (run_ids := call(chosen_runs, runs=runs or [])):
            raise UserError("The store holds no runs to export.")
        lines = export_lines(call, run_ids)
        if output:
            with (
                saving(output) as file,
                gzip.GzipFile(output.name, "wb", 3, file) if output.suffix == ".gz" else nullcontext(file) as stream,
            ):
                stream.writelines(lines)
            print(f"Exported {units.count(len(run_ids), 'run')} to {output}.")
        else:
            sys.stdout.buffer.writelines(lines)
