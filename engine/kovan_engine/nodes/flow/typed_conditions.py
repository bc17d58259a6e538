"""The conditions of If 2, Filter 2 and Switch 3, which convert both sides to a declared type."""

import operator
from collections.abc import Callable
from datetime import tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from kovan_engine.model.values.comparison import less, less_or_equal, strict_equal
from kovan_engine.model.values.conversion import ConversionError, convert
from kovan_engine.model.values.kinds import type_of
from kovan_engine.model.values.text import trim
from kovan_engine.node import UNDEFINED, Call, NodeError, NodeType, Unsupported, Values, is_nullish, to_text, truthy
from kovan_engine.nodes.flow.conditions import Group, Indexes, Outcome, attempts, cells, match_patterns

Test = Callable[[Any, Any], bool]

_INVALID: Any = object()
_REGEX = ("regex", "notRegex")


def _negated(test: Test) -> Test:
    return lambda left, right: not test(left, right)


def _exists(left: Any, _: Any) -> bool:
    return not is_nullish(left) and left == left


def _same(left: Any, right: Any) -> bool:
    return left is right if is_nullish(left) else strict_equal(left, right)


def _of_length(test: Test) -> Test:
    return lambda left, right: test(len(left), right)


def _of_dates(test: Test) -> Test:
    return lambda left, right: not is_nullish(left) and not is_nullish(right) and test(left, right)


def _holds(left: list[Any], right: Any) -> bool:
    return any(_same(element, right) for element in left)


def _with_negations(tests: dict[str, Test]) -> dict[str, Test]:
    return tests | {f"not{name[0].upper()}{name[1:]}": _negated(test) for name, test in tests.items()}


_ORDER: dict[str, Test] = {
    "gt": lambda left, right: less(right, left),
    "lt": less,
    "gte": lambda left, right: less_or_equal(right, left),
    "lte": less_or_equal,
}
_SCALAR = _with_negations({"equals": _same, "empty": _negated(_exists)})
_SIZED = _with_negations({"empty": lambda left, _: not left})
_LENGTHS = _with_negations({"equals": _same}) | _ORDER
_DATES = {"equals": operator.eq, "notEquals": operator.ne, "after": operator.gt, "before": operator.lt}
_DATES |= {"afterOrEquals": operator.ge, "beforeOrEquals": operator.le}
_TEXTS: dict[str, Test] = {"equals": operator.eq, "contains": operator.contains}
_TEXTS |= {"startsWith": str.startswith, "endsWith": str.endswith}
_TESTS: dict[str, dict[str, Test]] = {
    "string": _SIZED | _with_negations(_TEXTS),
    "number": _SCALAR | _ORDER,
    "boolean": _SCALAR | {"true": lambda left, _: bool(left), "false": lambda left, _: not left},
    "dateTime": _SCALAR | {name: _of_dates(test) for name, test in _DATES.items()},
    "array": _SIZED
    | _with_negations({"contains": _holds})
    | {f"length{name[0].upper()}{name[1:]}": _of_length(test) for name, test in _LENGTHS.items()},
    "object": _SIZED,
}
_EVERY_TYPE = _with_negations({"exists": _exists})

# Values of these types need no conversion, and Python's own operators then give JavaScript's answers.
_READY_TYPES: dict[str, set[type]] = {"string": {str}, "number": {int, float}, "boolean": {bool}}
_READY_TESTS: dict[str, Test] = {"equals": operator.eq, "notEquals": operator.ne}
_READY_NUMBER_TESTS: dict[str, Test] = {"gt": operator.gt, "lt": operator.lt, "gte": operator.ge, "lte": operator.le}


def typed_group(owner: NodeType, path: str, parameter: Any) -> Group:
    """The conditions that `parameter`, at `path` in the owner's parameters, holds."""
    if not isinstance(parameter, dict):
        raise Unsupported(f"{path} must be a list of conditions, not an expression. Put expressions in its values.")
    if "conditions" not in parameter:
        return Group([], needs_all=True)
    combinator = parameter.get("combinator") or "and"
    if combinator not in ("and", "or"):
        raise Unsupported(f"the combinator {combinator!r} is not supported. Use one of: and, or.")
    conditions = [TypedCondition(path, number, each["operator"]) for number, each in enumerate(parameter["conditions"])]
    owner.uses_sandbox |= any(condition.operation in _REGEX for condition in conditions)
    return Group(conditions, needs_all=combinator == "and")


