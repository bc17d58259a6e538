"""Code that only reads a field, such as `$json.a[0]` or `$('Node').item.json.b`, needs no sandbox."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kovan_common.view.errors import DeadEnd, ViewError
from kovan_engine.errors import ExpressionError
from kovan_engine.model.values.kinds import UNDEFINED, is_index, is_nullish
from kovan_engine.model.values.paths import member
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.inputs import file_facts

_NAME = r"[A-Za-z_$][A-Za-z0-9_$]*"
_QUOTED = r"""(?:"[^"\\\n\r]*"|'[^'\\\n\r]*')"""
_STEP = re.compile(rf"\s*(?:\??\.\s*({_NAME})|(?:\?\.)?\[\s*({_QUOTED}|0|[1-9][0-9]{{0,8}})\s*\])", re.ASCII)
_ROOT = re.compile(
    rf"\s*(?:(?:\$input|\$\(\s*(?P<node>{_QUOTED})\s*\))\s*\.(?P<pick>item\b(?!\$)|first\(\)|last\(\))|(?P<name>{_NAME}))",
    re.ASCII,
)
_INHERITED = re.compile(
    r"__\w+__|constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String|valueOf"
)
_LITERALS = {"true": True, "false": False, "null": None}
_NODE_VARIABLES = ("$response", "$request", "$pageCount")

Column = list[Any]


@dataclass(slots=True)
class Scope:
    """What a template is evaluated against."""

    call: Call
    indexes: range  # of the items to evaluate for
    variables: Mapping[str, Any]  # the names that the node adds, such as `$response`


class NeedsSandbox(Exception):
    """The path met something that only JavaScript can answer for, such as a method of a string."""


@dataclass(frozen=True, slots=True)
class PlainPath:
    root: Callable[[Scope], Column]
    steps: tuple[str, ...]

    def read(self, scope: Scope) -> Column:
        """The value for each item of the scope. Raises `NeedsSandbox`."""
        try:
            column = self.root(scope)
        except ViewError as error:
            return [_failure(error)] * len(scope.indexes)
        for key in self.steps:
            try:
                column = [value.get(key, UNDEFINED) for value in column]
            except AttributeError:
                column = [_step(value, key) for value in column]
        return column


def parse_path(code: str) -> PlainPath | None:
    if not (root := _ROOT.match(code)):
        return None
    steps, position = [], root.end()
    while step := _STEP.match(code, position):
        steps.append(step[1] or (step[2] if step[2].isdigit() else step[2][1:-1]))
        position = step.end()
    if code[position:].strip(" \t\r\n") or any(map(_INHERITED.fullmatch, steps)):
        return None
    match root["name"], steps:
        case "$json", _:
            return PlainPath(_current_fields, tuple(steps))
        case "$binary", _:
            return PlainPath(lambda scope: list(map(file_facts, _current_items(scope))), tuple(steps))
        case "$itemIndex", []:
            return PlainPath(lambda scope: list(scope.indexes), ())
        case "$node", [node, "json" | "data", *rest]:
            return PlainPath(lambda scope: _positional(scope, node), ("json", *rest))
        case ("$workflow", ["id" | "name"]) | ("$execution", ["id" | "mode" | "resumeUrl"]) | ("$runIndex", []):
            return PlainPath(lambda scope: [scope.call.view.facts()] * len(scope.indexes), (root["name"][1:], *steps))
        case "$vars", [_]:
            return PlainPath(lambda scope: [scope.call.view.variables()] * len(scope.indexes), tuple(steps))
        case name, [] if name in _LITERALS:
            return PlainPath(lambda scope: [_LITERALS[name]] * len(scope.indexes), ())
        case None, ["json", *_]:
            return PlainPath(_picker(root["node"] and root["node"][1:-1], root["pick"]), tuple(steps))
        case name, _ if name in _NODE_VARIABLES:
            return PlainPath(lambda scope: [scope.variables.get(name, UNDEFINED)] * len(scope.indexes), tuple(steps))
    return None


def _step(value: Any, key: str) -> Any:
    if type(value) is ExpressionError:
        return value
    # Reading from null throws a TypeError, which n8n's templates swallow: the result is undefined.
    if isinstance(value, dict) or is_nullish(value) or key == "length" or is_index(key):
        return member(value, key)
    raise NeedsSandbox


def _picker(node: str | None, pick: str) -> Callable[[Scope], Column]:
    def read(scope: Scope) -> Column:
        # With `binaryMode` combined, expressions see items in another shape, which only the sandbox builds.
        if scope.call.workflow.settings.get("binaryMode") == "combined" or node == "":
            raise NeedsSandbox
        if pick == "item":
            return list(_current_items(scope)) if node is None else _paired(scope, node)
        items = scope.call.main_items if node is None else scope.call.view.output(node)
        if not items:
            raise NeedsSandbox
        return [items[0 if pick == "first()" else -1]] * len(scope.indexes)

    return read


def _current_items(scope: Scope) -> Sequence[dict[str, Any]]:
    if scope.indexes.stop > len(scope.call.main_items):
        raise NeedsSandbox
    return scope.call.main_items[scope.indexes.start : scope.indexes.stop]


def _current_fields(scope: Scope) -> Column:
    return [item["json"] for item in _current_items(scope)]


def _paired(scope: Scope, node: str) -> Column:
    found = scope.call.view.paired(node, scope.indexes.start, len(scope.indexes))
    return [_failure(item) if isinstance(item, ViewError) else item for item in found]


def _positional(scope: Scope, node: str) -> Column:
    column = list(scope.call.view.positional(node, scope.indexes.start, len(scope.indexes)))
    for index in scope.indexes[len(column) :]:
        try:
            column += scope.call.view.positional(node, index, 1)
        except ViewError as error:
            column.append(_failure(error))
    return column


def _failure(error: ViewError) -> Any:
    return UNDEFINED if isinstance(error, DeadEnd) else ExpressionError(error.message, error.description)
