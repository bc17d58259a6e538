"""Adapts `socket` and `ssl` right after they are first imported. Most tasks import neither, and so pay nothing."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from kovan_sandboxes.python.network import sockets, tls

_ADAPTERS = {"socket": sockets.adapt, "ssl": tls.adapt}


def adapt_on_import() -> None:
    for name, adapt in _ADAPTERS.items():
        if name in sys.modules:
            adapt(sys.modules[name])
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _ADAPTERS:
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
        _ADAPTERS[module.__name__](module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)
