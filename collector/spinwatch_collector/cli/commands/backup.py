"""Save the store in one file, and add such a file to a store."""

import zipfile
import zlib
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from spinwatch_collector.cli.options import GivenStore
from spinwatch_collector.cli.saving import saving
from spinwatch_collector.cli.terminal import print_line
from spinwatch_collector.service.operations import backup as backups
from spinwatch_queries import units
from spinwatch_queries.errors import UserError

Archive = Annotated[Path, typer.Argument(metavar="FILE", help="A zip archive.")]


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
