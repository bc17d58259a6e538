"""Problems of a Python Code node."""

import ast
import sys
import textwrap
import warnings
from collections.abc import Iterator
from importlib.util import find_spec

from kovan.check.findings import Problem
from kovan_sandboxes.protocol.frames import Policy
from kovan_sandboxes.python.imports import Importer
from kovan_sandboxes.python.source import ALL_ITEMS_FILE, compile_program
from kovan_sandboxes.python.top_level import PREDEFINED, Tree, top_level_statements

_NO_NETWORK = "code has no network. List its hosts in KOVAN_NETWORK, or use `await helpers.httpRequest(...)`"
_NO_PROGRAMS = "code cannot start processes. Use threads, or another node"
_NO_FILES = "code cannot use the host's files. Pass data in items, and use io.BytesIO or io.StringIO"
_DENIED = {
    **dict.fromkeys(("socket", "urllib.request", "http.client", "smtplib", "ftplib", "imaplib"), _NO_NETWORK),
    **dict.fromkeys(("requests", "httpx", "aiohttp", "urllib3"), _NO_NETWORK),
    **dict.fromkeys(("subprocess", "multiprocessing", "os.system", "os.popen"), _NO_PROGRAMS),
    **dict.fromkeys(("tempfile", "open"), _NO_FILES),
    **dict.fromkeys(("js", "pyodide", "micropip"), "it exists only in Pyodide. Use Python's own modules"),
}
_THREADS = ("multiprocessing.pool.ThreadPool", "multiprocessing.dummy")


def python_problems(code: str, policy: Policy, *, may_connect: bool = False) -> Iterator[Problem]:
    code = code.removeprefix("\N{BYTE ORDER MARK}")
    try:
        with warnings.catch_warnings(action="ignore"):
            compile_program(code, ALL_ITEMS_FILE, b"[]")
            tree = Tree(code, ALL_ITEMS_FILE).function
            differences = [*_changed_strings(code, tree), *_changed_scopes(tree)]
    except SyntaxError as error:
        yield Problem("syntax", error.msg, error.lineno or 1)
        return
    except (ValueError, RecursionError, MemoryError):
        yield Problem("syntax", "The code is nested too deeply, or holds a null character")
        return
    yield from dict.fromkeys(differences)  # each part of an f-string gives the same one
    importer = Importer(policy.python_stdlib, policy.python_packages)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            parent = f"{node.module}." if isinstance(node, ast.ImportFrom) and node.module else ""
            found = (_import_problem(parent + alias.name, importer, node.lineno, may_connect) for alias in node.names)
            yield from dict.fromkeys(filter(None, found))
        elif isinstance(node, ast.Call) and (called := _dotted_name(node.func)) in ("open", "os.system", "os.popen"):
            yield Problem("built-in", f"{called}() fails: {_DENIED[called]}", node.lineno)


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
    """All but those that stand alone, as docstrings and comments do."""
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


def _import_problem(module: str, importer: Importer, line: int, may_connect: bool) -> Problem | None:
    name = module.partition(".")[0]
    denied = next((each for each in _DENIED if f"{module}.".startswith(f"{each}.")), None)
    if denied and not module.startswith(_THREADS) and not (may_connect and _DENIED[denied] is _NO_NETWORK):
        return Problem("module", f"'{denied}' is of no use: {_DENIED[denied]}", line)
    is_standard = name in sys.stdlib_module_names
    lacks = [] if importer.allows(module) else ["allowed"]
    lacks += [] if is_standard or find_spec(name) else ["installed"]
    if not lacks and name in ("numpy", "pandas"):
        return Problem("differs", f"A {name} value in the result is a JSON value. n8n makes most of them text", line)
    if not lacks:
        return None
    allow = None if importer.allows(module) else ("python_stdlib" if is_standard else "python_packages", name)
    return Problem("module", f"'{name}' is not {' and not '.join(lacks)}", line, allow)


def _dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
