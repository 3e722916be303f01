"""Decide whether a query only reads our views.

`readonly=1` is not enough: it lets through `file()`, `INTO OUTFILE`, `arrayMap(file, …)`, `APPLY(file)` and
`x IN any_table`. The checks see the engine's own canonical text and syntax tree, so quoting and comments hide nothing.
This protects an operator from mistakes; it is no boundary between tenants.
"""

import re
from difflib import get_close_matches

import msgspec

from spinwatch_queries.user_sql.functions import GENERATORS, Functions
from spinwatch_queries.user_sql.mistakes import QueryError
from spinwatch_queries.user_sql.syntax import QUOTED, Node
from spinwatch_queries.user_sql.views import VIEWS

NODES = frozenset({
    "ArrayJoin", "Asterisk", "ColumnsApplyTransformer", "ColumnsExceptTransformer", "ColumnsListMatcher",
    "ColumnsRegexpMatcher", "ColumnsReplaceTransformer", "ColumnsReplaceTransformer::Replacement",
    "ColumnsTransformerList", "ExpressionList", "Function", "Identifier", "InterpolateElement", "Literal",
    "OrderByElement", "QualifiedAsterisk", "QualifiedColumnsListMatcher", "QualifiedColumnsRegexpMatcher",
    "SelectIntersectExceptQuery", "SelectQuery", "SelectWithUnionQuery", "Subquery", "TableExpression",
    "TableIdentifier", "TableJoin", "TablesInSelectQuery", "TablesInSelectQueryElement", "WindowDefinition",
    "WindowListElement", "WithElement",
})  # fmt: skip
ONLY_SELECT = "Only SELECT is allowed: queries can read the views and change nothing."
READABLE = f"Queries can read {', '.join(VIEWS)}."

_REFUSED_CLAUSES = {
    r"\bINTO OUTFILE\b": ("INTO", "INTO OUTFILE is not allowed. Redirect the output of `spinwatch sql --json`."),
    r"\bFORMAT (\w+|'')$": ("FORMAT", "FORMAT is not allowed. `spinwatch sql --json` prints JSON."),
    r"\bSETTINGS \w+ =": ("SETTINGS", "SETTINGS is not allowed: the limits on a query are fixed."),
    r"\{\w+:": ("{", "Query parameters are not supported. Write the value into the query."),
    # The syntax tree leaves out what is inside APPLY.
    r"\bAPPLY (?!\w+($|[,)]| [A-Z]))": ("APPLY", "APPLY takes only a function's name, as in APPLY(sum)."),
}
_WITH_NAME = re.compile(r"(?:`([^`]+)`|(\w+))(?:\([^()]*\))? AS (?:MATERIALIZED )?\(")
_IN = re.compile(r"(global)?(not)?(null)?in(ignoreset)?", re.IGNORECASE)


class Names(msgspec.Struct):
    """A name in a query could reach these."""

    database_name: str
    databases: list[str]
    tables: list[str]


def check_text(canonical: str) -> None:
    """These checks must pass before the engine is asked for the tree."""
    if not re.match(r"\(*(SELECT|WITH) ", canonical):
        raise QueryError(ONLY_SELECT)
    if any(quoted[0] == "`" and "\\n" in quoted for quoted in QUOTED.findall(canonical)):
        raise QueryError("A name cannot contain a line break.")  # It would forge a line of the tree.
    code = QUOTED.sub("''", canonical)
    for pattern, (word, message) in _REFUSED_CLAUSES.items():
        if re.search(pattern, code):
            raise QueryError(message, word)


class Guard:
    def __init__(self, canonical: str, tree: Node, functions: Functions, names: Names) -> None:
        self._canonical = canonical
        self._nodes = list(tree.walk())
        self._functions = functions
        self._names = names
        self._subqueries = {quoted or plain for quoted, plain in _WITH_NAME.findall(canonical)}
        lambdas = [node for node in self._nodes if node.kind == "Function" and node.name == "lambda" and node.arguments]
        self._lambdas = {node.alias for node in lambdas}
        self._declared = {"user", *(node.alias for node in self._nodes)}  # a column of `spend`, and a function too
        self._declared |= {parameter.name for node in lambdas for parameter in node.arguments[0].walk()}

    def check(self) -> None:
        if self._nodes[0].kind != "SelectWithUnionQuery":
            raise QueryError(ONLY_SELECT)
        sources = {id(node.children[0]) for node in self._nodes if node.kind == "TableExpression"}
        for node in self._nodes:
            if node.kind not in NODES:
                raise QueryError(f"This kind of clause ({node.kind}) is not allowed.")
            if node.kind == "TableIdentifier":
                self._check_table(node.name)
            elif node.kind == "Identifier":
                self._check_identifier(node)
            elif node.kind == "Function" and id(node) in sources:
                if node.name.lower() not in GENERATORS:
                    raise QueryError(f"The table function {node.name}() is not allowed. {READABLE}", node.name)
            elif node.kind == "Function":
                self._check_call(node)
        for name in re.findall(r"\bAPPLY (\w+)", QUOTED.sub("''", self._canonical)):
            self._check_function(name)

    def _check_table(self, name: str) -> None:
        if self._is_hidden_table(name):
            raise QueryError(f"{name} is not one of the views. {READABLE}", name)
        if not self._is_view(name) and (name not in self._subqueries or "." in name):
            closest = get_close_matches(name.lower(), [*VIEWS, *self._subqueries], n=1)
            raise QueryError(f"There is no view {name}. {f'Did you mean {closest[0]}?' if closest else READABLE}", name)

    def _check_call(self, call: Node) -> None:
        if call.name not in self._lambdas or self._functions.exists(call.name):
            self._check_function(call.name)
        first, *rest = call.arguments or [call]
        is_reference = rest and first.kind == "Identifier" and self._functions.takes_function(call.name)
        if is_reference and self._functions.exists(first.name):
            self._check_function(first.name)
        if _IN.fullmatch(call.name):
            for argument in rest:
                if argument.kind == "Identifier" and self._is_hidden_table(argument.name):
                    self._check_table(argument.name)

    def _check_identifier(self, identifier: Node) -> None:
        if identifier.name not in self._declared and self._functions.exists(identifier.name):
            self._check_function(identifier.name)
        if identifier.alias and self._is_hidden_table(identifier.name):  # WITH a_table AS t … x IN t
            self._check_table(identifier.name)

    def _check_function(self, name: str) -> None:
        if self._functions.allows(name):
            return
        if self._functions.exists(name):
            raise QueryError(f"The function {name} is not allowed: queries can only compute on the views.", name)
        closest = self._functions.closest(name)
        raise QueryError(f"There is no function {name}." + (f" Did you mean {closest}?" if closest else ""), name)

    def _is_view(self, name: str) -> bool:
        return name.removeprefix(f"{self._names.database_name}.") in VIEWS

    def _is_hidden_table(self, name: str) -> bool:
        """A WITH name gets no exception: its scope may end before the place where the name is used."""
        database, dot, _ = name.partition(".")
        exists = database in self._names.databases if dot else name in self._names.tables
        return exists and not self._is_view(name)
