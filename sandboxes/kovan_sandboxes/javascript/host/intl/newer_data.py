"""Changes in ICU 78, which n8n's Node has, that show in everyday formats. PyICU's wheels still carry ICU 77.

With ICU 78 this module does nothing, and can go.
"""

import re

import icu

_IS_BEHIND = int(icu.ICU_VERSION.partition(".")[0]) < 78

CURRENCY_DIGITS = {"COP": 0, "HUF": 0, "IDR": 0, "PKR": 0, "RSD": 2} if _IS_BEHIND else {}

_ENGLISH_ZONE_NAMES = {"West Africa Standard Time": "West Africa Time"}
_MONETARY_GROUPING = 17  # PyICU has no name for this symbol
_BRITISH_COMPACT = {"K": "k", "M": "m", "B": "bn", "T": "tn"}


def with_separators(formatter: icu.LocalizedNumberFormatter, locale: icu.Locale) -> icu.LocalizedNumberFormatter:
    """Switzerland groups digits with a plain apostrophe."""
    if not _IS_BEHIND or locale.getCountry() not in ("CH", "LI") or locale.getLanguage() == "rm":
        return formatter
    return formatter.symbols(_swiss_symbols(locale))


def _swiss_symbols(locale: icu.Locale) -> icu.DecimalFormatSymbols:
    symbols = icu.DecimalFormatSymbols(locale)
    for which in (symbols.kGroupingSeparatorSymbol, _MONETARY_GROUPING):
        symbols.setSymbol(which, "'")
    return symbols


def number_part(kind: str, text: str, tag: str) -> str:
    return _BRITISH_COMPACT.get(text, text) if _IS_BEHIND and kind == "compact" and tag.startswith("en-GB") else text


def date_pattern(pattern: str, locale: icu.Locale) -> str:
    """Spanish joins a long date and a time with "a las", and German a month and a year with a slash."""
    if _IS_BEHIND and locale.getLanguage() == "es" and "E" not in pattern:
        return re.sub(r"(MMMM(?: 'de' y+)?), (?=[hHkK])", r"\1 'a' 'las' ", pattern)
    if _IS_BEHIND and locale.getLanguage() == "de" and pattern.startswith("MM.y"):
        return pattern.replace(".", "/", 1)
    return pattern


def date_part(source: str, text: str, locale: icu.Locale, zone: str) -> str:
    """`source` is the field's pattern."""
    if not _IS_BEHIND:
        return text
    if source == "a" and locale.getLanguage() == "es":
        return text.replace("\xa0", "\u202f")
    if text == "GMT" and (source[0] == "O" or not _is_greenwich(zone)):
        return "GMT+0" if len(source) == 1 else "GMT+00:00"
    if source == "zzzz" and locale.getLanguage() == "en":
        is_turkish = text == "GMT+03:00" and zone == "Europe/Istanbul"
        return "Türkiye Standard Time" if is_turkish else _ENGLISH_ZONE_NAMES.get(text, text)
    return text


def _is_greenwich(zone: str) -> bool:
    """Whether GMT is the zone's own name, and not just its offset."""
    name = icu.TimeZone.createTimeZone(zone).getDisplayName(icu.Locale.getUS())
    return zone == "+00:00" or name == "Greenwich Mean Time"
