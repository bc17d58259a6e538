"""The parts of Intl that deal in words: lists, relative times, names, segments and letter case."""

import ctypes
import re
from collections.abc import Sequence
from typing import Any

import icu

from kovan_sandboxes.javascript.host import task
from kovan_sandboxes.javascript.host.intl import c_api, locales
from kovan_sandboxes.javascript.host.intl.numbers import NumberFormat
from kovan_sandboxes.javascript.host.intl.options import WIDTHS, Service, range_error, type_error
from kovan_sandboxes.javascript.host.intl.parts import LIST_FIELDS, Part, parts_of, without_sources

_LIST_TYPES = ("conjunction", "disjunction", "unit")  # in ICU's order, as WIDTHS is
_TIME_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_FIELD_NUMBERS = {
    "era": 0,
    "year": 1,
    "quarter": 2,
    "month": 3,
    "weekOfYear": 4,
    "weekday": 6,
    "day": 9,
    "dayPeriod": 10,
    "hour": 11,
    "minute": 12,
    "second": 13,
    "timeZoneName": 15,
}
_CODE_FORMS = {
    "language": r"[a-z\d-]{2,100}",
    "region": r"[a-z]{2}|\d{3}",
    "script": "[a-z]{4}",
    "currency": "[a-z]{3}",
    "calendar": r"[a-z\d]{3,8}(-[a-z\d]{3,8}){0,3}",
    "dateTimeField": f"(?-i:{'|'.join(_FIELD_NUMBERS)})",
}
_DIALECT_NAMES, _AS_IN_DATA, _SHORT_NAMES, _NO_SUBSTITUTE = 0x001, 0x100, 0x201, 0x301  # ICU's display contexts


class ListFormat(Service):
    questions = ("text", "parts")

    def __init__(self, tags: Sequence[str], options: dict[str, Any]) -> None:
        super().__init__(tags, options)
        kind, width = self.resolve("type", _LIST_TYPES), self.resolve("style", WIDTHS)
        self._formatter = icu.ListFormatter.createInstance(self.locale, _LIST_TYPES.index(kind), WIDTHS.index(width))

    def text(self, elements: list[str]) -> str:
        task.reserve(8 * sum(len(element) + 16 for element in elements), "The list")
        return str(self._formatter.format(elements))

    def parts(self, elements: list[str]) -> list[Part]:
        task.reserve(32 * sum(len(element) + 32 for element in elements), "The list")
        value = self._formatter.formatStringsToValue(elements)
        return without_sources(parts_of(value, LIST_FIELDS, lambda field, _: "element" if field else "literal"))


class RelativeTimeFormat(Service):
    questions = ("text", "parts")

    def __init__(self, tags: Sequence[str], options: dict[str, Any]) -> None:
        super().__init__(tags, options)
        width = WIDTHS.index(self.resolve("style", WIDTHS))
        self.resolve("numeric", ("always", "auto"))
        self.resolved["numberingSystem"] = self.numbering_system()
        digits = {"numberingSystem": self.resolved["numberingSystem"], "roundingMode": "halfEven"}
        self._numbers, self._grouped = (
            NumberFormat(tags, digits),
            NumberFormat(tags, digits | {"useGrouping": "always"}),
        )
        name = self.locale.getName().encode()
        self._formatter = c_api.Handle("ureldatefmt_open", "ureldatefmt_close", name, None, width, _AS_IN_DATA)

    def text(self, number: str, unit: str) -> str:
        if unit.removesuffix("s") not in _TIME_UNITS:
            raise range_error(f"Invalid unit argument for Intl.RelativeTimeFormat.prototype.format() '{unit[:50]}'")
        function = "ureldatefmt_format" if self.resolved["numeric"] == "auto" else "ureldatefmt_formatNumeric"
        amount = ctypes.c_double(float(number))
        text = c_api.text_from(function, self._formatter, amount, _TIME_UNITS.index(unit.removesuffix("s")))
        # ICU's own number format groups four digits even in Spanish, and V8's does not.
        return text.replace(self._grouped.text(number.lstrip("-")), self._numbers.text(number.lstrip("-")))

    def parts(self, number: str, unit: str) -> list[Part]:
        digits = self._numbers.parts(number.lstrip("-"))
        before, found, after = self.text(number, unit).partition("".join(part["value"] for part in digits))
        middle = [{**part, "unit": unit.removesuffix("s")} for part in digits if found]
        parts = [{"type": "literal", "value": before}, *middle, {"type": "literal", "value": after}]
        return [part for part in parts if part["value"]]


