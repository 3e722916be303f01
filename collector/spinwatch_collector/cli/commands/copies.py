"""Copy runs out of the store, and a backup into it."""

import gzip
import sys
import zipfile
import zlib
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from spinwatch_collector.cli.options import GivenStore
from spinwatch_collector.cli.saving import saving
from spinwatch_collector.cli.terminal import print_line
from spinwatch_collector.service.operations import backup as backups
from spinwatch_collector.service.operations.exporting import chosen_runs, export_lines
from spinwatch_queries import units
from spinwatch_queries.errors import UserError

Archive = Annotated[Path, typer.Argument(metavar="FILE", help="A zip archive.")]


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


def backup(store: GivenStore, file: Archive) -> None:
    """Save spans, content, alert rules, marks and the gateway's keys. The collector can keep running."""
    with store.connect() as call, saving(file) as output:
        backups.save(call, output)
    print(f"Saved {file} ({file.stat().st_size / 1e6:,.1f} MB).")


def restore(store: GivenStore, file: Archive) -> None:
    """Add a backup to the store. What the store already holds stays."""
    try:
        with zipfile.ZipFile(file) as archive:
            manifest = backups.read_manifest(archive)
            with store.connect() as call:
                runs = backups.restore(call, archive, manifest)
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from None
    except (zipfile.BadZipFile, zlib.error, msgspec.DecodeError):
        raise UserError(f"{file} is not a spinwatch backup, or is damaged.") from None
    print(f"Restored {file}. The store holds {units.count(runs, 'run')}.")
    if manifest.keys:
        print_line("A gateway key that was missing is back as it was saved, even if it was spent or revoked since.")
