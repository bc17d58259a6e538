"""Intl.Locale and Intl.supportedValuesOf."""

from collections.abc import Sequence
from typing import Any

import icu

from kovan_sandboxes.javascript.host.intl import c_api, locales
from kovan_sandboxes.javascript.host.intl.collation import collations
from kovan_sandboxes.javascript.host.intl.dates import (
    CALENDARS,
    HOUR_LETTERS,
    calendar_name,
    canonical_zone,
    usual_hour_cycle,
)
from kovan_sandboxes.javascript.host.intl.numbers import UNITS
from kovan_sandboxes.javascript.host.intl.options import Service, numbering_systems, range_error

_KEYS = {"calendar": "ca", "caseFirst": "kf", "collation": "co", "hourCycle": "hc", "numberingSystem": "nu"}
_COMMON_CURRENCIES = 1 | 8  # common, and still in use


class Locale(Service):
    questions = ("maximized", "minimized", "information")

    def __init__(self, tags: Sequence[str], options: dict[str, Any]) -> None:
        super().__init__((), options)
        self.choice("hourCycle", HOUR_LETTERS)
        self.choice("caseFirst", ("upper", "lower", "false"))
        builder = icu.LocaleBuilder().setLocale(locales.parse(tags[0]))
        try:
            for name in options.keys() & {"language", "script", "region"}:
                getattr(builder, f"set{name.title()}")(options[name])
            for name in options.keys() & {*_KEYS, "numeric"}:
                builder.setUnicodeLocaleKeyword(_KEYS.get(name, "kn"), str(options[name]).lower())
            self._locale = locale = locales.parse(builder.build().toLanguageTag())
        except icu.ICUError:
            raise range_error("Incorrect locale information provided") from None
        self.resolved = {
            "tag": locale.toLanguageTag(),
            "baseName": icu.Locale(locale.getBaseName()).toLanguageTag(),
            "language": locale.getLanguage() or "und",
            "script": locale.getScript() or None,
            "region": locale.getCountry() or None,
            "numeric": locales.keyword(locale, "kn") == "true",
            **{name: locales.keyword(locale, key) for name, key in _KEYS.items()},
        }

    def maximized(self) -> str:
        return str(locales.parse(self.resolved["tag"]).addLikelySubtags().toLanguageTag())

    def minimized(self) -> str:
        return str(locales.parse(self.resolved["tag"]).minimizeSubtags().toLanguageTag())

    def information(self) -> dict[str, Any]:
        locale, given, name = self._locale, self.resolved, self._locale.getName().encode()
        calendar = c_api.Handle("ucal_open", "ucal_close", None, 0, name, 0)
        calendars = c_api.listed("ucal_getKeywordValuesForLocale", b"calendar", name, True)
        # ICU counts days from Sunday, and JavaScript from Monday.
        weekend = [day for day in range(1, 8) if c_api.call("ucal_getDayOfWeekType", calendar, day % 7 + 1)]
        week = icu.Calendar.createInstance(locale)
        usual = {
            "calendar": [calendar_name(calendar) for calendar in calendars],
            "collation": collations(locale),
            "hourCycle": [usual_hour_cycle(locale)],
            "numberingSystem": [icu.NumberingSystem.createInstance(locale).getName()],
        }
        return {
            **{f"{key}s": [given[key]] if given[key] else values for key, values in usual.items()},
            "textInfo": {"direction": "rtl" if c_api.call("uloc_getCharacterOrientation", name) == 1 else "ltr"},
            "timeZones": given["region"] and _zones(given["region"].encode()),
            "weekInfo": {"firstDay": week.getFirstDayOfWeek() - 1 or 7, "weekend": weekend},
        }


def supported_values(key: str) -> list[str]:
    match key:
        case "calendar":
            return CALENDARS
        case "collation":
            return sorted({name for tag in icu.Collator.getAvailableLocales() for name in collations(icu.Locale(tag))})
        case "currency":
            return sorted(c_api.listed("ucurr_openISOCurrencies", _COMMON_CURRENCIES))
        case "numberingSystem":
            return numbering_systems()
        case "timeZone":
            return _zones(None)
        case "unit":
            return UNITS
    raise range_error(f"Invalid key : {key[:50]}")


def _zones(region: bytes | None) -> list[str]:
    places = 2  # ICU's canonical zones that are in a country
    return sorted(map(canonical_zone, c_api.listed("ucal_openTimeZoneIDEnumeration", places, region, None)))
