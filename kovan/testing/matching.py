"""Compares a value with what a test expects, and words each difference.

A *matcher* is a mapping whose keys are all in `MATCHERS`, such as `{$count: 3}`. Anything else must be equal.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import unified_diff
from typing import Any, NamedTuple

from kovan.testing.places import Place, Steps, shown
from kovan_common import json_text

MATCHERS = frozenset(("$has", "$contains", "$matches", "$count", "$any", "$unordered", "$equals"))
_KINDS = {str: "text", int: "number", float: "number", bool: "boolean", list: "list", dict: "object"}
_SHORT_TEXT = 100
_MOST_DIFF_LINES = 40


class Difference(NamedTuple):
    steps: Steps
    message: str


def is_matcher(expected: Any) -> bool:
    return isinstance(expected, dict) and bool(expected) and expected.keys() <= MATCHERS


def check_matchers(place: Place) -> None:
    """Raises `InvalidTest` for a matcher that could never be applied."""
    if isinstance(place.value, list):
        for part in place.listed():
            check_matchers(part)
    elif isinstance(place.value, dict):
        for key, part in place.named().items():
            match key if is_matcher(place.value) else None:
                case "$matches":
                    try:
                        re.compile(part.text())
                    except re.error as error:
                        raise part.must_be(f"a regular expression ({error})") from None
                case "$count":
                    part.number(0, 10**9)
                case "$any":
                    part.choice("value", *dict.fromkeys(_KINDS.values()))
                case "$unordered" if not isinstance(part.value, list):
                    raise part.must_be("a list")
                case "$equals":
                    pass
                case _:
                    check_matchers(part)


def matches(expected: Any, actual: Any, *, partly: bool = False) -> bool:
    return next(differences(expected, actual, partly=partly), None) is None


def differences(expected: Any, actual: Any, steps: Steps = (), *, partly: bool = False) -> Iterator[Difference]:
    """With `partly`, objects at any depth may have further keys."""
    if is_matcher(expected):
        for name, argument in expected.items():
            if name == "$has":
                yield from differences(argument, actual, steps, partly=True)
            elif lack := _lack(name, argument, actual, partly):
                yield Difference(steps, f"expected {lack}, got {shown(actual)}")
    elif isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key in actual:
                yield from differences(value, actual[key], (*steps, key), partly=partly)
            else:
                yield Difference((*steps, key), f"missing; expected {shown(value)}")
        for key in () if partly else actual:
            if key not in expected:
                yield Difference((*steps, key), f"not expected; got {shown(actual[key])}")
    elif isinstance(expected, list) and isinstance(actual, list):
        yield from _between_lists(expected, actual, steps, partly)
    elif not _same(expected, actual):
        yield Difference(steps, _between_values(expected, actual))


def _between_lists(expected: list[Any], actual: list[Any], steps: Steps, partly: bool) -> Iterator[Difference]:
    if len(expected) != len(actual):
        yield Difference(steps, f"expected a list of {len(expected)}, got {len(actual)}")
    # One entry too many or too few would make all later ones differ, so an equal end is left out.
    wanted, found = len(expected), len(actual)
    while wanted != found and wanted and found and matches(expected[wanted - 1], actual[found - 1], partly=partly):
        wanted, found = wanted - 1, found - 1
    for at in range(max(wanted, found)):
        if at >= found:
            yield Difference((*steps, at), f"missing; expected {shown(expected[at])}")
        elif at >= wanted:
            yield Difference((*steps, at), f"not expected; got {shown(actual[at])}")
        else:
            yield from differences(expected[at], actual[at], (*steps, at), partly=partly)


def _between_values(expected: Any, actual: Any) -> str:
    if isinstance(expected, str) and isinstance(actual, str):
        if "\n" in expected.strip() and expected.splitlines() != actual.splitlines():
            lines = list(unified_diff(expected.splitlines(), actual.splitlines(), lineterm="", n=2))[2:]
            return "\n".join(["the text differs (- expected, + got)", *lines[:_MOST_DIFF_LINES]])
        if (same := common_start(expected, actual)) > _SHORT_TEXT:
            start = same - _SHORT_TEXT // 4
            return f"from character {start} on, expected {shown(expected[start:])}, got {shown(actual[start:])}"
    return f"expected {shown(expected)}, got {shown(actual)}"


def common_start(one: Sequence[Any], other: Sequence[Any]) -> int:
    """How many entries or characters are the same before the first that differs."""
    shorter = min(len(one), len(other))
    return next((at for at in range(shorter) if one[at] != other[at]), shorter)


def _lack(name: str, argument: Any, actual: Any, partly: bool) -> str | None:
    """What the value would have to be to satisfy one matcher, unless it is."""
    holds: object
    match name:
        case "$matches":
            holds, wanted = isinstance(actual, str) and re.search(_text(argument), actual), f"text like /{argument}/"
        case "$count":
            size = len(actual) if isinstance(actual, list | dict | str) else None
            holds, wanted = size == argument, f"a count of {argument}" + ("" if size is None else f", not {size}")
        case "$any":
            holds, wanted = argument.lower() in ("value", _KINDS.get(type(actual))), f"any {argument}"
        case "$contains" if isinstance(actual, str):
            holds, wanted = _text(argument) in actual, f"text that contains {shown(argument)}"
        case "$contains":
            holds = isinstance(actual, list) and any(matches(argument, each, partly=partly) for each in actual)
            wanted = f"a list that contains {shown(argument)}"
        case "$unordered":
            holds = isinstance(actual, list) and _can_be_paired(argument, actual, partly)
            wanted = f"{shown(argument)} in any order"
        case _:
            holds, wanted = _same(argument, actual), shown(argument)
    return None if holds else wanted


def _text(argument: Any) -> str:
    """Without quotes, `true` and `404` are no text in a test file."""
    return argument if isinstance(argument, str) else json_text.encode(argument).decode()


def _can_be_paired(expected: list[Any], actual: list[Any], partly: bool) -> bool:
    """A loose matcher may take the one entry that a stricter one needs, so a taken entry's owner looks for another."""
    owners: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for at in sorted(range(len(actual)), key=owners.__contains__):
            if at not in tried and matches(expected[wanted], actual[at], partly=partly):
                tried.add(at)
                if at not in owners or (expected[owners[at]] != expected[wanted] and place(owners[at], tried)):
                    owners[at] = wanted
                    return True
        return False

    return len(expected) == len(actual) and all(place(wanted, set()) for wanted in range(len(expected)))


def _same(one: Any, other: Any) -> bool:
    """Python takes true for 1, and JSON does not."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
