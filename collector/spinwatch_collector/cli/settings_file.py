"""Set and remove top-level keys of a JSON or TOML file, and leave every other byte as it was."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path
from typing import Any, Self

import tomlkit

from spinwatch_collector.cli.saving import saving
from spinwatch_queries.applied import Edit
from spinwatch_queries.errors import UserError

_BOM = "\ufeff"
_MEMBER = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_TOML_HEADER = re.compile(r"(#.*\n)+\s*\n|#:.*\n|")  # comments that are about the file, and not about its first key


@dataclass
class SettingsFile:
    path: Path
    saved: str | None  # None stands for no file
    text: str | None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            text = path.read_bytes().decode() if path.exists() else None
            file = cls(path, text, text)
            if not isinstance(file.values, dict):
                raise ValueError("it is not an object")
        except (ValueError, RecursionError) as error:
            kind = path.suffix[1:].upper()
            raise UserError(f"Cannot read {path} as {kind} in UTF-8, so nothing was changed: {error}.") from None
        return file

    @property
    def values(self) -> Any:
        text = (self.text or "").removeprefix(_BOM)
        return tomllib.loads(text) if self.path.suffix == ".toml" else json.loads(text if text.strip() else "{}")

    def set(self, values: Mapping[str, object], edit: Edit | None = None) -> Edit:
        """Set the values, and return what undoes that, added to `edit` if there is one."""
        edit = edit or Edit(str(self.path), {}, {}, self._is_blank, self.text if self._is_blank else None)
        for key, value in values.items():
            if self.values.get(key) != value:
                edit.new[key] = json.dumps(value, ensure_ascii=False)
                edit.old[key] = self._put(key, edit.new[key])
        return edit

    def undo(self, edit: Edit) -> list[str]:
        """Undo an edit. Return the keys that are left, because they have been changed since."""
        left = [key for key, written in edit.new.items() if self.values.get(key) != json.loads(written)]
        for key in edit.old.keys() - left:
            self._put(key, edit.old[key])
        if edit.was_blank and self._is_blank and len(left) < len(edit.new):
            self.text = edit.blank
        return left

    def diff(self) -> Iterator[str]:
        """The diff has no lines of context, since a neighbouring one can hold a key."""
        old, new = ((text or "").removeprefix(_BOM).splitlines() for text in (self.saved, self.text))
        return unified_diff(old, new, str(self.path), str(self.path), n=0, lineterm="")

    def write(self) -> None:
        if self.read(self.path).saved != self.saved:
            raise UserError(f"{self.path} changed in the meantime, so it was left alone. Run the command again.")
        target = self.path.resolve()
        was = None if self.saved is None else target.stat()
        if was and not was.st_mode & 0o222:
            raise UserError(f"{self.path} is read-only, so it was left alone.")
        if self.text is None:
            target.unlink(missing_ok=True)
            return
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with saving(target) as file:
            file.write(self.text.encode())
            if was:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), was.st_uid, was.st_gid)
                os.fchmod(file.fileno(), was.st_mode)

    @property
    def _is_blank(self) -> bool:
        return not (self.text or "").strip(_BOM + "{} \t\r\n")

    def _put(self, key: str, written: str | None) -> str | None:
        """Return the value as it was written before. None stands for no such key, both ways."""
        text = self.text or ""
        put = _put_toml if self.path.suffix == ".toml" else _put_json
        edited, old = put(text.removeprefix(_BOM), key, written, "\r\n" if "\r\n" in text else "\n")
        self.text = _BOM * text.startswith(_BOM) + edited
        return old


def _put_json(text: str, key: str, written: str | None, newline: str) -> tuple[str, str | None]:
    """A new key goes first, where it needs no comma on another line."""
    members, line = list(_members(text)), f"{json.dumps(key)}: {written}"
    if not members:
        return f"{{{newline}  {line}{newline}}}{newline}", None
    if not (places := [place for place, member in enumerate(members) if member[0] == key]):
        first = members[0][1]
        return f"{text[:first]}{line},{text[text.index('{') + 1 :]}", None
    place = places[-1]  # of a repeated key, the last one counts
    _, start, value, end = members[place]
    old = text[value:end]
    if written is not None:
        start = value
    elif place + 1 < len(members):
        end = members[place + 1][1]
    elif place:
        start = members[place - 1][3]
    return text[:start] + (written or "") + text[end:], old


def _members(text: str) -> Iterator[tuple[str, int, int, int]]:
    """Give each key of a valid object, with where it starts, and where its value starts and ends."""
    decode, end = json.JSONDecoder().raw_decode, 0
    while found := _MEMBER.match(text, end):
        end = decode(text, found.end())[1]
        yield json.loads(found[1]), found.start(1), found.end(), end


def _put_toml(text: str, key: str, written: str | None, newline: str) -> tuple[str, str | None]:
    """A new key goes first, since below a table's header it would belong to that table."""
    document = tomlkit.parse(text)
    if key not in document:
        start = _TOML_HEADER.match(text).end()  # type: ignore[union-attr]
        return f"{text[:start]}{key} = {written}{newline}{text[start:]}", None
    old, unchanged = tomlkit.item(document.item(key)).as_string(), document.as_string()
    if written is None:
        document.remove(key)
    else:
        document[key] = tomlkit.value(written)
    # tomlkit regroups tables that are out of order, so from the first of those the text is taken as it was.
    same, edited = len(os.path.commonprefix([text, unchanged])), document.as_string()  # noqa: RUF071
    return edited[: len(edited) - len(unchanged) + same] + text[same:], old
