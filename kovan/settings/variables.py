"""Settings from environment variables. Each one that is read is remembered with its origin."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from kovan.errors import UsageError

T = TypeVar("T")
D = TypeVar("D")

HIDDEN = "(hidden)"
_PREFIXES = ("KOVAN_", "N8N_RUNNERS_", "NODE_FUNCTION_")
# The names of all n8n's variables start in one of these ways.
_N8N_PREFIXES = (
    *("N8N_", "DB_", "EXECUTIONS_", "QUEUE_", "NODES_", "NODE_FUNCTION_", "WORKFLOWS_", "CREDENTIALS_", "WEBHOOK_"),
    *("EXTERNAL_HOOK_", "EXTERNAL_FRONTEND_", "OFFLOAD_MANUAL_"),
)
_FLAGS = {"true": True, "1": True, "yes": True, "on": True, "false": False, "0": False, "no": False, "off": False}


class Setting(NamedTuple):
    """A value in force, as it may be shown: a secret's value is `HIDDEN`."""

    name: str
    value: object
    origin: str


class Variables:
    """`NAME`, or else the file that `NAME_FILE` names. An empty value counts as unset; a bad one is a UsageError."""

    def __init__(self, environment: Mapping[str, str] = os.environ, origins: Mapping[str, str] | None = None) -> None:
        self._environment = environment
        self._origins = origins or {}
        self.in_force: dict[str, Setting] = {}

    def read(self, name: str, default: D, parse: Callable[[str], T], *, secret: bool = False) -> T | D:
        """`parse` refuses a value with a ValueError that says what is expected, such as "a whole number"."""
        text, origin = self._find(name)
        try:
            value = parse(text) if text else default
        except ValueError as expected:
            found = "" if secret else f", not {text!r}"
            raise UsageError(f"{name} (from {origin}) must be {expected}{found}.") from None
        shown = os.fspath(value) if isinstance(value, os.PathLike) else value  # JSON has no paths
        self.in_force[name] = Setting(name, HIDDEN if secret and value else shown, origin)
        return value

    def text(self, name: str, default: D, *, secret: bool = False) -> str | D:
        return self.read(name, default, str, secret=secret)

    def integer(self, name: str, default: D, *, minimum: int = 0, maximum: float = math.inf) -> int | D:
        return self.read(name, default, number(minimum, maximum))

    def number(self, name: str, default: D, *, minimum: float = 0, maximum: float = math.inf) -> float | D:
        return self.read(name, default, number(minimum, maximum, whole=False))

    def flag(self, name: str, default: bool) -> bool:
        return self.read(name, default, lambda text: _FLAGS[one_of(text, tuple(_FLAGS))])

    def choice(self, name: str, default: str, choices: tuple[str, ...]) -> str:
        return self.read(name, default, lambda text: one_of(text, choices))

    def names(self, name: str, default: tuple[str, ...]) -> tuple[str, ...]:
        return self.read(name, default, split_names)

    def is_set(self, name: str) -> bool:
        return bool(self._environment.get(name) or self._environment.get(f"{name}_FILE"))

    def unread_of_n8n(self, read_elsewhere: Iterable[str] = ()) -> list[str]:
        """The variables of n8n's that are set, and that nothing has read."""
        read = {form for name in (*self.in_force, *read_elsewhere) for form in (name, f"{name}_FILE")}
        given = (name for name, value in self._environment.items() if value and name.startswith(_N8N_PREFIXES))
        return sorted(name for name in given if name not in read)

    def misspelt(self, known: Iterable[str]) -> dict[str, str]:
        """Variables that were not read, but look like one that was. Others may be meant for n8n or another command."""
        read = {_without_prefix(name): name for name in self.in_force}
        found = {}
        for name in self._environment:
            if name.startswith(_PREFIXES) and (plain := name.removesuffix("_FILE")) not in (*self.in_force, *known):
                import difflib

                for close in difflib.get_close_matches(_without_prefix(plain), read, n=1, cutoff=0.85):
                    found[name] = f"it is not a setting of the runner. Did you mean {read[close]}?"
        return found

    def _find(self, name: str) -> tuple[str, str]:
        text, path = self._environment.get(name, "").strip(), self._environment.get(f"{name}_FILE")
        if path:
            # As in n8n's launcher, the file wins.
            return read_text(path, f"{name}_FILE").strip(), f"the file {path}"
        return text, self._origins.get(name, "the environment") if text else "default"


def read_text(path: str | os.PathLike[str], setting: str) -> str:
    """The text of a file that `setting` names."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise UsageError(f"{setting} names {os.fspath(path)}, which cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{setting} names {os.fspath(path)}, which is not UTF-8 text. Save it as UTF-8.") from None


def number(minimum: float, maximum: float, *, whole: bool = True) -> Callable[[Any], Any]:
    """A parser of text and of TOML's numbers. It gives an `int` where the value is whole."""

    def parse(value: Any) -> float:
        try:
            parsed = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            parsed = math.nan
        if not (minimum <= parsed <= maximum and math.isfinite(parsed)) or (whole and not parsed.is_integer()):
            span = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
            raise ValueError(f"{'a whole' if whole else 'a'} number {span}")
        return int(parsed) if parsed.is_integer() else parsed

    return parse


def split_names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def one_of(text: str, choices: tuple[str, ...]) -> str:
    for choice in choices:
        if choice.lower() == text.lower():
            return choice
    raise ValueError(f"one of {', '.join(choices)}")


def _without_prefix(name: str) -> str:
    return next((name.removeprefix(prefix) for prefix in _PREFIXES if name.startswith(prefix)), name)
