"""The `restricted` dialect: RestrictedPython as a second fence, inside the kernel's."""

import ast
import builtins
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

from RestrictedPython import Guards
from RestrictedPython.transformer import RestrictingNodeTransformer

from kovan_sandboxes.protocol.frames import Policy
from kovan_sandboxes.python import backports, fields, source, top_level
from kovan_sandboxes.python.imports import Importer, NotAllowed
from kovan_sandboxes.python.pyodide.names import NAMES
from kovan_sandboxes.python.rewriting import CALLED_FORMS

# What `*` means in this dialect. With `os`, `sys` or `operator`, code would step round the fence.
_COMPUTING_MODULES = """base64 binascii bisect calendar cmath collections copy csv datetime decimal difflib fractions
    hashlib heapq hmac html itertools json math random re secrets statistics struct textwrap time unicodedata
    urllib.parse uuid zlib zoneinfo"""
_MORE_BUILTINS = """all any ascii bin bytearray bytes dict enumerate filter format frozenset iter list map max min next
    reversed set sorted sum tuple zip"""
_OWN_NAMES = NAMES | {top_level.FUNCTION_NAME, "_items", "_item", "_query"}
_IN_PLACE: dict[str, Callable[[Any, Any], Any]] = {
    "+=": operator.iadd, "-=": operator.isub, "*=": operator.imul, "/=": operator.itruediv, "//=": operator.ifloordiv,
    "%=": operator.imod, "**=": operator.ipow, "<<=": operator.ilshift, ">>=": operator.irshift, "|=": operator.ior,
    "^=": operator.ixor, "&=": operator.iand, "@=": operator.imatmul,
}  # fmt: skip
_safer_getattr: Callable[..., Any] = Guards.safer_getattr


class _Policy(RestrictingNodeTransformer):
    def error(self, node: ast.AST, info: str) -> None:
        refusal = NotInDialect(f"The restricted dialect (python_dialect) refuses this: {info}")
        refusal.lineno = getattr(node, "lineno", None)
        raise refusal

    def check_name(self, node: Any, name: str | None, allow_magic_methods: bool = False) -> None:
        if name not in _OWN_NAMES or name in CALLED_FORMS.values():
            super().check_name(node, name, allow_magic_methods)

    def visit_Name(self, node: ast.Name) -> Any:
        """`print` is the node's own, and needs no collector."""
        is_print = node.id in ("print", "printed") and isinstance(node.ctx, ast.Load)
        return node if is_print else super().visit_Name(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        """Allow `totals[key] += 1`. An item is read unguarded anyway, and the write goes through `_write_`."""
        return (
            self.node_contents_visit(node) if isinstance(node.target, ast.Subscript) else super().visit_AugAssign(node)
        )


class NotInDialect(SyntaxError):
    """Code that Python has and this dialect lacks."""

    def __str__(self) -> str:
        return str(self.msg)


class _Defined:
    """The base of users' classes. Only their instances, and containers, may be written to."""


def compile_program(code: str, filename: str) -> source.Program:
    tree = top_level.Tree(code, filename)
    tree.function = ast.fix_missing_locations(_Policy().visit(tree.function))
    function = tree.compile()
    return source.Program(tree.finish(function), source.uses_pyodide_names(code, function))


def builtins_for(policy: Policy) -> dict[str, Any]:
    stdlib = _COMPUTING_MODULES.split() if "*" in policy.python_stdlib else policy.python_stdlib
    guards = _Guards(Importer(stdlib, policy.python_packages))
    return {
        **{name: value for name, value in Guards.safe_builtins.items() if name not in ("setattr", "delattr")},
        **{name: getattr(builtins, name) for name in _MORE_BUILTINS.split()},
        **backports.BUILTINS,
        "__import__": guards.import_statement,
        "__metaclass__": _define_class,
        "_getattr_": guards.read,
        "_getitem_": operator.getitem,
        "_getiter_": iter,
        "_write_": _writable,
        "_apply_": operator.call,
        "_inplacevar_": lambda sign, left, right: _IN_PLACE[sign](left, right),
        "_unpack_sequence_": Guards.guarded_unpack_sequence,
        "_iter_unpack_sequence_": Guards.guarded_iter_unpack_sequence,
    }


class _Guards:
    """Keeps code from reaching a module through another, as in `json.codecs.sys`."""

    def __init__(self, importer: Importer) -> None:
        self._importer = importer

    def read(self, value: Any, name: str) -> Any:
        return self._checked(_safer_getattr(value, name, getattr=lambda *_: fields.read_field(value, name)))

    def import_statement(self, name: str, globals: Any, locals: Any, fromlist: Any, level: int) -> ModuleType:
        module = self._importer.import_statement(name, globals, locals, fromlist, level)
        for member in fromlist or ():
            self._checked(getattr(module, member, None))
        return module

    def _checked(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and not self._importer.allows(value.__name__):
            raise NotAllowed(f"The module '{value.__name__}' is not allowed in the restricted dialect (python_dialect)")
        return value


def _define_class(name: str, bases: tuple[type, ...], members: dict[str, Any]) -> type:
    return type(name, (*bases, _Defined), members)


def _writable(value: Any) -> Any:
    if isinstance(value, dict | list | bytearray | _Defined):
        return fields.writable_fields(value)
    raise TypeError(f"The restricted dialect (python_dialect) cannot change a {type(value).__name__}")
