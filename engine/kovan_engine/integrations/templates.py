"""A package node's expressions. They are the workflow author's code, so the package's process never runs one.

The engine evaluates each template for every item, and sends the *column* of its values. `js/expressions.js` reads it.
"""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from kovan_engine.errors import ExpressionError
from kovan_engine.http.redaction import texts_in
from kovan_engine.model.values.kinds import UNDEFINED, Date, DateTime, Duration
from kovan_engine.model.values.text import to_text
from kovan_engine.node import Call, is_template
from kovan_engine.node.expressions.parameters import compile_parameters
from kovan_engine.node.expressions.templates import parse_template

_FROM_MODEL = "$fromAI"
_NAMES_FOR_TOOL_INPUT = (_FROM_MODEL, "$fromAi", "$fromai")
_NEEDS_LATER_NAMES = re.compile(r"\$(?:fromai|response|request|pagecount)\b", re.IGNORECASE)
_NEEDS_RESPONSE = re.compile(r"\$(?:response|request|pageCount)\b")


class Templates:
    """Without `has_tool_input`, those that use a model's arguments are left for the node to ask for."""

    def __init__(self, parameters: Any, *, has_tool_input: bool) -> None:
        later = _NEEDS_RESPONSE if has_tool_input else _NEEDS_LATER_NAMES
        self._texts = [text for text in dict.fromkeys(_templates_in(parameters)) if not later.search(text)]
        self._compiled = compile_parameters({str(number): text for number, text in enumerate(self._texts)})

    async def columns(self, call: Call, indexes: range, variables: Mapping[str, Any]) -> dict[str, Any]:
        if not self._texts:
            return {}
        values = await self._compiled.evaluate(call, indexes=indexes, variables=with_aliases(variables))
        return {text: _written(values.column(str(number))) for number, text in enumerate(self._texts)}


async def column_of(template: str, call: Call, indexes: range, variables: Mapping[str, Any]) -> dict[str, Any]:
    """For a template that a node puts together, or finds inside a parameter such as an SQL query."""
    values = await _compiled(template).evaluate(call, indexes=indexes, variables=with_aliases(variables))
    return _written(values.column("template"))


def is_written_in(template: str, authored: Any) -> bool:
    """Whether all of the template's code stands so in `authored`, also in text that is no template, such as SQL."""
    texts = (text for text in texts_in(authored) if "{{" in text)
    known = {code.strip() for text in texts for code in parse_template(f"={text}").codes}
    return all(code.strip() in known for code in parse_template(template).codes)


def tool_input(arguments: dict[str, Any] | None) -> dict[str, Any]:
    """A model's arguments, as variables. They are data: `$fromAI` only looks a value up in them."""
    return {} if arguments is None else {_FROM_MODEL: arguments}


@lru_cache(maxsize=256)
def _compiled(template: str) -> Any:
    return compile_parameters({"template": template})


def with_aliases(variables: Mapping[str, Any]) -> dict[str, Any]:
    return {**variables, **dict.fromkeys(_NAMES_FOR_TOOL_INPUT, variables.get(_FROM_MODEL, {}))}


def _templates_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _templates_in(inner)
    elif is_template(value) and "{{" in value:
        yield value


def _written(column: list[Any]) -> dict[str, Any]:
    """The values, with a note for each that JSON cannot hold."""
    notes = {str(position): note for position, value in enumerate(column) if (note := _note(value))}
    values = [None if type(value) is ExpressionError else value for value in column] if notes else column
    return {"values": values, "notes": notes}


def _note(value: Any) -> list[Any] | None:
    match value:
        case ExpressionError():
            return ["error", value.message, value.description]
        case DateTime():
            return ["DateTime", value.place]
        case Date() | Duration():
            return [type(value).__name__]
        case float() if not math.isfinite(value):
            return ["number", to_text(value)]
    return ["undefined"] if value is UNDEFINED else None
