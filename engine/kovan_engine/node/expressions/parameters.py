"""A node's parameters: compiled once for the workflow, and evaluated once for each run of the node."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from kovan_engine.errors import ExpressionError
from kovan_engine.model.values.kinds import truthy
from kovan_engine.model.values.text import to_text
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.plain_paths import NeedsSandbox, PlainPath, Scope, parse_path
from kovan_engine.node.expressions.sandboxed import Job, Sandboxed
from kovan_engine.node.expressions.templates import Filled, Template, in_form, is_template, parse_template

Path = str | tuple[str | int, ...]

_ABSENT: Any = object()


@dataclass(frozen=True, slots=True, eq=False)
class _Slot:
    """Where a template stood."""

    template: Template
    paths: tuple[PlainPath, ...] | None  # None if any of its code needs the sandbox
    first_item: bool
    nested: bool


class _Fields(dict[str, Any]):
    """An object with a template somewhere in it. All other parts of the parameters are shared between items."""


class _Elements(list[Any]):
    """A list with a template somewhere in it."""


_VARYING = (_Slot, _Fields, _Elements)


def compile_parameters(parameters: Mapping[str, Any], first_item: Collection[str] | Literal[True] = ()) -> "Parameters":
    """`first_item` has the dotted names of the parameters that the node reads for item 0 alone."""
    return Parameters({name: _compile(value, name, first_item, nested=False) for name, value in parameters.items()})


class Parameters:
    def __init__(self, tree: dict[str, Any]) -> None:
        self._tree = _Fields(tree) if _varies(tree.values()) else tree
        self._slots = list(_slots(self._tree))
        self.uses_sandbox = any(slot.paths is None for slot in self._slots)
        self._parts: dict[Path, Any] = {}
        self._sandboxed = Sandboxed([slot.template for slot in self._slots])

    def is_constant(self, path: Path = ()) -> bool:
        return not isinstance(self._part(path), _VARYING)

    async def evaluate(
        self, call: Call, *, indexes: range | None = None, variables: Mapping[str, Any] | None = None
    ) -> "Values":
        """Evaluate for `indexes`, by default every item. With no items, item 0 can still be read."""
        indexes = range(call.count) if indexes is None else indexes
        if not self._slots:
            return Values(self, indexes, {})
        every = Scope(call, indexes or range(1), variables or {})
        first = Scope(call, range(1), every.variables)
        scopes = {slot: first if slot.first_item else every for slot in self._slots}
        columns = await call.compute(lambda: _read_plainly(scopes), len(indexes))
        if rest := [slot for slot in self._slots if slot not in columns]:
            jobs = [Job(slot.template, scopes[slot].indexes, not slot.nested) for slot in rest]
            for slot, parts in zip(rest, await self._sandboxed.evaluate(jobs, call, every.variables), strict=True):
                columns[slot] = slot.template.join(parts)
        return Values(self, indexes, columns)

    def _part(self, path: Path) -> Any:
        if path not in self._parts:
            part: Any = self._tree
            for step in path.split(".") if isinstance(path, str) else path:
                if isinstance(part, list):
                    part = part[int(step)] if int(step) < len(part) else _ABSENT
                else:
                    part = part.get(step, _ABSENT) if isinstance(part, dict) else _ABSENT
            self._parts[path] = part
        return self._parts[path]


class Values:
    """The parameters as each item sees them. Results are shared: copy before changing one."""

    def __init__(self, parameters: Parameters, indexes: range, columns: dict[_Slot, list[Any]]) -> None:
        self._parameters = parameters
        self._indexes = indexes
        self._columns = columns

    @cached_property
    def failed(self) -> bool:
        """Whether any template failed for any item."""
        return any(ExpressionError in set(map(type, column)) for column in self._columns.values())

    def renumbered(self) -> "Values":
        """The same values, with the first of their items as item 0."""
        return Values(self._parameters, range(len(self._indexes)), self._columns)

    def get(self, path: Path, index: int = 0, default: Any = None) -> Any:
        """The parameter for one item. Raises the `ExpressionError` of any template in it that failed for that item."""
        part = self._parameters._part(path)
        return default if part is _ABSENT else self._fill(part, index - self._indexes.start)

    def text(self, path: Path, index: int = 0) -> str:
        """`get`, as JavaScript's `String` writes it."""
        return to_text(self.get(path, index))

    def is_on(self, path: Path, index: int = 0) -> bool:
        """`get`, by JavaScript's rules of truth."""
        return truthy(self.get(path, index))

    def column(self, path: Path, default: Any = None) -> list[Any]:
        """The parameter for every item. Where it failed, the list holds the `ExpressionError`."""
        part, count = self._parameters._part(path), len(self._indexes)
        if not isinstance(part, _VARYING):
            return [default if part is _ABSENT else part] * count
        if isinstance(part, _Slot):
            return self._columns[part] * count if part.first_item or not count else self._columns[part]
        return [self._fill_or_fail(part, position) for position in range(count)]

    def _fill_or_fail(self, part: Any, position: int) -> Any:
        try:
            return self._fill(part, position)
        except ExpressionError as error:
            return error

    def _fill(self, part: Any, position: int) -> Any:
        kind = type(part)
        if kind is _Slot:
            value = self._columns[part][0 if part.first_item else position]
            if type(value) is ExpressionError:
                # Items may share one error object, and each raise would add to its traceback.
                raise value.with_traceback(None)
            return value
        if kind is _Fields:
            return {key: self._fill(inner, position) for key, inner in part.items()}
        if kind is _Elements:
            return [self._fill(inner, position) for inner in part]
        return part


def _read_plainly(scopes: dict[_Slot, Scope]) -> dict[_Slot, list[Any]]:
    """The columns of those templates that turn out to need no sandbox."""
    columns = {}
    for slot, scope in scopes.items():
        if slot.paths is not None:
            with suppress(NeedsSandbox):
                columns[slot] = slot.template.join(
                    [in_form(path.read(scope), slot.template.form) for path in slot.paths]
                )
    return columns


def _compile(value: Any, name: str, once: Collection[str] | Literal[True], *, nested: bool = True) -> Any:
    once = True if once is True or name in once else once
    if isinstance(value, dict):
        fields = {key: _compile(inner, f"{name}.{key}", once) for key, inner in value.items()}
        return _Fields(fields) if _varies(fields.values()) else fields
    if isinstance(value, list):
        elements = [_compile(inner, name, once) for inner in value]
        return _Elements(elements) if _varies(elements) else elements
    if not is_template(value) and not isinstance(value, Filled):
        return value
    template = parse_template(value)
    if not template.codes:
        return template.texts[0]
    paths = tuple(path for code in template.codes if (path := parse_path(code)))
    return _Slot(template, paths if len(paths) == len(template.codes) else None, once is True, nested)


def _varies(parts: Collection[Any]) -> bool:
    return any(isinstance(part, _VARYING) for part in parts)


def _slots(part: Any) -> Iterator[_Slot]:
    if isinstance(part, _Slot):
        yield part
    elif isinstance(part, (_Fields, _Elements)):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _slots(inner)
