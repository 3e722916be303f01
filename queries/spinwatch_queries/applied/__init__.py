"""The changes that the user has made, kept in the data folder so that they can be undone and confirmed."""

from pathlib import Path

import msgspec

from spinwatch_queries.errors import UserError
from spinwatch_queries.what_if.changes import Changes, Result

FILE = "applied.json"


class Edit(msgspec.Struct):
    """What was set in a settings file. The rest of the file is not kept, since it can hold keys."""

    path: str
    old: dict[str, str | None]  # each value as it was written, or None if the key was absent
    new: dict[str, str]
    was_blank: bool  # the file was absent, or held at most white space and braces
    blank: str | None  # that text, or None if the file was absent


class Applied(msgspec.Struct):
    agent: str
    applied_ns: int  # the same for all that one command did
    changes: Changes
    predicted: tuple[float, float] | None = None  # the share of the cost to be saved, with the cautious figure first
    edit: Edit | None = None  # None if the user made the change in their own code

    def covers(self, agent: str, changes: Changes) -> bool:
        return self.agent == agent and changes.given.items() <= self.changes.given.items()


def shares(result: Result) -> tuple[float, float] | None:
    if not result.cost_usd or result.runs_unjudged == result.runs:
        return None
    return (result.saving_low_usd or 0) / result.cost_usd, (result.saving_usd or 0) / result.cost_usd


def read(folder: Path) -> list[Applied]:
    """Return the changes that were made, the earliest first."""
    try:
        return msgspec.json.decode((folder / FILE).read_bytes(), type=list[Applied])
    except FileNotFoundError:
        return []
    except msgspec.DecodeError as error:
        raise UserError(f"Cannot read {folder / FILE}: {error}. Delete it to forget the applied changes.") from None
