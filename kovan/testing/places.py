"""Reads a test file so that every value knows its line, which errors and differences then name.

The syntax is YAML, but the values are JSON's: `no`, `007` and `2026-01-31` are text, as they would be in an item.
"""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

import yaml

from kovan_common import json_text
from kovan_common.bounded_log import shortened
from kovan_engine.model.exports import MAX_DEPTH

MAX_FILE_MIB = 64
MAX_REPEATED_VALUES = 2_000_000  # aliases of aliases multiply
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,300})(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_PLAIN_KEY = re.compile(r"[\w$-]+")
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

Steps = tuple[str | int, ...]


class InvalidTest(Exception):
    """A test cannot run as it is written. The text names the place and the remedy."""


@dataclass(frozen=True, slots=True)
class Place:
    """A value in a test. One that was given in Python has no `node`, and so no line."""

    value: Any
    file: Path
    node: yaml.Node | None = None
    steps: Steps = ()
    line: int | None = None

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}" if self.line else str(self.file)

    def invalid(self, message: str) -> InvalidTest:
        return InvalidTest(f"{self.where}: {message}")

    def must_be(self, expected: str) -> InvalidTest:
        subject = f"`{spelled(self.steps)}`" if self.steps else "The file"
        return self.invalid(f"{subject} must be {expected}, but is {shown(self.value, 60)}.")

    def named(self) -> dict[str, Self]:
        """The parts of a mapping with any keys. A key with nothing under it is an empty mapping."""
        if not isinstance(self.value, dict | None):
            raise self.must_be("a mapping, with lines such as `key: value`")
        pairs = _pairs(self.node) if isinstance(self.node, yaml.MappingNode) else {}
        return {key: self._part(key, value, *pairs.get(key, ())) for key, value in (self.value or {}).items()}

    def fields(self, *known: str) -> dict[str, Self]:
        """The parts of a mapping that may have only these keys."""
        parts = self.named()
        for key, part in parts.items():
            if key not in known:
                within = f" in `{spelled(self.steps)}`" if self.steps else ""
                raise part.invalid(f"There is no key {key!r}{within}. {suggestion(key, known)}")
        return parts

    def listed(self) -> list[Self]:
        if not isinstance(self.value, list):
            raise self.must_be("a list, with lines that start with `- `")
        nodes = self.node.value if self.node else [None] * len(self.value)
        return [self._part(at, value, nodes[at], nodes[at]) for at, value in enumerate(self.value)]

    def one_or_more(self) -> list[Self]:
        return self.listed() if isinstance(self.value, list) else [self]

    def text(self) -> str:
        """A name may look like a number, so a number counts, as it was written."""
        if isinstance(self.node, yaml.ScalarNode) and self.value is not None:
            return str(self.node.value)
        if type(self.value) not in (str, int):
            raise self.must_be("text")
        return str(self.value)

    def number(self, least: int, most: int) -> float:
        if type(self.value) not in (int, float) or not least <= self.value <= most:
            raise self.must_be(f"a number from {least} to {most}")
        return float(self.value)

    def choice(self, *choices: str) -> str:
        found = [each for each in choices if each.lower() == str(self.value).lower()]
        if not found:
            raise self.must_be(f"one of {', '.join(choices)}")
        return found[0]

    def mapping(self) -> dict[str, Any]:
        return {key: part.value for key, part in self.named().items()}

    def path(self) -> Path:
        if "\0" in self.text():
            raise self.must_be("a path")
        return self.file.parent / self.text()

    def file_content(self) -> bytes:
        try:
            return self.path().read_bytes()
        except OSError as error:
            raise self.invalid(f"{self.path()} cannot be read: {error.strerror}. Paths start at the test.") from None

    def at(self, steps: Steps) -> Self:
        """The part that these steps lead to, or the last one on the way that exists."""
        if steps and isinstance(self.value, dict):
            parts = self.named()
            if steps[0] in parts:
                return parts[str(steps[0])].at(steps[1:])
            return parts["$has"].at(steps) if "$has" in parts else self.at(steps[1:]) if steps[0] == 0 else self
        if steps and isinstance(self.value, list) and isinstance(steps[0], int) and steps[0] < len(self.value):
            return self.listed()[steps[0]].at(steps[1:])
        return self

    def _part(self, step: str | int, value: Any, start: yaml.Node | None = None, node: yaml.Node | None = None) -> Self:
        return type(self)(value, self.file, node, (*self.steps, step), start.start_mark.line + 1 if start else None)


