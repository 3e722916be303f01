"""The repository that a folder belongs to, so that its worktrees count as one project."""

import os
import re
from contextlib import suppress
from pathlib import Path

from spinwatch.core.vendors.programs import PROGRAMS

_IN_PROJECT = "|".join(re.escape(each.worktrees_in_project) for each in PROGRAMS if each.worktrees_in_project)
_IN_HOME = "|".join(re.escape(each.worktrees_in_home) for each in PROGRAMS if each.worktrees_in_home)
_GIT_LINK = re.compile(r"gitdir: (.+?)(?:/\.git|/\.bare)?/worktrees/[^/]+\s*")
# As in shop/.worktrees/3, shop/.AGENT/worktrees/fix, shop.worktrees/fix and shop__worktrees/fix.
_BESIDE_REPOSITORY = re.compile(rf"(?:[/\\](?:{_IN_PROJECT})[/\\]|[/\\]\.|(?<![/\\])[._-]+)worktrees[/\\].*")
_WITH_AN_ID = re.compile(rf"([/\\](?:{_IN_HOME})[/\\]worktrees)[/\\][^/\\]+(?=[/\\])")


def repository_of(folder: str) -> str:
    """Git knows while the worktree is on this machine. Otherwise the usual names of worktree folders tell."""
    with suppress(OSError, ValueError):
        path = Path(folder)
        top = next((above for above in (path, *path.parents) if (above / ".git").exists()), path)
        if path.is_absolute() and (top / ".git").is_file():
            with (top / ".git").open() as file:
                if found := _GIT_LINK.fullmatch(file.read(4096)):
                    return os.path.normpath(top / found[1] / path.relative_to(top))
    return _WITH_AN_ID.sub(r"\1", _BESIDE_REPOSITORY.sub("", folder)) or folder
