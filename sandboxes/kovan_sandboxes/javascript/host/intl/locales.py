"""Language tags: checking them, and choosing the locale that serves a request."""

import re
from collections.abc import Sequence
from functools import cache

import icu

from kovan_sandboxes.javascript.host import HostError

DEFAULT = "en-US"
_LONGEST_TAG = 150  # ICU keeps a locale's name in a buffer of about this size
_TAG = re.compile(
    r"([a-z]{2,3}|[a-z]{5,8})(-[a-z]{4})?(-[a-z]{2}|-\d{3})?(-[a-z\d]{5,8}|-\d[a-z\d]{3})*"
    r"(-[a-wyz\d](-[a-z\d]{2,8})+)*(-x(-[a-z\d]{1,8})+)?",
    re.ASCII | re.IGNORECASE,
)


def parse(tag: str) -> icu.Locale:
    if len(tag) <= _LONGEST_TAG and _TAG.fullmatch(tag):
        try:
            locale = icu.Locale.forLanguageTag(tag)
            locale.canonicalize()
            return locale
        except icu.ICUError:
            pass
    raise HostError("Incorrect locale information provided", kind="RangeError")


def canonical_tags(tags: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(parse(tag).toLanguageTag() for tag in tags))


def supported_tags(tags: Sequence[str]) -> list[str]:
    return [tag for tag in canonical_tags(tags) if _closest(parse(tag), _available())]


def choose(tags: Sequence[str], available: frozenset[str] | None = None) -> tuple[str, icu.Locale]:
    """The tag of the first requested locale that ICU has data for, and the request that led to it."""
    for requested in [parse(tag) for tag in tags]:
        if found := _closest(requested, available or _available()):
            return found, requested
    return DEFAULT, parse(DEFAULT)


def keyword(locale: icu.Locale, key: str) -> str | None:
    """The value of a `-u-` extension key, such as `nu`."""
    found = re.search(rf"-u(?:-\w{{2,8}})*?-{key}((?:-\w{{3,8}})*)(?!\w)", locale.toLanguageTag())
    return (found[1][1:] or "true") if found else None


def with_keywords(tag: str, keywords: dict[str, str]) -> icu.Locale:
    builder = icu.LocaleBuilder().setLanguageTag(tag)
    for key, value in keywords.items():
        builder.setUnicodeLocaleKeyword(key, value)
    return builder.build()


def tags_of(names: Sequence[str]) -> frozenset[str]:
    """ICU's locale names as tags. `zh_Hant_TW` also serves `zh-TW`."""
    tags = {name.replace("_", "-") for name in names}
    return frozenset(tags | {re.sub(r"-[A-Z][a-z]{3}-", "-", tag) for tag in tags})


@cache
def _available() -> frozenset[str]:
    return tags_of(list(icu.Locale.getAvailableLocales()))


def _closest(locale: icu.Locale, available: frozenset[str]) -> str:
    tag: str = locale.getBaseName().replace("_", "-")
    while tag and tag not in available:
        tag = tag.rpartition("-")[0]
    return tag
