"""Points a command at the gateway: by the SDKs' variables, and past a program's own settings where those would win.

A call must reach only the host that it would have reached without the gateway. Where that host cannot be told, the
command is left alone, and `Launch.gaps` says why.
"""

import re
from pathlib import Path

from spinwatch_collector.gateway.clients import claude_code, codex, gemini_cli, opencode, sdks
from spinwatch_collector.gateway.clients.launch import Launch as Launch

# A client is known by the program's name, or by its package's, as after `npx`.
_CLIENTS = {
    "claude": claude_code.redirect,
    "claude-code": claude_code.redirect,
    "codex": codex.redirect,
    "gemini": gemini_cli.redirect,
    "gemini-cli": gemini_cli.redirect,
    "opencode": opencode.redirect,
    "opencode-ai": opencode.redirect,
}
_RUNNERS = {"npx", "bunx", "pnpx", "env", "nice", "time", "caffeinate"}
_SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb"}


def redirect(launch: Launch) -> None:
    command = launch.command
    while Path(command[0]).name == "env" and len(command) > 2 and re.match(r"(?!\d)\w+=", command[1]):
        name, _, value = command.pop(1).partition("=")  # Left in the command, it would replace the gateway's address.
        launch.given[name] = value
    gaps = sdks.redirect(launch)
    for position, word in enumerate(command):
        name = Path(word).name.partition("@")[0]
        if client := _CLIENTS.get(name):
            launch.start = position + 1
            return client(launch)  # Its own settings say where it calls, whatever the SDKs would do.
        if not (name in _RUNNERS or word.startswith("-") or "=" in word):
            break
    launch.gaps += gaps
    return claude_code.redirect_within(launch)


def program_name(command: list[str]) -> str:
    """Return the script's name, where an interpreter runs one."""
    return Path(next((word for word in command[1:4] if Path(word).suffix in _SCRIPTS), command[0])).stem
