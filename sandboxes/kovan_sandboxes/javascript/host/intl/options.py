"""What the constructors of Intl have in common: checked options, a chosen locale, and the options in force."""

import re
from collections.abc import Container, Sequence
from functools import cache
from typing import Any, ClassVar, overload

import icu

from kovan_sandboxes.javascript.host import HostError
from kovan_sandboxes.javascript.host.intl import locales

WIDTHS = ("long", "short", "narrow")
_KEYWORD_VALUE = re.compile(r"[a-z\d]{3,8}(-[a-z\d]{3,8})*", re.ASCII | re.IGNORECASE)


def range_error(message: str) -> HostError:
    return HostError(message, kind="RangeError")


def type_error(message: str) -> HostError:
    return HostError(message, kind="TypeError")


@cache
def numbering_systems() -> list[str]:
    names = icu.NumberingSystem.getAvailableNames()
    return sorted(name for name in names if not icu.NumberingSystem.createInstanceByName(name).isAlgorithmic())


class Service:
    """One Intl object. It never changes once made, so tasks can share it."""

    questions: ClassVar[tuple[str, ...]] = ()  # the methods that the guest may call

    def __init__(self, tags: Sequence[str], options: dict[str, Any], available: frozenset[str] | None = None) -> None:
        self.options = options
        self._tag, self._requested = locales.choose(tags, available)
        self._keywords: dict[str, str] = {}
        self._keywords_in_tag: dict[str, str] = {}
        self.resolved: dict[str, Any] = {"locale": self._tag}
        self.choice("localeMatcher", ("lookup", "best fit"))

    def facts(self) -> dict[str, Any]:
        """What the guest is told at once."""
        return {"resolved": self.resolved}

    @property
    def locale(self) -> icu.Locale:
        return locales.with_keywords(self._tag, self._keywords)

    @overload
    def choice(self, name: str, allowed: Container[str], default: str) -> str: ...
    @overload
    def choice(self, name: str, allowed: Container[str]) -> str | None: ...
    def choice(self, name: str, allowed: Container[str], default: str | None = None) -> str | None:
        value: str | None = self.options.get(name, default)
        if name in self.options and value not in allowed:
            raise range_error(f"Value {value} out of range for Intl.{type(self).__name__} options property {name}")
        return value

    def resolve(self, name: str, allowed: Sequence[str]) -> str:
        """Read a choice whose default comes first, and record it as in force."""
        self.resolved[name] = value = self.choice(name, allowed, allowed[0])
        return value

    def integer(self, name: str, least: int, most: int) -> int | None:
        if name not in self.options:
            return None
        value = self.options[name]  # NaN and the infinities arrive as None
        if value is None or not least <= value <= most:
            raise range_error(f"{name} value is out of range.")
        return int(value)

    def extension(self, key: str, option: str | None, supported: Container[str]) -> str | None:
        """Settle a setting that the tag's `-u-` extension and an option can both give. The option wins."""
        in_tag = locales.keyword(self._requested, key)
        value = next((given for given in (option, in_tag) if given is not None and given in supported), None)
        if value is not None:
            self._keywords[key] = value
            if value == in_tag:
                self._keywords_in_tag[key] = value
                self.resolved["locale"] = locales.with_keywords(self._tag, self._keywords_in_tag).toLanguageTag()
        return value

    def keyword_option(self, name: str) -> str | None:
        value: str | None = self.options.get(name)
        if value is not None and not _KEYWORD_VALUE.fullmatch(value):
            raise range_error(f"Invalid {name} : {value}")
        return value and value.lower()

    def numbering_system(self) -> str:
        chosen = self.extension("nu", self.keyword_option("numberingSystem"), numbering_systems())
        return chosen or str(icu.NumberingSystem.createInstance(self.locale).getName())