def read_yaml(file: Path) -> Place:
    try:
        with file.open("rb") as opened:
            content = opened.read((MAX_FILE_MIB << 20) + 1)
        if len(content) > MAX_FILE_MIB << 20:
            raise InvalidTest(f"{file} is larger than the limit of {MAX_FILE_MIB} MiB. Split it.")
        _check_depth(file, content)
        root = yaml.compose(content, _LOADER)
    except OSError as error:
        raise InvalidTest(f"{file} cannot be read: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = f" {error.context} that starts at line {error.context_mark.line + 1}" if error.context_mark else ""
        remedy = "Indent with spaces, and put quotes around text that has `: ` in it or starts with a sign."
        raise InvalidTest(f"{file}:{line}: This is not valid YAML: {error.problem}{start}. {remedy}") from None
    except yaml.reader.ReaderError as error:
        raise InvalidTest(
            f"{file} is not plain text ({error.reason}, at byte {error.position}). Save it as UTF-8."
        ) from None
    return Place(root and _Values(file, len(content)).of(root, 0), file, root, (), 1)


def _check_depth(file: Path, content: bytes) -> None:
    """Beforehand, since the library builds its tree by recursion in C."""
    depth = 0
    for event in yaml.parse(content, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InvalidTest(f"{file}:{event.start_mark.line + 1}: This is nested over {MAX_DEPTH} levels deep.")


class _Values:
    def __init__(self, file: Path, size: int) -> None:
        self._file = file
        self._allowed = size + MAX_REPEATED_VALUES

    def of(self, node: yaml.Node, depth: int) -> Any:
        self._allowed -= 1
        if depth > MAX_DEPTH or self._allowed < 0:
            raise self._invalid(node, "Aliases repeat too much here, or one leads back to itself.")
        if not node.tag.endswith((":str", ":seq", ":map")):
            raise self._invalid(node, f"The tag {node.tag} has no meaning here. Put quotes around the text.")
        if isinstance(node, yaml.ScalarNode):
            if node.style:
                return node.value
            is_number = _NUMBER.fullmatch(node.value) and math.isfinite(float(node.value))
            return json_text.decode(node.value.encode()) if is_number else _WORDS.get(node.value.lower(), node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.of(entry, depth + 1) for entry in node.value]
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._invalid(key, "A key must be text. Put quotes around a value that starts with `{{`.")
            if key.value in own:
                raise self._invalid(
                    key, f"The key {key.value!r} is given twice. Remove one, or start a new entry with `- `."
                )
            own[key.value] = self.of(value, depth + 1)
        merged = own.pop("<<") if _merges(node) else []
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise self._invalid(node, "`<<` takes a mapping, as in `<<: *order`.")
            own = other | own
        return own

    def _invalid(self, node: yaml.Node, message: str) -> InvalidTest:
        return InvalidTest(f"{self._file}:{node.start_mark.line + 1}: {message}")


def _pairs(node: yaml.Node) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """Each key's node and its value's, with those that `<<` brings in."""
    pairs = {key.value: (key, value) for key, value in node.value}
    if _merges(node):
        merged = pairs.pop("<<")[1]
        for other in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
            pairs = _pairs(other) | pairs
    return pairs


def _merges(node: yaml.Node) -> bool:
    """In quotes, `<<` is a key like any other."""
    return any(key.value == "<<" and not key.style for key, _ in node.value)


def spelled(steps: Iterable[str | int]) -> str:
    """As in `output[0].total`."""
    parts = (f".{step}" if isinstance(step, str) and _PLAIN_KEY.fullmatch(step) else f"[{step!r}]" for step in steps)
    return "".join(parts).removeprefix(".")


def shown(value: Any, most: int = 200) -> str:
    return shortened(json_text.encode(value).decode(), most)


def suggestion(given: str, known: Collection[str]) -> str:
    by_lower_case = {each.lower(): each for each in known}
    if close := get_close_matches(given.lower(), by_lower_case, 1):
        return f"Did you mean {by_lower_case[close[0]]!r}?"
    return f"Use one of: {shortened(', '.join(known), 400)}."
