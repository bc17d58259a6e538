"""Intl.Collator, which is also behind `localeCompare`."""

from array import array
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import icu

from kovan_sandboxes.javascript.host import task
from kovan_sandboxes.javascript.host.intl import locales
from kovan_sandboxes.javascript.host.intl.options import Service

_Attribute, _Value = icu.UCollAttribute, icu.UCollAttributeValue
_STRENGTHS = {"variant": _Value.TERTIARY, "base": _Value.PRIMARY, "accent": _Value.SECONDARY, "case": _Value.PRIMARY}
_CASE_ORDERS = {"false": _Value.OFF, "upper": _Value.UPPER_FIRST, "lower": _Value.LOWER_FIRST}
_SHORT_NAMES = {"phonebook": "phonebk", "traditional": "trad", "dictionary": "dict", "gb2312han": "gb2312"}

# Latin, Greek, Cyrillic and common punctuation. The middle dots are left out: they join with an L before them.
_RANKED = icu.UnicodeSet(r"[[\u0009-\u052f\u1e00-\u1eff\u2010-\u2027\u20ac]-[[:M:]\u00b7\u0387]]")
_CONTINUATION = 0xC0  # marks the second half of a long collation element


class Collator(Service):
    questions = ("ranks", "sort_key")

    def __init__(self, tags: Sequence[str], options: dict[str, Any]) -> None:
        super().__init__(tags, options, _available())
        usage = self.resolve("usage", ("sort", "search"))
        collation = self.extension("co", self.keyword_option("collation"), collations(self.locale))
        numeric_option = str(options["numeric"]).lower() if "numeric" in options else None
        numeric = self.extension("kn", numeric_option, ("true", "false")) == "true"
        self.extension("kf", self.choice("caseFirst", _CASE_ORDERS), _CASE_ORDERS)
        sensitivity = self.resolve("sensitivity", list(_STRENGTHS))

        locale = self.locale
        if usage == "search":
            locale.setKeywordValue("collation", "search")
        self._locale = locale
        self._collator = collator = self._at_strength(_STRENGTHS[sensitivity])
        if sensitivity == "case":
            collator.setAttribute(_Attribute.CASE_LEVEL, _Value.ON)
        case_first = collator.getAttribute(_Attribute.CASE_FIRST)
        self.resolved |= {
            "ignorePunctuation": collator.getAttribute(_Attribute.ALTERNATE_HANDLING) == _Value.SHIFTED,
            "collation": collation or "default",
            "numeric": numeric,
            "caseFirst": next(name for name, value in _CASE_ORDERS.items() if value == case_first),
        }

    def sort_key(self, text: str) -> bytes:
        task.reserve(32 * len(text), "A string to compare")
        return bytes(self._collator.getSortKey(text))

    def ranks(self) -> bytes:
        """ICU's order of single characters, by which guest/c/platform_collation.c compares most strings."""
        return self._ranks

    def _at_strength(self, strength: int) -> icu.RuleBasedCollator:
        collator = icu.Collator.createInstance(self._locale)
        collator.setAttribute(_Attribute.NORMALIZATION_MODE, _Value.ON)
        collator.setAttribute(_Attribute.STRENGTH, strength)
        if "ignorePunctuation" in self.options:
            handling = _Value.SHIFTED if self.options["ignorePunctuation"] else _Value.NON_IGNORABLE
            collator.setAttribute(_Attribute.ALTERNATE_HANDLING, handling)
        return collator

    @cached_property
    def _ranks(self) -> bytes:
        accents_backwards = self._collator.getAttribute(_Attribute.FRENCH_COLLATION) == _Value.ON
        if accents_backwards or self.resolved["ignorePunctuation"] or self.resolved["sensitivity"] == "case":
            return b""
        strength = _STRENGTHS[self.resolved["sensitivity"]]
        levels = [self._at_strength(min(level, strength)) for level in (_Value.PRIMARY, _Value.SECONDARY, strength)]
        keyed = sorted(([level.getSortKey(letter) for level in levels], letter) for letter in self._simple_letters())
        ranks = array("I", bytes(4 * (max(ord(letter) for _, letter in keyed) + 1)))
        rank = 0
        for (before, _), (keys, letter) in pairwise([([b""] * 3, ""), *keyed]):
            if keys[0] != before[0]:
                rank = (rank | 0xFFFF) + 1
            elif keys[1] != before[1]:
                rank = (rank | 0xFF) + 1
            elif keys[2] != before[2]:
                rank += 1
            ranks[ord(letter)] = rank
        return ranks.tobytes()

    def _simple_letters(self) -> list[str]:
        """Those that sort as one letter wherever they stand: no ß, which is two, and no h where ch is one."""
        tailored = self._collator.getTailoredSet(None)
        joining = {letter for text in icu.UnicodeSetIterator(tailored) for letter in text[1:]}
        return [
            letter
            for letter in _RANKED
            if letter not in joining
            and self._is_one_letter(letter)
            and not (self.resolved["numeric"] and letter.isnumeric() and not letter.isascii())
        ]

    def _is_one_letter(self, letter: str) -> bool:
        elements = self._collator.createCollationElementIterator(letter)
        starts = [element for element in elements if element & _CONTINUATION != _CONTINUATION]
        return bool(starts and starts[0] >> 16) and not any(element >> 16 for element in starts[1:])


def collations(locale: icu.Locale) -> list[str]:
    names = icu.Collator.getKeywordValuesForLocale("collation", locale, False)
    return sorted(_SHORT_NAMES.get(name, name) for name in names if name not in ("standard", "search"))


@cache
def _available() -> frozenset[str]:
    return locales.tags_of(list(icu.Collator.getAvailableLocales()))