class TypedCondition:
    def __init__(self, group_path: str, number: int, chosen: dict[str, Any]) -> None:
        self.number = number
        self.kind: str = chosen["type"]
        self.right_kind: str = chosen.get("rightType") or self.kind
        self.operation: str = chosen["operation"]
        self.single = bool(chosen.get("singleValue"))
        self.is_regex = self.kind == "string" and self.operation in _REGEX
        self.test = (_TESTS.get(self.kind, {}) | _EVERY_TYPE).get(self.operation, lambda *_: False)
        ready = _READY_TESTS | _READY_NUMBER_TESTS if self.kind == "number" else _READY_TESTS
        self._ready_test = ready.get(self.operation, self.test)
        self._options = f"{group_path}.options"
        self._left, self._right = (f"{group_path}.conditions.{number}.{side}" for side in ("leftValue", "rightValue"))
        # An export can mark any operation `singleValue`. n8n still reads the right side of those that compare two.
        self._ignores_right = self.single and self.operation in (*_EVERY_TYPE, *_SIZED, "true", "false")

    async def outcomes(self, call: Call, values: Values, indexes: Indexes) -> list[Outcome]:
        if not indexes:
            return []
        options = values.get(self._options, indexes[0]) or {}
        lefts = cells(values, self._left, indexes, UNDEFINED)
        rights = lefts if self._ignores_right else cells(values, self._right, indexes, UNDEFINED)
        if options.get("caseSensitive", True) and self._are_ready(lefts, rights):
            return list(map(self._ready_test, lefts, rights))
        reader = _Reader(self, options, ZoneInfo(call.timezone) if self.kind == "dateTime" else None)
        if self.is_regex:
            operands = await call.compute(lambda: attempts(reader.operands, lefts, rights, indexes))
            return await match_patterns(call, operands, wanted=self.operation == "regex")
        if self._ignores_right:
            rights = [UNDEFINED] * len(lefts)
        return await call.compute(lambda: attempts(reader.passes, lefts, rights, indexes))

    def _are_ready(self, lefts: list[Any], rights: list[Any]) -> bool:
        ready = _READY_TYPES.get(self.kind)
        if ready is None or self.is_regex or self.right_kind != self.kind:
            return False
        return ready.issuperset(map(type, lefts)) and ready.issuperset(map(type, rights))


class _Reader:
    """Converts one item's two sides under the options of the group."""

    def __init__(self, condition: TypedCondition, options: dict[str, Any], zone: tzinfo | None) -> None:
        self._condition = condition
        self._strict = options.get("typeValidation", "strict") == "strict"
        self._ignores_case = not options.get("caseSensitive", True)
        self._version = options.get("version") or 1
        self._zone = zone

    def passes(self, left: Any, right: Any, index: int) -> bool:
        return self._condition.test(*self.operands(left, right, index))

    def operands(self, given_left: Any, given_right: Any, index: int) -> tuple[Any, Any]:
        condition = self._condition
        left, right = self._converted(given_left, condition.kind), self._converted(given_right, condition.right_kind)
        if right is _INVALID and condition.single:
            right = UNDEFINED
        if left is _INVALID or right is _INVALID:
            raise self._mismatch(given_left, given_right, left is _INVALID, right is _INVALID, index)
        if condition.operation in _EVERY_TYPE:
            return left, right
        if condition.kind == "string":
            left, right = ("" if is_nullish(side) else to_text(side) for side in (left, right))
            if self._ignores_case:
                return left.lower(), right if condition.is_regex else right.lower()
        elif condition.kind == "array":
            left = left or []
            if self._ignores_case and type(right) is str:
                return [each.lower() if type(each) is str else each for each in left], right.lower()
        return left, right

    def _converted(self, value: Any, kind: str) -> Any:
        if kind == "number":
            if value != value:
                return value
            if self._version >= 3 and (value == [] or (type(value) is str and not trim(value))):
                return None
        is_loose_boolean = kind == "boolean" and not self._strict and not is_nullish(value)
        if is_loose_boolean and self._version < 2:
            return truthy(value)
        try:
            return convert(value, kind, strict=self._strict, zone=self._zone)
        except ConversionError:
            return truthy(value) if is_loose_boolean else _INVALID

    def _mismatch(self, left: Any, right: Any, left_failed: bool, right_failed: bool, index: int) -> NodeError:
        """The wording is n8n's, because a Switch that continues writes it into items."""
        condition = self._condition
        remedy = "Change the type of the comparison" + (", or turn on 'Convert types where required'." * self._strict)
        if left_failed and right_failed and type_of(left) == type_of(right):
            message = f"Comparison type expects {_a(condition.kind)} but both fields are {_a(type_of(left))}"
            return NodeError(message, remedy, item=index)
        value, kind = (left, condition.kind) if left_failed else (right, condition.right_kind)
        if self._strict:
            message = f"Wrong type: '{to_text(value)}' is {_a(type_of(value))} but was expecting {_a(kind)}"
        else:
            message = f"Conversion error: the {type_of(value)} '{to_text(value)}' can't be converted to {_a(kind)}"
        return NodeError(f"{message} [condition {condition.number}, item {index}]", remedy, item=index)


def _a(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiou" else f"a {noun}"
