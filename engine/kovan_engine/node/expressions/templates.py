"""Cutting a parameter's text into literal stretches and code, and joining the results again."""

import re
from dataclasses import dataclass
from itertools import repeat
from operator import length_hint
from typing import Any, Literal

from kovan_engine.errors import ExpressionError, NodeError
from kovan_engine.model.values.conversion import as_string
from kovan_engine.model.values.kinds import is_nullish
from kovan_engine.model.values.text import to_text

# What becomes of each result: kept as it is, or written as a template, HTML or Set's raw mode writes it.
Form = Literal["value", "text", "string", "json"]

MAX_CHARACTERS = 2**29  # for all items together

# A backslash takes the next backslash or pair of braces with it, so only an odd number of them escapes.
_PART = re.compile(
    r"((?>\\\\|\\\{\{|(?!\{\{).)*+)(?:\{\{((?>\\\\|\\\}\}|(?!\}\}).)*+)(?:\}\}|\Z)|\Z)",
    re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class Filled:
    """Stands in a node's parameters for text in which each `{{ }}` is replaced on its own, by `String()`."""

    text: str
    objects_as_json: bool = False


@dataclass(frozen=True, slots=True)
class Template:
    texts: tuple[str, ...]  # one more than `codes`, which lie between them
    codes: tuple[str, ...]
    form: Form

    def join(self, columns: list[list[Any]]) -> list[Any]:
        """Put together each item's results, given as a column for each code and already in this template's form."""
        if self.form == "value":
            return columns[0]
        # One long value may stand in every item's text, or many times in one.
        length = sum(map(len, self.texts)) * len(columns[0]) + sum(sum(map(length_hint, each)) for each in columns)
        if length > MAX_CHARACTERS:
            raise NodeError(f"A template would give over {MAX_CHARACTERS:,} characters", "Work on less at a time.")
        stretches: list[Any] = [repeat(self.texts[0])]
        for column, text in zip(columns, self.texts[1:], strict=True):
            stretches += column, repeat(text)
        return [_joined(row) for row in zip(*stretches, strict=False)]


def is_template(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("=")


def parse_template(source: str | Filled) -> Template:
    if isinstance(source, Filled):
        return _parse_filled(source)
    texts, codes = [], []
    for found in _PART.finditer(source, 1):
        # Braces that end the text open nothing, and are dropped.
        if found[2] is None or found.start(2) == len(source):
            texts.append(found[1])
            break
        texts.append(found[1].replace("\\\\", "\\"))
        codes.append(found[2].replace("\\}}", "}}", 1))
    return Template(tuple(texts), tuple(codes), "value" if texts == ["", ""] else "text")


def _parse_filled(source: Filled) -> Template:
    *parts, rest = source.text.split("}}")
    texts, codes = [""], []
    for part in parts:
        text, opening, code = part.partition("{{")
        texts[-1] += text if opening else text + "}}"
        if opening:
            codes.append(code)
            texts.append("")
    texts[-1] += rest
    return Template(tuple(texts), tuple(codes), "json" if source.objects_as_json else "string")


def in_form(column: list[Any], form: Form) -> list[Any]:
    if form == "value":
        return column
    write = {"text": _as_template_text, "string": to_text, "json": as_string}[form]
    return [value if type(value) is str or type(value) is ExpressionError else write(value) for value in column]


def _as_template_text(value: Any) -> str:
    return "" if is_nullish(value) or value != value else to_text(value)


def _joined(row: tuple[Any, ...]) -> str | ExpressionError:
    try:
        return "".join(row)
    except TypeError:
        failures = (part for part in row if isinstance(part, ExpressionError))
        return next(failures, ExpressionError("A part of this template did not become text"))
