"""Acts on a module once the agent has imported it, so that spinwatch never imports an SDK itself."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from spinwatch._hooks.safety import contained

_waiting: dict[str, list[Callable[[ModuleType], object]]] = {}


def when_imported(name: str, callback: Callable[[ModuleType], object]) -> None:
    """Call back with the module: now if it is loaded, or else right after it is."""
    _waiting.setdefault(name, []).append(callback)
    if module := sys.modules.get(name):
        _notify(name, module)
    elif _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def _notify(name: str, module: ModuleType) -> None:
    for callback in _waiting.pop(name, ()):
        with contained(f"instrumenting {name}"):
            callback(module)


class _Finder:
    _asking: set[str] = set()  # noqa: RUF012 - other import hooks ask every finder too, this one included

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting or name in cls._asking:
            return None
        cls._asking.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            cls._asking.discard(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    """It stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _notify(self._spec.name, module)
