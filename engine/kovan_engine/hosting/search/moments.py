"""Times as people give them to a search."""

from contextlib import suppress
from datetime import UTC, date, datetime, time

from kovan_engine.model.values.date_parse import to_milliseconds


def moment_of(text: str | None, *, is_end: bool = False) -> int | None:
    """Milliseconds since 1970. Without an offset it is in UTC, and a day alone is its start or its end."""
    if not (text := (text or "").strip()):
        return None
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(
            f"{text[:50]!r} is not a time. Write it as 2026-01-31, 2026-01-31T09:30 or 2026-01-31T09:30:00+01:00. "
            "In a URL, write + as %2B."
        ) from None
    with suppress(ValueError):
        moment = datetime.combine(date.fromisoformat(text), time.max if is_end else time.min)
    return to_milliseconds(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
