"""The conditions of If 1, Filter 1 and Switch 1 and 2, which compare values as they come."""

from collections.abc import Callable
from typing import Any

from kovan_engine.model.values.comparison import less, less_or_equal, strict_equal
from kovan_engine.model.values.kinds import Date
from kovan_engine.model.values.numbers import is_number
from kovan_engine.model.values.text import as_double
from kovan_engine.node import Call, NodeError, NodeType, Unsupported, Values, fixed, is_nullish, to_text, truthy
from kovan_engine.nodes.flow.conditions import Indexes, Outcome, attempts, cells, match_patterns

# In the order in which If and Filter test them: the default operation, and the default value.
DATA_TYPES: dict[str, tuple[str, Any]] = {
    "boolean": ("equal", False),
    "dateTime": ("after", ""),
    "number": ("smaller", 0),
    "string": ("equal", ""),
}


def _or_zero(value: Any) -> Any:
    return value if truthy(value) else 0


def _text(value: Any) -> str:
    return to_text(value) if truthy(value) else ""


def _string(value: Any, method: str) -> str:
    if is_nullish(value):
        raise NodeError(f"Cannot read properties of {to_text(value)} (reading '{method}')")
    if type(value) is not str:
        raise NodeError(f"value1.{method} is not a function", "The first value must be text.")
    return value


def _is_empty(value: Any, _: Any) -> bool:
    return is_nullish(value) or value != value or value in ("", [], {})


_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "equal": strict_equal,
    "smaller": lambda left, right: less(_or_zero(left), _or_zero(right)),
    "smallerEqual": lambda left, right: less_or_equal(_or_zero(left), _or_zero(right)),
    "larger": lambda left, right: less(_or_zero(right), _or_zero(left)),
    "largerEqual": lambda left, right: less_or_equal(_or_zero(right), _or_zero(left)),
    "contains": lambda left, right: _text(right) in _text(left),
    "startsWith": lambda left, right: _string(left, "startsWith").startswith(to_text(right)),
    "endsWith": lambda left, right: _string(left, "endsWith").endswith(to_text(right)),
    "isEmpty": _is_empty,
}
_TESTS |= {"before": _TESTS["smaller"], "after": _TESTS["larger"]}
_OPPOSITES = {"notEqual": "equal", "notContains": "contains", "notStartsWith": "startsWith"}
_OPPOSITES |= {"notEndsWith": "endsWith", "isNotEmpty": "isEmpty", "notRegex": "regex"}


def milliseconds(value: Any) -> float:
    from kovan_engine.model.values.dates import date_parse

    moment: Any = date_parse(value) if type(value) is str else value.number if isinstance(value, Date) else value
    if not is_number(moment) or moment != moment:
        raise NodeError(f'The value "{to_text(value)}" is not a valid DateTime.')
    return as_double(moment)


class UntypedCondition:
    """`left` and `right` are the paths of its values in the owner's parameters."""

    def __init__(self, owner: NodeType, data_type: str, operation: str | None, left: str, right: str) -> None:
        default_operation, self._default = DATA_TYPES[data_type]
        operation = fixed(operation) or default_operation
        self._wanted = operation not in _OPPOSITES
        self._operation = _OPPOSITES.get(operation, operation)
        if self._operation not in (*_TESTS, "regex"):
            raise Unsupported(f"the operation {operation!r} is not supported. Choose one from the editor's list.")
        owner.uses_sandbox |= self._operation == "regex"
        self._of_dates = data_type == "dateTime"
        self._left, self._right = left, right

    async def outcomes(self, call: Call, values: Values, indexes: Indexes) -> list[Outcome]:
        lefts = cells(values, self._left, indexes, self._default)
        rights = cells(values, self._right, indexes, self._default)
        if self._operation == "regex":
            pairs = list(zip(map(_text, lefts), map(_text, rights), strict=True))
            return await match_patterns(call, [*pairs], wanted=self._wanted)
        return await call.compute(lambda: attempts(self._passes, lefts, rights))

    def _passes(self, left: Any, right: Any) -> bool:
        if self._of_dates:
            left, right = milliseconds(left), milliseconds(right)
        return _TESTS[self._operation](left, right) is self._wanted
