"""The time zones that sandboxes have: those of the `tzdata` package, whatever the host's own database holds."""

from functools import cache
from importlib.resources import files


def known_zone(name: str) -> str | None:
    """The name as the database spells it, given in any letter case."""
    return _names().get(name.lower())


@cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in files("tzdata").joinpath("zones").read_text().split() if name != "Factory"}
