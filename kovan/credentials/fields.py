"""The fields of a new credential: asked for at a terminal, or read from standard input."""

import difflib
import getpass
import os
import sys
from collections.abc import Sequence
from typing import Any

from kovan.credentials.n8n_export import STANDARD_INPUT, read_json
from kovan.errors import UsageError
from kovan.run_display import plain
from kovan.settings.variables import read_text
from kovan_engine.model.credentials import TOKEN_DATA, Field
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.literals import parse_json

_OF_EVERY_TYPE = ("allowedHttpRequestDomains", "allowedDomains", TOKEN_DATA)
_FROM_FILE = "@"


def read_fields(kind: str, known: Sequence[Field]) -> dict[str, Any]:
    if sys.stdin.isatty():
        print(
            f"Enter keeps the default. {_FROM_FILE}PATH reads a file, such as a key of several lines.", file=sys.stderr
        )
        return _ask_all(known)
    names = list(dict.fromkeys(field.name for field in known))
    remedy = f"Give a JSON object with fields of {kind}: {', '.join(names)}."
    given: dict[str, Any] = read_json(STANDARD_INPUT, dict[str, Any], remedy)
    for name, value in given.items():
        if name not in (*names, *_OF_EVERY_TYPE):
            # A name that is like none of the type's may be a secret in the wrong place, so it is not repeated.
            close = difflib.get_close_matches(name, names, n=1, cutoff=0.7)
            raise UsageError(
                f"{kind} has no field {name!r}. Did you mean {close[0]}?" if close else f"A field is unknown. {remedy}"
            )
        same_name = [field for field in known if field.name == name]
        if same_name and all(field.choices and value not in field.choices for field in same_name):
            raise UsageError(f"The field {name} must be one of: {', '.join(map(str, same_name[0].choices))}.")
    return given


def _ask_all(known: Sequence[Field]) -> dict[str, Any]:
    """Which fields apply depends on the answers so far."""
    values = {field.name: field.default for field in reversed(known)}
    answers = {}
    for field in known:
        is_shown = all(values.get(name) in wanted for name, wanted in field.shown_if.items())
        if not is_shown or any(values.get(name) in unwanted for name, unwanted in field.hidden_if.items()):
            continue
        values[field.name] = field.default
        if field.is_asked and field.name not in _OF_EVERY_TYPE and (value := _ask(field)) is not UNDEFINED:
            values[field.name] = answers[field.name] = value
    return answers


def _ask(field: Field) -> Any:
    choices = f" ({', '.join(map(str, field.choices))})" if field.choices else ""
    default = "" if field.default == "" or field.is_secret else f" [{field.default}]"
    question = plain(f"{field.name}{choices}{default}: ")
    while True:
        try:
            text = (getpass.getpass(question) if field.is_secret else input(question)).strip()
        except EOFError:
            raise UsageError("The input ended, so nothing was stored.") from None
        if not text:
            return UNDEFINED
        # A password may start with the sign too.
        if text.startswith(_FROM_FILE) and os.path.isfile(path := os.path.expanduser(text[1:])):
            text = read_text(path, field.name).strip()
        value = text if isinstance(field.default, str) else parse_json(text.lower())
        if value is not UNDEFINED and (not field.choices or value in field.choices):
            return value
        print("That is not a value of this field.", file=sys.stderr)
