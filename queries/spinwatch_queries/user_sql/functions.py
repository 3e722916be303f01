"""The functions that user SQL may call: those that compute on their arguments and touch nothing else."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

import msgspec

# These are categories of system.functions. Dictionaries, models, AI calls and introspection are left out.
CATEGORIES = frozenset({
    "Aggregate", "Arithmetic", "Arrays", "Bit", "Bitmap", "Comparison", "Conditional", "Dates and Times", "Distance",
    "Encoding", "Financial", "Hash", "IP Address", "JSON", "Logical", "Map", "Mathematical", "Null", "Random Number",
    "Rounding", "String", "String Replacement", "String Search", "String Splitting", "Time Window", "Tuple",
    "Type Conversion", "ULID", "URL", "UUID",
})  # fmt: skip
# These are harmless, though the engine files them beside file(), sleep() and getSetting().
EXTRAS = frozenset({
    "bar", "byteSize", "caseWithExpression", "countDigits", "finalizeAggregation", "formatReadableDecimalSize",
    "formatReadableQuantity", "formatReadableSize", "formatReadableTimeDelta", "identity", "initializeAggregation",
    "materialize", "parseReadableSize", "parseReadableSizeOrNull", "parseReadableSizeOrZero", "parseTimeDelta",
    "rowNumberInAllBlocks", "runningConcurrency", "throwIf", "toTypeName", "transform", "variantElement",
    "variantType", "version", "visibleWidth",
})  # fmt: skip
# These are in an allowed category, but can load a schema file or a dictionary.
EXCLUDED = frozenset({"formatRow", "formatRowNoNewline", "naiveBayesNgrams"})
# The parser writes this syntax as a call.
SYNTAX = frozenset({"exists", "grouping", "lambda", "untuple"})
CLOCKS = ("now64", "now", "today", "yesterday", "curdate", "current_date", "current_timestamp", "utctimestamp")
# These table functions only count or repeat their arguments.
GENERATORS = frozenset({"generate_series", "generateseries", "numbers", "sqlstandardvalues", "values"})

_COMBINATOR = re.compile(
    r"(If|Array|Map|ForEach|Distinct|OrDefault|OrNull|Resample|ArgMin|ArgMax|Tuple|Merge|SimpleState|State)$"
)


class Function(msgspec.Struct):
    name: str
    meaning: str  # its own name, or the one that it is an alias of
    category: str


class Functions:
    """These are one engine's functions. Names are compared in lower case, since some are case-insensitive."""

    def __init__(self, functions: Iterable[Function]) -> None:
        # An alias can differ from its function only in case, and must not replace it.
        aliases_first = sorted(functions, key=lambda function: function.name == function.meaning)
        self._known = {function.name.lower(): function for function in aliases_first}

    def exists(self, name: str) -> bool:
        return name.lower() in self._known

    def allows(self, name: str) -> bool:
        if self.exists(name):
            function = self._resolved(name)
            return function.name in EXTRAS or (function.category in CATEGORIES and function.name not in EXCLUDED)
        return name.lower() in SYNTAX or self.is_aggregate(name)

    def takes_function(self, name: str) -> bool:
        """Say whether its first argument may be the bare name of another function, as in `arrayMap(lower, names)`."""
        return self.exists(name) and self._resolved(name).name.startswith(("array", "map"))

    def closest(self, name: str) -> str | None:
        matches = get_close_matches(name.lower(), filter(self.allows, self._known), n=1, cutoff=0.75)
        return self._known[matches[0]].name if matches else None

    def _resolved(self, name: str) -> Function:
        function = self._known[name.lower()]
        return self._known.get(function.meaning.lower(), function)

    def is_aggregate(self, name: str) -> bool:
        while not self.exists(name):
            name, stripped = _COMBINATOR.subn("", name)
            if not stripped:
                return False
        return self._resolved(name).category == "Aggregate"
