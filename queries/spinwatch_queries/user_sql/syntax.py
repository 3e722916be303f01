"""Read what the engine prints about a query: its canonical text and its syntax tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

# Canonical text has no comments and only these two kinds of quotes.
QUOTED = re.compile(r"'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`")
_LINE = re.compile(r"( *)(\S+)(?: (?!\(children )(.*?))?(?: \(alias (.*?)\))?(?: \(children \d+\))?")
_UNNAMED = re.compile(r"\(alias (.*)\)")


@dataclass
class Node:
    kind: str
    name: str = ""
    alias: str = ""
    children: list["Node"] = field(default_factory=list)

    @property
    def arguments(self) -> list["Node"]:
        return self.children[0].children if self.kind == "Function" and self.children else []

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))


def parse(explained: str) -> Node:
    """The tree in the output of EXPLAIN AST, where each level is indented by one space."""
    path = [Node("Root")]
    for line in explained.rstrip("\n").split("\n"):
        match = _LINE.fullmatch(line)
        assert match, line
        indent, kind, name, alias = match.groups("")
        if unnamed := _UNNAMED.fullmatch(name):
            name, alias = "", unnamed[1]
        node = Node(kind, name, alias)
        del path[len(indent) + 1 :]
        path[-1].children.append(node)
        path.append(node)
    return path[0].children[0]
