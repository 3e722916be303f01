"""Where coding agents keep their sessions on this machine."""

import os
import shlex
from pathlib import Path

from spinwatch.core.vendors.programs import PROGRAMS


def existing() -> dict[str, list[Path]]:
    """Return the folders of each program that has any here."""
    return {program.name: folders for program in PROGRAMS if (folders := program.session_folders())}


def watch_command(folders: dict[str, list[Path]]) -> str:
    return "spinwatch up " + " ".join(f"--watch {typed(folder)}" for own in folders.values() for folder in own)


def typed(folder: Path) -> str:
    """Return the folder as it is typed in a shell."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home raises for a user who has none)
    return (
        f"~/{shlex.quote(str(folder.relative_to(home)))}" if folder.is_relative_to(home) else shlex.quote(str(folder))
    )


def offer() -> str:
    """Offer to follow this machine's sessions, for a store without runs. With none, the offer is empty."""
    if not (folders := existing()):
        return ""
    found = f"This machine has sessions of {', '.join(folders)}, which `spinwatch` stores."
    return f"{found} To follow them live: {watch_command(folders)}"
