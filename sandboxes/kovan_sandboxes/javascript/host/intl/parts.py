"""Turns ICU's overlapping field positions into the flat list that `formatToParts` gives."""

from collections.abc import Callable
from itertools import groupby

import icu

Part = dict[str, str]

DATE_FIELDS, NUMBER_FIELDS, LIST_FIELDS = 1, 2, 3  # ICU's field categories
_RANGE_SIDES = (0x1002, 0x1005)


def parts_of(value: icu.FormattedValue, category: int, type_of: Callable[[int, str], str]) -> list[Part]:
    """`type_of(field, text)` names the fields of one category. All other text is literal."""
    units = icu.UnicodeString(str(value))
    position, spans = icu.ConstrainedFieldPosition(), []
    while value.nextPosition(position):
        spans.append((position.getCategory(), position.getField(), position.getStart(), position.getLimit()))

    fields: list[tuple[int, int] | None] = [None] * len(units)
    sources = ["shared"] * len(units)
    # Longer spans go first, so that a separator inside a number paints over it.
    for kind, field, start, end in sorted(spans, key=lambda span: span[2] - span[3]):
        if kind == category:
            fields[start:end] = [(field, start)] * (end - start)
        elif kind in _RANGE_SIDES:
            sources[start:end] = ["endRange" if field else "startRange"] * (end - start)

    parts, start = [], 0
    for (painted, source), run in groupby(zip(fields, sources, strict=True)):
        end = start + len(list(run))
        text, start = str(units[start:end]), end
        parts.append({"type": type_of(painted[0], text) if painted else "literal", "value": text, "source": source})
    return parts


def without_sources(parts: list[Part]) -> list[Part]:
    return [{"type": part["type"], "value": part["value"]} for part in parts]
