"""The `spinwatch` command. It is installed with the base package too, so it first checks for the [cli] extra."""

import gc
import os
import sys
from importlib.util import find_spec, module_from_spec
from typing import NoReturn

from spinwatch_collector import extras


def main() -> None:
    if lack := extras.lacking("cli", "This command"):
        if sys.argv[1:] == ["doctor"]:
            import subprocess

            sys.exit(subprocess.call([sys.executable, "-P", "-m", "spinwatch._doctor"]))
        print(f"spinwatch: {lack} A plain `spinwatch doctor` works without it.", file=sys.stderr)
        sys.exit(2)

    try:
        gc.disable()  # until the command is loaded
        if sys.argv[1:] == ["statusline"]:
            _status_line()
        from spinwatch_collector.cli.app import run

        run()
    except KeyboardInterrupt:  # loading takes a second, before Typer can catch this
        sys.exit(130)


def _status_line() -> NoReturn:
    """The status line runs after every turn, so it skips the other commands, the instrumentation and the shutdown."""
    if package := find_spec("spinwatch"):
        sys.modules.setdefault("spinwatch", module_from_spec(package))  # only `spinwatch.core` is used here
    from spinwatch_collector.cli.status_line import run

    run()
    os._exit(0)


if __name__ == "__main__":
    main()
