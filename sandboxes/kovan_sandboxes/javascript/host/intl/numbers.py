"""Intl.NumberFormat and Intl.PluralRules: their options, as ICU number skeletons."""

import ctypes
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import icu

from kovan_sandboxes.javascript.host.intl import c_api, newer_data
from kovan_sandboxes.javascript.host.intl.options import Service, range_error, type_error
from kovan_sandboxes.javascript.host.intl.parts import NUMBER_FIELDS, Part, parts_of, without_sources

UNITS = """acre bit byte celsius centimeter day degree fahrenheit fluid-ounce foot gallon gigabit gigabyte gram hectare
hour inch kilobit kilobyte kilogram kilometer liter megabit megabyte meter microsecond mile mile-scandinavian milliliter
millimeter millisecond minute month nanosecond ounce percent petabyte pound second stone terabit terabyte week yard
year""".split()  # noqa: SIM905

# In each table the default comes first.
_ROUNDING_MODES = {
    "halfExpand": "half-up",
    "ceil": "ceiling",
    "floor": "floor",
    "expand": "up",
    "trunc": "down",
    "halfCeil": "half-ceiling",
    "halfFloor": "half-floor",
    "halfTrunc": "half-down",
    "halfEven": "half-even",
}
_CURRENCY_WIDTHS = {"symbol": "short", "narrowSymbol": "narrow", "code": "iso-code", "name": "full-name"}
_UNIT_WIDTHS = {"short": "short", "narrow": "narrow", "long": "full-name"}
_SIGNS = {"auto": "auto", "always": "always", "exceptZero": "except-zero", "negative": "negative", "never": "never"}
_GROUPINGS = {"auto": "auto", "always": "on-aligned", "min2": "min2", False: "off"}
_INCREMENTS = (1, 2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000, 2000, 2500, 5000)

# By ICU's number of the field.
_PART_TYPES = """integer fraction decimal exponentSeparator exponentMinusSign exponentInteger group currency percentSign
literal minusSign unit compact approximatelySign""".split()  # noqa: SIM905

_LONGEST_PLAIN_INTEGER = 21  # beyond it JavaScript writes a number with an exponent
_LONGEST_NUMBER = 10_000


class _Digits(Service):
    """The options that say how a number is rounded."""

    def _digits(self, least_fraction: int, most_fraction: int, compact: bool) -> list[str]:
        width = self.resolved["minimumIntegerDigits"] = self.integer("minimumIntegerDigits", 1, 21) or 1
        increment = self.integer("roundingIncrement", 1, 5000) or 1
        if increment not in _INCREMENTS:
            raise range_error("roundingIncrement value is out of range.")
        mode = self.choice("roundingMode", _ROUNDING_MODES, "halfExpand")
        priority = self.choice("roundingPriority", ("auto", "morePrecision", "lessPrecision"), "auto")
        zeros = self.choice("trailingZeroDisplay", ("auto", "stripIfInteger"), "auto")
        has_significant = any(name.endswith("SignificantDigits") for name in self.options)
        has_fraction = any(name.endswith("FractionDigits") for name in self.options)
        most_fraction = least_fraction if increment != 1 else most_fraction

        if priority != "auto":
            precision = f"{self._fraction(least_fraction, most_fraction)}/{self._significant()}"
            precision += "r" if priority == "morePrecision" else "s"
        elif has_significant:
            precision = self._significant()
        elif compact and not has_fraction:
            self._fraction(0, 0)
            self.resolved |= {"minimumSignificantDigits": 1, "maximumSignificantDigits": 2}
            precision, priority = "./@#r", "morePrecision"
        else:
            precision = self._fraction(least_fraction, most_fraction)
        if increment != 1:
            precision = self._increment(increment, precision)

        self._rounding = {
            "roundingIncrement": increment,
            "roundingMode": mode,
            "roundingPriority": priority,
            "trailingZeroDisplay": zeros,
        }
        precision += "/w" if zeros == "stripIfInteger" else ""
        return [precision, f"integer-width/*{'0' * width}", f"rounding-mode-{_ROUNDING_MODES[mode]}"]

    def _fraction(self, usual_least: int, usual_most: int) -> str:
        least, most = self.integer("minimumFractionDigits", 0, 100), self.integer("maximumFractionDigits", 0, 100)
        if least is None:
            least = usual_least if most is None else min(usual_least, most)
        if most is None:
            most = max(usual_most, least)
        if least > most:
            raise range_error("maximumFractionDigits value is out of range.")
        self.resolved |= {"minimumFractionDigits": least, "maximumFractionDigits": most}
        return "." + ("0" * least).ljust(most, "#")

    def _significant(self) -> str:
        least = self.integer("minimumSignificantDigits", 1, 21) or 1
        most = self.integer("maximumSignificantDigits", least, 21) or 21
        self.resolved |= {"minimumSignificantDigits": least, "maximumSignificantDigits": most}
        return ("@" * least).ljust(most, "#")

    def _increment(self, increment: int, precision: str) -> str:
        if "@" in precision:
            raise type_error("RoundingType is not fractionDigits")
        if "#" in precision:
            raise range_error("maximumFractionDigits value is out of range.")
        return f"precision-increment/{Decimal(increment).scaleb(-precision.count('0')):f}"


