"""Problems of a Python Code node."""

import ast
import sys
import warnings
from collections.abc import Iterator
from importlib.util import find_spec

from kovan.check.findings import Problem
from kovan_sandboxes.protocol.frames import Policy
from kovan_sandboxes.python.imports import Importer
from kovan_sandboxes.python.source import ALL_ITEMS_FILE, LINES_BEFORE_CODE, as_function, compile_program

_NO_NETWORK = "code has no network. Use an HTTP Request node, or `await helpers.httpRequest(...)`"
_NO_PROGRAMS = "code cannot start processes. Use threads, or another node"
_NO_FILES = "code cannot use the host's files. Pass data in items, and use io.BytesIO or io.StringIO"
_DENIED = {
    **dict.fromkeys(("socket", "urllib.request", "http.client", "smtplib", "ftplib", "imaplib"), _NO_NETWORK),
    **dict.fromkeys(("requests", "httpx", "aiohttp", "urllib3"), _NO_NETWORK),
    **dict.fromkeys(("subprocess", "multiprocessing", "os.system", "os.popen"), _NO_PROGRAMS),
    **dict.fromkeys(("tempfile", "open"), _NO_FILES),
    **dict.fromkeys(("js", "pyodide", "micropip"), "it exists only in Pyodide. Use Python's own modules"),
}


def python_problems(code: str, policy: Policy) -> Iterator[Problem]:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile_program(code, ALL_ITEMS_FILE, b"[]")
            tree = ast.parse(as_function(code))
    except SyntaxError as error:
        yield Problem("syntax", error.msg, max((error.lineno or 0) - LINES_BEFORE_CODE, 1))
        return
    except (ValueError, RecursionError, MemoryError):
        yield Problem("syntax", "The code is nested too deeply, or holds a null character")
        return
    importer = Importer(policy.python_stdlib, policy.python_packages)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            parent = f"{node.module}." if isinstance(node, ast.ImportFrom) and node.module else ""
            found = (_import_problem(parent + alias.name, importer, node.lineno) for alias in node.names)
            yield from dict.fromkeys(filter(None, found))
        elif isinstance(node, ast.Call) and (called := _dotted_name(node.func)) in ("open", "os.system", "os.popen"):
            yield Problem("built-in", f"{called}() fails: {_DENIED[called]}", node.lineno - LINES_BEFORE_CODE)


def _import_problem(module: str, importer: Importer, line: int) -> Problem | None:
    name, line = module.partition(".")[0], line - LINES_BEFORE_CODE
    if denied := next((each for each in _DENIED if f"{module}.".startswith(f"{each}.")), None):
        return Problem("module", f"'{denied}' is of no use: {_DENIED[denied]}", line)
    is_standard = name in sys.stdlib_module_names
    lacks = [] if importer.allows(module) else ["allowed"]
    lacks += [] if is_standard or find_spec(name) else ["installed"]
    if not lacks:
        return None
    allow = None if importer.allows(module) else ("python_stdlib" if is_standard else "python_packages", name)
    return Problem("module", f"'{name}' is not {' and not '.join(lacks)}", line, allow)


def _dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
