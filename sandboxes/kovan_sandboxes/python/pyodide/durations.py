"""The `Duration` that `DateTime.diff` gives."""

from typing import Any

from kovan_sandboxes.python.pyodide.date_units import DAYS, MILLISECONDS, UNITS, as_number, unavailable, unit_named

_LENGTHS = MILLISECONDS | {unit: days * 86_400_000 for unit, days in DAYS.items()}


class Duration:
    isValid = True

    def __init__(self, amounts: dict[str, float]) -> None:
        self._amounts = amounts

    def __getattr__(self, name: str) -> Any:
        if name == "as":  # a keyword, so reached by getattr
            return self.as_
        if not name.endswith("s") or name[:-1] not in UNITS:
            raise AttributeError(unavailable(f"Duration.{name}"))
        return as_number(self._amounts.get(name[:-1], 0))

    def toObject(self) -> dict[str, float]:
        return {f"{unit}s": as_number(amount) for unit, amount in self._amounts.items()}

    def as_(self, name: str) -> float:
        if calendar_units := {unit_named(name), *self._amounts} - _LENGTHS.keys():
            raise NotImplementedError(unavailable(f"conversion of {min(calendar_units)}s"))
        total = sum(amount * _LENGTHS[unit] for unit, amount in self._amounts.items())
        return as_number(total / _LENGTHS[unit_named(name)])

    def toMillis(self) -> float:
        return self.as_("milliseconds")

    def __str__(self) -> str:
        raise NotImplementedError(unavailable("text of a Duration"))