class NumberFormat(_Digits):
    """Numbers arrive as decimal text, which loses nothing of a BigInt, a long numeral, NaN or negative zero."""

    questions = ("text", "parts", "range_parts")

    def __init__(self, tags: Sequence[str], options: dict[str, Any]) -> None:
        super().__init__(tags, options)
        self.resolved["numberingSystem"] = self.numbering_system()
        style = self.resolve("style", ("decimal", "percent", "currency", "unit"))
        notation = self.choice("notation", ("standard", "scientific", "engineering", "compact"), "standard")
        stems = self._style(style)
        least, most = 0, 0 if style == "percent" else 3
        if style == "currency" and notation == "standard":
            code = self.resolved["currency"]
            usual = c_api.call("ucurr_getDefaultFractionDigits", c_api.utf16(f"{code}\0")[0])
            least = most = newer_data.CURRENCY_DIGITS.get(code, usual)
        stems += self._digits(least, most, notation == "compact")
        stems.append(self._grouping("min2" if notation == "compact" else "auto"))
        self.resolved["notation"] = notation
        if notation == "compact":
            stems.append(f"compact-{self.resolve('compactDisplay', ('short', 'long'))}")
        elif notation != "standard":
            stems.append(notation)
        stems.append(self._sign())
        self.resolved |= self._rounding
        self._unlocalized = icu.NumberFormatter.forSkeleton(" ".join(stems))
        self._formatter = newer_data.with_separators(self._unlocalized.locale(self.locale), self.locale)

    def facts(self) -> dict[str, Any]:
        return {"resolved": self.resolved, "layout": self._layout}

    def text(self, number: str) -> str:
        if self.resolved["notation"] == "compact":
            return "".join(part["value"] for part in self.parts(number))
        return str(self._format(number))

    def parts(self, number: str) -> list[Part]:
        special = {"NaN": "nan", "Infinity": "infinity"}.get(number.lstrip("-"))
        parts = without_sources(parts_of(self._format(number), NUMBER_FIELDS, self._type_of))
        for part in parts:
            part["value"] = newer_data.number_part(part["type"], part["value"], self.resolved["locale"])
            if special and part["type"] == "integer":
                part["type"] = special
        return parts

    def range_parts(self, start: str, end: str) -> list[Part]:
        if "NaN" in (start, end):
            raise range_error(f"Invalid {'start' if start == 'NaN' else 'end'} : NaN")
        formatter = icu.NumberRangeFormatter.withLocale(self.locale).numberFormatterBoth(self._unlocalized)
        return parts_of(formatter.formatDoubleRangeToValue(float(start), float(end)), NUMBER_FIELDS, self._type_of)

    def _format(self, number: str) -> icu.FormattedNumber:
        if len(number) > _LONGEST_NUMBER:
            raise range_error(f"A number of more than {_LONGEST_NUMBER} digits cannot be formatted")
        # An exponent could ask for any number of digits, so it is held to the range of a double.
        if re.fullmatch(r"[+-]?[\d.]+", number):
            return self._formatter.formatDecimalToValue(number.encode())
        return self._formatter.formatDoubleToValue(float(number))

    def _type_of(self, field: int, text: str) -> str:
        kind = _PART_TYPES[field]
        if kind == "minusSign" and "+" in text:
            return "plusSign"
        return "unit" if kind == "percentSign" and self.resolved["style"] == "unit" else kind

    def _style(self, style: str) -> list[str]:
        currency, unit = self.options.get("currency"), self.options.get("unit")
        if currency is not None and not re.fullmatch("[A-Za-z]{3}", currency):
            raise range_error(f"Invalid currency code : {currency}")
        if unit is not None and not set(unit.split("-per-", 1)) <= set(UNITS):
            raise range_error(f"Invalid unit argument for Intl.NumberFormat() '{unit}'")
        if style == "currency":
            if currency is None:
                raise type_error("Currency code is required with currency style.")
            self.resolved["currency"] = currency.upper()
            width = _CURRENCY_WIDTHS[self.resolve("currencyDisplay", list(_CURRENCY_WIDTHS))]
            self.resolve("currencySign", ("standard", "accounting"))
            return [f"currency/{currency.upper()}", f"unit-width-{width}"]
        if style == "unit":
            if unit is None:
                raise type_error("Unit is required with unit style.")
            self.resolved["unit"] = unit
            return [f"unit/{unit}", f"unit-width-{_UNIT_WIDTHS[self.resolve('unitDisplay', list(_UNIT_WIDTHS))]}"]
        return ["percent", "scale/100"] if style == "percent" else []

    def _grouping(self, usual: str) -> str:
        given = self.options.get("useGrouping", usual)
        if given in ("true", "false"):
            given = usual
        elif given is True:
            given = "always"
        elif not given:
            given = False
        elif given not in _GROUPINGS:
            self.choice("useGrouping", ())
        self.resolved["useGrouping"] = given
        return f"group-{_GROUPINGS[given]}"

    def _sign(self) -> str:
        sign = _SIGNS[self.resolve("signDisplay", list(_SIGNS))]
        if self.resolved.get("currencySign") == "accounting" and sign != "never":
            return f"sign-accounting-{sign}".removesuffix("-auto")
        return f"sign-{sign}"

    @cached_property
    def _layout(self) -> dict[str, Any] | None:
        """Where ICU puts digits, for the formats in which that depends only on the sign and on how many there are.

        With it the guest formats a number without a host call.
        """
        plain = {
            "numberingSystem": "latn",
            "notation": "standard",
            "roundingIncrement": 1,
            "roundingMode": "halfExpand",
            "trailingZeroDisplay": "auto",
        }
        resolved = self.resolved
        spelled_out = resolved["style"] == "unit" or resolved.get("currencyDisplay") == "name"
        depends_on_value = "minimumSignificantDigits" in resolved or resolved["signDisplay"] in (
            "exceptZero",
            "negative",
        )
        if spelled_out or depends_on_value or not plain.items() <= resolved.items():
            return None

        shift = 2 if resolved["style"] == "percent" else 0

        def sample(digits: str) -> list[Part]:
            return self.parts(f"{Decimal(digits).scaleb(-shift):f}")

        def around(parts: list[Part]) -> list[str]:
            numeric = [at for at, part in enumerate(parts) if part["type"] in ("integer", "fraction")]
            return ["".join(part["value"] for part in side) for side in (parts[: numeric[0]], parts[numeric[-1] + 1 :])]

        separators = {part["type"]: part["value"] for part in sample("1111111.1")}
        return {
            "shift": shift,
            "positive": around(sample("1")),
            "negative": around(sample("-1")),
            "decimal": separators.get("decimal"),
            "group": separators.get("group"),
            "groups": [
                [len(part["value"]) for part in sample("1" * length) if part["type"] == "integer"]
                for length in range(1, _LONGEST_PLAIN_INTEGER + 1)
            ],
        }


