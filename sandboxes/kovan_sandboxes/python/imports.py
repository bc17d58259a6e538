"""The operator's lists of modules. They hold for the node's own imports, so allowing a package allows what it needs.

They say what a tenant may rely on. They are no boundary: the kernel is.
"""

import sys
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any


class NotAllowed(ImportError):
    """A module is not on the operator's list."""


class NotInstalled(ModuleNotFoundError):
    """A module is allowed, but missing."""


class Importer:
    def __init__(self, stdlib: Collection[str], packages: Collection[str]) -> None:
        self._stdlib = stdlib
        self._packages = packages
        self._imported: dict[object, ModuleType] = {}  # per-item code repeats its imports for every item

    def allows(self, module: str) -> bool:
        name = module.partition(".")[0]
        listed = self._stdlib if name in sys.stdlib_module_names else self._packages
        return "*" in listed or name in listed or module in listed

    def import_statement(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """The `__import__` of user code."""
        if fromlist is None and not level and (module := self._imported.get(name)):
            return module
        if level:
            raise ImportError("A Code node is in no package, so it cannot import relatively")
        # Native code that a node calls imports through the node's built-ins too. It alone passes a list.
        if type(fromlist) is list and globals is not None and not fromlist:
            return __import__(name, None, None, fromlist)
        key = (name, tuple(fromlist)) if fromlist else name
        if key not in self._imported:
            self._imported[key] = self.checked(name, __import__, None, None, fromlist)
        return self._imported[key]

    def checked(self, name: str, load: Callable[..., ModuleType], *arguments: Any) -> ModuleType:
        if not self.allows(name):
            raise _not_allowed(name.partition(".")[0])
        try:
            return load(name, *arguments)
        except ModuleNotFoundError as error:
            if error.name != name.partition(".")[0] or error.name in sys.stdlib_module_names:
                raise
            raise NotInstalled(
                f"The package '{error.name}' is allowed but not installed. "
                "Ask the operator to install it in the Python environment that runs kovan",
                name=error.name,
            ) from None


def _not_allowed(name: str) -> NotAllowed:
    kind, setting = (
        ("standard module", "python_stdlib (N8N_RUNNERS_STDLIB_ALLOW)")
        if name in sys.stdlib_module_names
        else ("package", "python_packages (N8N_RUNNERS_EXTERNAL_ALLOW)")
    )
    return NotAllowed(f"The {kind} '{name}' is not allowed. Ask the operator to add it to {setting}", name=name)


def import_all(module: str) -> None:
    """`from module import *`, which Python has only outside functions."""
    exec(f"from {module} import *", sys._getframe(1).f_globals)
