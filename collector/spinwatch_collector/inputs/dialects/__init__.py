"""Translates other senders' attributes to the standard names.

A dialect is a function with the decorator `@dialect`, in any module here. A span may speak several, and they read it in
the order of their modules' names. Modules that start with an underscore are shared parts.
"""

from functools import lru_cache
from importlib import import_module
from itertools import chain
from pkgutil import iter_modules

from spinwatch.core import attributes as names
from spinwatch_collector.inputs.dialects._draft import DIALECTS, Draft, Reader
from spinwatch_collector.inputs.dialects._usage import take_quantities
from spinwatch_collector.inputs.raw_span import RawSpan

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
_KNOWN = frozenset(name for each in DIALECTS for name in chain(each.markers, *each.renames.values()))


def translate(raw: RawSpan) -> Draft:
    draft, known = Draft(raw), _KNOWN.intersection(raw.attributes)
    if raw.events:
        known |= _KNOWN.intersection(event.name for event in raw.events)
    for renames, read in _plan(known) if known else ():
        for theirs, ours in renames:
            draft.offer(ours, raw.attributes.get(theirs))
        read(draft)
    if names.INPUT_TOKENS in draft.values and not raw.scope.startswith(names.SCOPE):
        take_quantities(draft, raw.attributes)
    return draft


@lru_cache(maxsize=1024)
def _plan(known: frozenset[str]) -> list[tuple[list[tuple[str, str]], Reader]]:
    """Return the renames and the reader of each dialect that these names give away. A sender has few sets of names."""
    return [
        ([(name, ours) for ours, theirs in each.renames.items() for name in theirs if name in known], each.read)
        for each in DIALECTS
        if not known.isdisjoint(each.markers)
    ]
