"""Which parts of a Python Code node can run. In doubt, a part can."""

import ast
from collections import defaultdict
from collections.abc import Callable

Import = ast.Import | ast.ImportFrom
# The error that an import is known to raise, if any.
ImportFailure = Callable[[Import], type[ImportError] | None]

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_CALLS_BY_TEXT = {"eval", "exec", "globals", "locals", "vars"}


class LiveCode:
    """`nodes` can run. `optional` are the imports among them whose failure the code is ready for."""

    def __init__(self, body: list[ast.stmt], import_failure: ImportFailure) -> None:
        self.nodes: list[ast.AST] = []
        self.optional: set[ast.AST] = set()
        self._import_failure = import_failure
        self._read: set[str] = set()
        self._uncalled: dict[str, list[list[ast.stmt]]] = defaultdict(list)
        self._block(body)
        while called := [name for name in self._uncalled if self._read & {name, *_CALLS_BY_TEXT}]:
            for name in called:
                for inner in self._uncalled.pop(name):
                    self._block(inner)

    def _block(self, body: list[ast.stmt]) -> bool:
        """Whether control can pass its end."""
        return all(map(self._statement, body))

    def _statement(self, statement: ast.stmt) -> bool:
        self.nodes.append(statement)
        if isinstance(statement, ast.Try | ast.TryStar):
            return self._try(statement)
        if isinstance(statement, ast.If | ast.While):
            self._parts(statement.test)
            truth = _truth(statement.test)
            passes = [self._block(statement.body)] if truth is not False else []
            passes += [self._block(statement.orelse)] if truth is not True else []
            return any(passes) or isinstance(statement, ast.While)
        if isinstance(statement, _DEFINITIONS):
            self._parts(*(part for part in ast.iter_child_nodes(statement) if not isinstance(part, ast.stmt)))
            if statement.decorator_list:
                self._block(statement.body)
            else:
                self._uncalled[statement.name].append(statement.body)
            if isinstance(statement, ast.ClassDef):  # Python and libraries call methods that the code never names
                self._read.update(part.name for part in statement.body if isinstance(part, _DEFINITIONS))
                self._read.update([statement.name] if any(isinstance(part, Import) for part in statement.body) else [])
            return True
        self._children(statement)
        return not isinstance(statement, ast.Return | ast.Raise | ast.Break | ast.Continue)

    def _try(self, statement: ast.Try | ast.TryStar) -> bool:
        only_imports = all(isinstance(part, Import) or _sets_constant(part) for part in statement.body)
        catching = [handler for handler in statement.handlers if not isinstance(handler.body[-1], ast.Raise)]
        caught = {name for handler in catching for name in _caught_by(handler)}
        # `except Exception` round a whole node only turns its failure into an item.
        catches_all = "ImportError" in caught or (
            only_imports and not caught.isdisjoint({"Exception", "BaseException"})
        )
        passes, fails = True, False
        for part in statement.body:
            if isinstance(part, Import) and (catches_all or "ModuleNotFoundError" in caught):
                failure = self._import_failure(part)
                if fails := failure is not None and (catches_all or failure is ModuleNotFoundError):
                    break
                if failure is None:
                    self.optional.add(part)
            if not (passes := self._statement(part)):
                break
        passes = passes and not fails and self._block(statement.orelse)
        if fails or not (only_imports and catches_all):
            for handler in statement.handlers:
                passes |= self._block(handler.body)
        return self._block(statement.finalbody) and passes

    def _children(self, node: ast.AST) -> None:
        for _, value in ast.iter_fields(node):
            parts = [part for part in (value if isinstance(value, list) else [value]) if isinstance(part, ast.AST)]
            if parts and isinstance(parts[0], ast.stmt):
                self._block(value)
            elif parts and isinstance(parts[0], ast.match_case):
                for case in parts:
                    self._children(case)
            else:
                self._parts(*parts)

    def _parts(self, *parts: ast.AST) -> None:
        nodes = [node for part in parts for node in ast.walk(part)]
        self.nodes += nodes
        self._read.update(node.id for node in nodes if isinstance(node, ast.Name))


def _truth(test: ast.expr) -> bool | None:
    match test:
        case ast.Constant(value):
            return bool(value)
        case ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
            return False
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return False  # a node is never the main module
    return None


def _sets_constant(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant)


def _caught_by(handler: ast.ExceptHandler) -> list[str]:
    if handler.type is None:
        return ["BaseException"]
    return [node.id for node in ast.walk(handler.type) if isinstance(node, ast.Name)]
