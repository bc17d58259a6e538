"""Compiles a node's code as the body of a function that behaves like the top level of a module.

A function gives the code `return` and `await`, and its local variables make loops faster than a module's globals do.
But a local cannot be found by name, as `global`, `eval`, pickle and type hints find a module's names. So a top-level
name is declared global wherever the code could tell the difference.
"""

import ast
import builtins
import re
from collections.abc import Iterator
from types import CodeType

FUNCTION_NAME = "_user_function"
# A module can read one of these and then bind it, as in `sum = sum(values)`. A function cannot.
PREDEFINED = frozenset({*vars(builtins), "_items", "_item", "_query"})
# Code that can reach any top-level name through a string. pandas' `query` does, for `@name`.
_REACHES_ANY_NAME = re.compile(
    r"\b(?:(?:eval|exec|globals|locals)\b|vars\(\)|dir\(\)|import\s*\*)|\.query\(|sys\.modules"
)
# Code that may also look up a particular one, and text that indenting could change. A false alarm costs only time.
_FINDS_NAMES = re.compile(
    _REACHES_ANY_NAME.pattern + "|class|global|pickle|get_type_hints|get_annotations|singledispatch"
)
_NEEDS_TREE = re.compile(_FINDS_NAMES.pattern + r"|\"\"\"|'''|\\[\n\r]|\f|\r(?!\n)")
_CO_OPTIMIZED, _CO_NEWLOCALS = 1, 2
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def compile_plain(code: str, filename: str) -> CodeType | None:
    """The quick way, which builds no syntax tree: indent the text. None if that could change what the code means."""
    if _NEEDS_TREE.search(code):
        return None
    # A tab moves every line equally far, whether it is indented by tabs or by spaces.
    text = f"def {FUNCTION_NAME}():\n{code}".replace("\n", "\n\t")
    try:
        function = _function_in(compile(text + "\n", filename, "exec", dont_inherit=True))
    except SyntaxError:
        return None
    return _unwrapped(function, lines_before=1) if PREDEFINED.isdisjoint(_variables(function)) else None


class Tree:
    """The way that suits any code. Rewrite `function` if need be, then `compile`, and then `finish` the result."""

    def __init__(self, code: str, filename: str) -> None:
        self._code = code
        self._filename = filename
        self.flags = 0
        self.function: ast.FunctionDef | ast.AsyncFunctionDef = ast.parse(f"def {FUNCTION_NAME}(): pass").body[0]  # type: ignore[assignment]
        self.function.body = _parse(code, filename) or self.function.body

    def compile(self) -> CodeType:
        """With every top-level name still a local. Raises `SyntaxError`."""
        module = ast.Module([self.function], [])
        return _function_in(compile(module, self._filename, "exec", flags=self.flags, dont_inherit=True))

    def make_async(self) -> None:
        fields = dict(ast.iter_fields(self.function))
        self.function = ast.copy_location(ast.AsyncFunctionDef(**fields), self.function)

    def finish(self, compiled: CodeType) -> CodeType:
        """If the code could tell, compile again with its top-level names global, but for those that only loops use."""
        if not _FINDS_NAMES.search(self._code) and PREDEFINED.isdisjoint(_variables(compiled)):
            return _unwrapped(compiled, lines_before=0)
        reaches_any = bool(_REACHES_ANY_NAME.search(self._code))
        statements = list(top_level_statements(self.function))
        local = set() if reaches_any else _loop_variables(statements) - PREDEFINED - _looked_up_inside(compiled)
        if "nonlocal" in self._code:  # Python refuses it for a top-level name, but n8n's users have no other way
            declared = (node.names for node in ast.walk(self.function) if isinstance(node, ast.Nonlocal))
            local |= set(compiled.co_cellvars) & set().union(*declared)
        if names := sorted(_variables(compiled) - local):
            for statement in statements:
                if isinstance(statement, ast.AnnAssign):
                    statement.simple = 0  # in a function, only a name in parentheses can be both annotated and global
            self.function.body.insert(0, ast.copy_location(ast.Global(names), self.function))
            compiled = self.compile()
        if reaches_any:  # without these flags, `locals()` is `globals()`, as in a module
            compiled = compiled.replace(co_flags=compiled.co_flags & ~(_CO_OPTIMIZED | _CO_NEWLOCALS))
        return _unwrapped(compiled, lines_before=0)


def top_level_statements(parent: ast.AST) -> Iterator[ast.AST]:
    """The statements below `parent`, at any depth, that are in no function or class of their own."""
    for field in ("body", "handlers", "cases", "orelse", "finalbody"):
        for statement in getattr(parent, field, ()):
            yield statement
            if not isinstance(statement, _SCOPES):
                yield from top_level_statements(statement)


def _parse(code: str, filename: str) -> list[ast.stmt]:
    """The parser takes `return` and `await` anywhere. As in n8n, code may also be indented as a whole."""
    try:
        return ast.parse(code, filename).body
    except IndentationError as error:
        lines_before = code.splitlines()[: (error.lineno or 1) - 1]
        if any(line.strip()[:1] not in ("", "#") for line in lines_before):
            raise
    try:
        return ast.increment_lineno(ast.parse(f"if True:\n{code}", filename), -1).body
    except SyntaxError as error:
        error.lineno = (error.lineno or 2) - 1
        raise


def _loop_variables(statements: list[ast.AST]) -> set[str]:
    """The names that top-level loops assign. Reading a global is nearly as fast as a local, but writing one is not."""
    loops = [statement for statement in statements if isinstance(statement, ast.For | ast.While)]
    targets: list[ast.AST] = []
    for statement in {*loops, *(inner for loop in loops for inner in top_level_statements(loop))}:
        targets += getattr(statement, "targets", None) or [getattr(statement, "target", None) or ast.Pass()]
    names = (node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _looked_up_inside(function: CodeType) -> set[str]:
    """The globals of inner functions and the names in class bodies. Python lists attributes along with them."""
    inner = [constant for constant in function.co_consts if isinstance(constant, CodeType)]
    return {name for code in inner for name in (*code.co_names, *_looked_up_inside(code))}


def _variables(function: CodeType) -> set[str]:
    return {*function.co_varnames, *function.co_cellvars}


def _function_in(module: CodeType) -> CodeType:
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))


def _unwrapped(code: CodeType, *, lines_before: int) -> CodeType:
    """Take the wrapping function out of the line numbers, and out of the names that errors and `repr` show."""
    return code.replace(
        co_firstlineno=code.co_firstlineno - lines_before,
        co_qualname=code.co_qualname.removeprefix(f"{FUNCTION_NAME}.<locals>."),
        co_consts=tuple(
            _unwrapped(constant, lines_before=lines_before) if isinstance(constant, CodeType) else constant
            for constant in code.co_consts
        ),
    )
