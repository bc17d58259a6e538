"""The guest's way in to Intl's objects. It names one by kind and by the JSON of its locales and options."""

from functools import lru_cache
from typing import Any

from kovan_common import json_text
from kovan_sandboxes.javascript.host.intl.collation import Collator
from kovan_sandboxes.javascript.host.intl.dates import DateTimeFormat
from kovan_sandboxes.javascript.host.intl.locale_facts import Locale
from kovan_sandboxes.javascript.host.intl.numbers import NumberFormat, PluralRules
from kovan_sandboxes.javascript.host.intl.options import Service, range_error
from kovan_sandboxes.javascript.host.intl.words import DisplayNames, ListFormat, RelativeTimeFormat, Segmenter

_LONGEST_REQUEST = 4096
_KINDS = {
    kind.__name__: kind
    for kind in (
        *(Collator, DateTimeFormat, DisplayNames, ListFormat, Locale),
        *(NumberFormat, PluralRules, RelativeTimeFormat, Segmenter),
    )
}


def open_service(kind: str, request: str) -> dict[str, Any]:
    return _service(kind, request).facts()


def ask(kind: str, request: str, question: str, *arguments: Any) -> Any:
    service = _service(kind, request)
    if question not in service.questions:
        raise range_error(f"Intl.{kind} has no {question}")
    return getattr(service, question)(*arguments)


@lru_cache(maxsize=128)
def _service(kind: str, request: str) -> Service:
    if len(request) > _LONGEST_REQUEST:
        raise range_error(f"The locales and options of Intl.{kind} are longer than {_LONGEST_REQUEST} characters")
    tags, options = json_text.decode(request.encode(), tuple[list[str], dict[str, str | float | bool | None]])
    return _KINDS[kind](tags, options)
