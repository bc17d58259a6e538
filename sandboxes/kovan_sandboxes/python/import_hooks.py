"""Adapts standard modules right after they are first imported. Most tasks import none of them, and so pay nothing."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_adapters: dict[str, Callable[[Any], None]] = {}


def adapt_on_import(adapters: dict[str, Callable[[Any], None]]) -> None:
    """Call it once."""
    for name, adapter in adapters.items():
        adapt(name, adapter)
    sys.meta_path.insert(0, _Finder())


def adapt(name: str, adapter: Callable[[Any], None]) -> None:
    """Add one, after `adapt_on_import`."""
    _adapters[name] = adapter
    if name in sys.modules:
        adapter(sys.modules[name])


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _adapters:
            return None
        found = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        if spec := next(filter(None, found), None):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _adapters[module.__name__](module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)