class DisplayNames(Service):
    questions = ("name_of",)

    def __init__(self, tags: Sequence[str], options: dict[str, Any]) -> None:
        super().__init__(tags, options)
        contexts = [_NO_SUBSTITUTE] if self.resolve("style", WIDTHS) == "long" else [_NO_SUBSTITUTE, _SHORT_NAMES]
        if "type" not in options:
            raise type_error("invalid_argument")
        kind = self.resolve("type", list(_CODE_FORMS))
        self.resolve("fallback", ("code", "none"))
        if kind == "language" and self.resolve("languageDisplay", ("dialect", "standard")) == "dialect":
            contexts.append(_DIALECT_NAMES)
        self._name = self.locale.getName().encode()
        array = (ctypes.c_int * len(contexts))(*contexts)
        self._names = c_api.Handle("uldn_openForContext", "uldn_close", self._name, array, len(contexts))

    def name_of(self, code: str) -> str | None:
        kind = self.resolved["type"]
        if not re.fullmatch(_CODE_FORMS[kind], code, re.ASCII | re.IGNORECASE):
            raise range_error("invalid_argument")
        try:
            name = self._look_up(kind, code)
        except icu.ICUError:
            name = ""
        return name or (code if self.resolved["fallback"] == "code" else None)

    def _look_up(self, kind: str, code: str) -> str:
        width = WIDTHS.index(self.resolved["style"])
        match kind:
            case "language":
                return c_api.text_from("uldn_localeDisplayName", self._names, locales.parse(code).getName().encode())
            case "region" | "script":
                return c_api.text_from(f"uldn_{kind}DisplayName", self._names, code.encode())
            case "calendar":
                value = locales.with_keywords("und", {"ca": code}).getKeywordValue("calendar")
                return c_api.text_from("uldn_keyValueDisplayName", self._names, b"calendar", value.encode())
            case "currency":
                name = c_api.text_from("uldn_keyValueDisplayName", self._names, b"currency", code.upper().encode())
                return "" if name == code.upper() else name
        generator = c_api.Handle("udatpg_open", "udatpg_close", self._name)
        return c_api.text_from("udatpg_getFieldDisplayName", generator, _FIELD_NUMBERS[code], width)


class Segmenter(Service):
    questions = ("boundaries",)

    def __init__(self, tags: Sequence[str], options: dict[str, Any]) -> None:
        super().__init__(tags, options)
        breakers = icu.BreakIterator
        self._create = {
            "grapheme": breakers.createCharacterInstance,
            "word": breakers.createWordInstance,
            "sentence": breakers.createSentenceInstance,
        }[self.resolve("granularity", ("grapheme", "word", "sentence"))]

    def boundaries(self, text: str) -> list[int]:
        """Where each segment ends, in UTF-16 units; negated if the segment is like a word."""
        task.reserve(64 * len(text), "The text to segment")
        breaker = self._create(self.locale)
        breaker.setText(text)
        return [-end if breaker.getRuleStatus() >= icu.UWordBreak.NUMBER else end for end in breaker]


def change_case(text: str, tag: str, upper: bool) -> str:
    task.reserve(24 * len(text), "The text")
    locale, units = locales.parse(tag), icu.UnicodeString(text)
    return str(units.toUpper(locale) if upper else units.toLower(locale))
