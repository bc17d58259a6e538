"""What a Python Code node needs of its runner: modules, packages, connections and files."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder

from kovan.check.findings import Load, Problem
from kovan.check.live_python import Import, LiveCode
from kovan_common.network.addresses import host_allowed
from kovan_runner.config import Tenant
from kovan_sandboxes.confinement.readable import package_folders
from kovan_sandboxes.python.imports import Importer

_CONNECTING = """socket urllib.request http.client xmlrpc.client smtplib ftplib imaplib poplib requests httpx aiohttp
    urllib3 websockets psycopg psycopg2 pg8000 pymysql mysql pymongo redis boto3 paramiko openai anthropic
    googleapiclient yfinance youtube_transcript_api"""
_STARTING = ("subprocess", "multiprocessing", "os.system", "os.popen", "concurrent.futures.ProcessPoolExecutor")
_THREADS = ("multiprocessing.pool.ThreadPool", "multiprocessing.dummy")
_PYODIDE = ("js", "pyodide", "micropip")
_NO_PROGRAMS = "code cannot start processes. Use threads, or another node"
# Methods for which pandas imports one of these packages.
_PANDAS_NEEDS = {
    **dict.fromkeys(("to_excel", "ExcelWriter"), ("openpyxl", "xlsxwriter")),
    **dict.fromkeys(("to_parquet", "read_parquet"), ("pyarrow", "fastparquet")),
    "read_excel": ("openpyxl",),
    "read_html": ("lxml", "html5lib"),
    "to_markdown": ("tabulate",),
}
_HOST = re.compile(r"https?://([a-z0-9-]+(?:\.[a-z0-9-]+)+)(?![\w.-])", re.IGNORECASE)
_MOST_HOSTS = 5


class Needs:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._importer = Importer(tenant.policy.python_stdlib, tenant.policy.python_packages)

    def import_failure(self, statement: Import) -> type[ImportError] | None:
        for module, _ in _imported(statement):
            if not self._importer.allows(module):
                return ImportError
            if not _is_installed(module.partition(".")[0]):
                return ModuleNotFoundError
        return None

    def of(self, live: LiveCode) -> Iterator[Problem | Load]:
        imports = [node for node in live.nodes if isinstance(node, Import)]
        uses_pandas = any(module == "pandas" for node in imports for module, _ in _imported(node))
        for node in live.nodes:
            if isinstance(node, Import):
                found = (each for pair in _imported(node) for each in self._of_import(*pair, node.lineno, live))
                yield from (each for each in found if not (isinstance(each, Load) and node in live.optional))
            elif isinstance(node, ast.Call):
                yield from self._of_call(node, uses_pandas=uses_pandas)

    def _of_import(self, module: str, member: str | None, line: int, live: LiveCode) -> Iterator[Problem | Load]:
        name, whole = module.partition(".")[0], f"{module}.{member}" if member else module
        is_standard, is_allowed = name in sys.stdlib_module_names, self._importer.allows(module)
        if not name or name in _PYODIDE:
            why = f"'{name}' exists only in Pyodide. Use Python's own modules" if name else "A node is in no package"
            yield Problem("module", why, line, fails_on_n8n=True)
            return
        if (starting := _within(whole, _STARTING)) and not _within(whole, _THREADS):
            yield Problem("module", f"'{starting}' is of no use: {_NO_PROGRAMS}", line, fails_on_n8n=not is_allowed)
            return
        if connecting := _within(whole, _CONNECTING.split()):
            yield from self._of_connections(connecting, line, live, is_allowed=is_allowed)
        if name == "tempfile" and not self._tenant.policy.scratch_mib:
            yield Problem("module", f"'tempfile' needs a scratch folder: {self._tenant.setting('scratch_mib')}", line)
        if lacks := ["allowed"] * (not is_allowed) + ["installed"] * (not _is_installed(name)):
            allow = None if is_allowed else ("python_stdlib" if is_standard else "python_packages", name)
            message = f"'{name}' is not {' and not '.join(lacks)}"
            yield Problem(
                "module", message, line, allow, ("pip", whole) if "installed" in lacks else None, not is_allowed
            )
            return
        if name in ("numpy", "pandas"):
            yield Problem("differs", f"A {name} value in the result is a JSON value. n8n makes most of them text", line)
        statement = f"from {module} import {member}" if member else f"import {module}"
        yield Load("python", "" if is_standard else name, statement, line)

    def _of_connections(self, module: str, line: int, live: LiveCode, *, is_allowed: bool) -> Iterator[Problem]:
        texts = (node.value for node in live.nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
        hosts = sorted({host.lower() for text in texts for host in _HOST.findall(text)})
        setting, granted = self._tenant.setting("network"), self._tenant.network
        if not granted:
            named = f" It names {', '.join(hosts[:_MOST_HOSTS])}." if hosts else ""
            message = f"'{module}' needs the network grant: code has no network until {setting} lists its hosts.{named}"
            yield Problem("module", message, line, fails_on_n8n=not is_allowed)
        elif "*" not in granted and (unlisted := [host for host in hosts if not host_allowed(host, 443, granted)]):
            yield Problem(
                "unsure", f"It names {', '.join(unlisted[:_MOST_HOSTS])}, which {setting} does not list", line
            )

    def _of_call(self, call: ast.Call, *, uses_pandas: bool) -> Iterator[Problem]:
        match call:
            case ast.Call(ast.Attribute(ast.Name("os"), "system" | "popen" as name)):
                yield Problem("built-in", f"os.{name}() fails: {_NO_PROGRAMS}", call.lineno)
            case ast.Call(ast.Name("open"), [ast.Constant(str(path)), *_]) if path[:1] == "/" and path[:5] != "/dev/":
                message = "open() fails: code cannot use the host's files. A relative path is in its scratch folder"
                yield Problem("built-in", message, call.lineno, fails_on_n8n=True)  # n8n's runner has no `open`
            case ast.Call(ast.Attribute(attr=method)) if uses_pandas and method in _PANDAS_NEEDS:
                if not any(map(_is_installed, choices := _PANDAS_NEEDS[method])):
                    message = f"pandas' {method} needs '{choices[0]}', which is not installed"
                    yield Problem("module", message, call.lineno, install=("pip", choices[0]))


def _imported(statement: Import) -> list[tuple[str, str | None]]:
    """Each module, with the member that is taken from it. A relative import's module starts with a dot."""
    if isinstance(statement, ast.Import):
        return [(alias.name, None) for alias in statement.names]
    module = "." * statement.level + (statement.module or "")
    return [(module, None if alias.name == "*" else alias.name) for alias in statement.names if module != "__future__"]


def _within(name: str, modules: Iterable[str]) -> str | None:
    return next((module for module in modules if f"{name}.".startswith(f"{module}.")), None)


@cache
def _is_installed(package: str) -> bool:
    """Where sandboxes look for modules, which leaves out the folder in which this command was started."""
    return package in sys.stdlib_module_names or PathFinder.find_spec(package, list(package_folders())) is not None
