"""Reads a client's settings. A file that is missing or broken counts as empty, and is the client's own to report."""

import io
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from spinwatch.core.json_text import dig, parsed_object

_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT, _LAST_COMMA = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL), re.compile(rf"{_STRING}|,(?=\s*[]}}])")


def is_on(value: str | None) -> bool:
    return (value or "").strip().lower() not in ("", "0", "false", "no", "off")


def up_to_git_root(folder: Path) -> list[Path]:
    """Return the folder and those above it, as far as the top of its git repository if it is in one."""
    above = [folder, *folder.parents]
    return above[: next((depth for depth, each in enumerate(above) if (each / ".git").exists()), len(above)) + 1]


def read_text(path: Path) -> str:
    with suppress(OSError, ValueError):
        return path.read_text("utf-8-sig")
    return ""


def read_env(path: Path) -> dict[str, str]:
    """A password manager's `.env` is a pipe, which must be left for the command to read."""
    text = read_text(path) if path.is_file() else ""
    return {line.key: line.value for line in parse_stream(io.StringIO(text)) if line.key and line.value}


def read_json(source: Path | str) -> dict[str, Any]:
    """Read a file or a text, which may have comments and trailing commas."""
    text = source if isinstance(source, str) else read_text(source)
    return parsed_object(text) or parsed_object(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)))


def table(settings: object, *path: str) -> dict[str, Any]:
    """Return the object at that path, or an empty one."""
    return found if isinstance(found := dig(settings, *path), dict) else {}


def merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result
