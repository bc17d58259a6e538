"""Problems of a Python Code node."""

import ast
import textwrap
import warnings
from collections.abc import Iterator

from kovan.check.findings import Load, Problem
from kovan.check.live_python import LiveCode
from kovan.check.python_imports import Needs
from kovan_runner.config import Tenant
from kovan_sandboxes.python.backports import newer_syntax_hint
from kovan_sandboxes.python.source import ALL_ITEMS_FILE, compile_program, may_use_fields
from kovan_sandboxes.python.top_level import PREDEFINED, Tree, top_level_statements


def python_problems(code: str, tenant: Tenant) -> Iterator[Problem | Load]:
    code, needs = code.removeprefix("\N{BYTE ORDER MARK}"), Needs(tenant)
    try:
        with warnings.catch_warnings(action="ignore"):
            compile_program(code, ALL_ITEMS_FILE, uses_fields=may_use_fields(code, b"[]"))
            tree = Tree(code, ALL_ITEMS_FILE).function
            differences = [*_changed_strings(code, tree), *_changed_scopes(tree)]
        live = LiveCode(tree.body, needs.import_failure)
    except SyntaxError as error:
        if newer := newer_syntax_hint(error):  # n8n's runner has Python 3.13
            yield Problem("syntax", f"{error.msg}. {newer}", error.lineno or 1)
        else:
            yield Problem("syntax", error.msg, error.lineno or 1, fails_on_n8n=True)
        return
    except (ValueError, RecursionError, MemoryError):
        yield Problem("syntax", "The code is nested too deeply, or holds a null character", fails_on_n8n=True)
        return
    lines = {getattr(node, "lineno", None) for node in live.nodes}
    # Each part of an f-string, and each name of an import, may give the same finding.
    yield from dict.fromkeys([*(each for each in differences if each.line in lines), *needs.of(live)])


def _changed_strings(code: str, tree: ast.AST) -> Iterator[Problem]:
    """n8n makes a function of the code by indenting its text, and so the insides of its strings too."""
    try:
        in_n8n = ast.parse("def node():\n" + textwrap.indent(code, "    ")).body[0]
    except SyntaxError:
        return
    for ours, theirs in zip(_strings(tree), _strings(in_n8n), strict=False):
        if ours.value != theirs.value:
            yield Problem("differs", "This string stays as typed. n8n adds four spaces to its later lines", ours.lineno)


def _strings(tree: ast.AST) -> list[ast.Constant]:
    """The strings that are used as values. One that is a statement of its own is a docstring or a comment."""
    alone = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in alone)
    return [node for node in constants if isinstance(node.value, str | bytes)]


def _changed_scopes(tree: ast.AST) -> Iterator[Problem]:
    """In n8n, top-level names are a function's locals."""
    statements = list(top_level_statements(tree))
    targets = (
        part for each in statements for part in getattr(each, "targets", [getattr(each, "target", None)]) if part
    )
    bound = {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    bound -= {name for statement in statements if isinstance(statement, ast.Global) for name in statement.names}
    for node in ast.walk(tree):
        if isinstance(node, ast.Global) and (names := ", ".join(name for name in node.names if name in bound)):
            yield Problem("differs", f"`global` reaches the top-level {names}. In n8n it does not", node.lineno)
        elif isinstance(node, ast.Call) and (called := _dotted_name(node.func)) in ("exec", "globals"):
            yield Problem("differs", f"{called}() shares the top-level names. In n8n it does not", node.lineno)
    unbound = set(PREDEFINED)
    for statement in statements:
        if isinstance(statement, ast.Assign):
            assigned = unbound.intersection(map(_dotted_name, statement.targets))
            unbound -= assigned
            for name in assigned & {node.id for node in ast.walk(statement.value) if isinstance(node, ast.Name)}:
                yield Problem("differs", f"{name} is read before it is assigned. In n8n that fails", statement.lineno)


def _dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