class PluralRules(_Digits):
    questions = ("select", "select_range")

    def __init__(self, tags: Sequence[str], options: dict[str, Any]) -> None:
        super().__init__(tags, options)
        ordinal = self.resolve("type", ("cardinal", "ordinal")) == "ordinal"
        self._skeleton = c_api.utf16(" ".join(self._digits(0, 3, compact=False)))
        self._name = self.locale.getName().encode()
        self._rules = c_api.Handle("uplrules_openForType", "uplrules_close", self._name, ordinal)
        self._formatter = c_api.Handle("unumf_openForSkeletonAndLocale", "unumf_close", *self._skeleton, self._name)
        used = c_api.listed("uplrules_getKeywords", self._rules)
        every = ("zero", "one", "two", "few", "many", "other")
        self.resolved |= {"pluralCategories": [name for name in every if name in used], **self._rounding}

    def select(self, number: str) -> str:
        result = c_api.Handle("unumf_openResult", "unumf_closeResult")
        c_api.call("unumf_formatDouble", self._formatter, ctypes.c_double(float(number)), result)
        return c_api.text_from("uplrules_selectFormatted", self._rules, result)

    def select_range(self, start: str, end: str) -> str:
        opener = "unumrf_openForSkeletonWithCollapseAndIdentityFallback"
        formatter = c_api.Handle(opener, "unumrf_close", *self._skeleton, 0, 2, self._name, None)
        result = c_api.Handle("unumrf_openResult", "unumrf_closeResult")
        c_api.call("unumrf_formatDoubleRange", formatter, *(ctypes.c_double(float(x)) for x in (start, end)), result)
        return c_api.text_from("uplrules_selectForRange", self._rules, result)
