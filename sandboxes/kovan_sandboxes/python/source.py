"""Turns a node's code into a program, and rewrites it only if it needs more than Python's own syntax gives."""

import opcode
import re
from types import CodeType
from typing import NamedTuple

from kovan_common import json_text
from kovan_sandboxes.python import rewriting, top_level
from kovan_sandboxes.python.pyodide.names import NAMES

# These show in error messages, which continue-on-fail makes into data, so they are n8n's.
ALL_ITEMS_FILE, PER_ITEM_FILE = "<all_items_task_execution>", "<per_item_task_execution>"
USER_FILES = (ALL_ITEMS_FILE, PER_ITEM_FILE)

_CALLS_DATA = re.compile(r"\b_items?\(")
_ATTRIBUTE = re.compile(r"\.(?<!self\.)([^\W\d]\w*+)(?!\()( *=(?!=))?")
# Code that may read a name in a way that its instructions do not show.
_INDIRECT = re.compile(r"\b(?:eval|exec|globals|locals|vars|dir|class|modules|inspect|query)\b|__|_getframe")
_PLAIN_INPUT = frozenset({"_items", "_item", "items", "item"})
_MOST_SEARCHES = 16
_CO_COROUTINE = 0x80
_LOAD_GLOBAL, _STORE_GLOBAL = opcode.opmap["LOAD_GLOBAL"], opcode.opmap["STORE_GLOBAL"]


class Program(NamedTuple):
    code: CodeType
    uses_pyodide_names: bool

    @property
    def is_async(self) -> bool:
        return bool(self.code.co_flags & _CO_COROUTINE)


def compile_program(code: str, filename: str, *, uses_fields: bool) -> Program:
    """Raises `SyntaxError`."""
    function = top_level.compile_plain(code, filename)
    if function and not (uses_fields or uses_pyodide_names(code, function)):
        return Program(function, False)
    tree = top_level.Tree(code, filename)
    try:
        function = function or tree.compile()
    except SyntaxError:
        if not rewriting.MODULE_OR_ASYNC_SYNTAX.search(code):
            raise
    if function is None or uses_fields or uses_pyodide_names(code, function):
        rewriting.rewrite(tree)
        try:
            function = tree.compile()
        except SyntaxError:  # only the compiler knows for sure whether an `await` is at the top level
            tree.make_async()
            function = tree.compile()
    return Program(tree.finish(function), uses_pyodide_names(code, function))


def uses_pyodide_names(code: str, function: CodeType) -> bool:
    return _reads_global(function, NAMES) or bool(_CALLS_DATA.search(code))


def reads_names_directly(code: str) -> bool:
    return not _INDIRECT.search(code)


def reads_plain_input(function: CodeType) -> bool:
    """Whether it reads its items other than through `_input` and `_json`."""
    return _reads_global(function, _PLAIN_INPUT)


def names_only_read(function: CodeType) -> set[str]:
    """Its globals and attributes, and those of its inner functions. None of them if it sets any global."""
    parts = [function]
    for part in parts:
        parts += (constant for constant in part.co_consts if isinstance(constant, CodeType))
    if any(_STORE_GLOBAL in part.co_code[::2] for part in parts):
        return set()
    return {name for part in parts for name in part.co_names}


def _reads_global(function: CodeType, names: frozenset[str]) -> bool:
    """A code object lists globals and attributes together, so only its instructions tell `items` from `row.items`."""
    for name in names.intersection(function.co_names):
        argument = (function.co_names.index(name) << 1) & 0xFF  # the lowest bit is a flag
        if any(bytes((_LOAD_GLOBAL, argument | flag)) in function.co_code for flag in (0, 1)):
            return True
    return any(_reads_global(part, names) for part in function.co_consts if isinstance(part, CodeType))


def may_use_fields(code: str, items: json_text.Bytes) -> bool:
    """Whether `row.name` may mean a field of the input, which `items` holds as JSON.

    A false alarm costs only time, because the rewritten code treats real attributes as before.
    """
    if ".to_py(" in code or "_query." in code:
        return True
    if not (found := set(_ATTRIBUTE.findall(code))):
        return False
    if len(found) > _MOST_SEARCHES or any(assigned or name in ("json", "length") for name, assigned in found):
        return True
    encoded = bytes(items)
    return any(f'"{name}"'.encode() in encoded for name, _ in found)
