"""Taking a credential out of a failure. Servers quote what they were sent, as in `Cannot GET /a?key=SECRET`."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.http.messages import Response

HIDDEN = "**hidden**"
SHORTEST_SECRET = 4  # anything shorter is also part of ordinary words


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        # The last word of "Bearer abc" is a secret on its own.
        words = {each for secret in secrets for each in (secret.strip(), *secret.split()[-1:])}
        spellings = {each for word in words for each in (word, *_in_base64(word)) if len(each) >= SHORTEST_SECRET}
        longest_first = sorted(spellings, key=len, reverse=True)
        patterns = [f"{re.escape(each)}|{''.join(map(_any_escape_of, each))}" for each in longest_first]
        self._pattern = re.compile("|".join(patterns) or "(?!)")

    def response(self, response: Response) -> Response:
        text, found = self._pattern.subn(HIDDEN, response.text())
        response = replace(response, content=text.encode(errors="replace"), charset="utf-8") if found else response
        headers = {name: self._hide(value) for name, value in response.headers.items()}
        return replace(response, headers=headers, reason=self._hide(response.reason))

    def error(self, error: NodeError) -> None:
        error.message, error.description = self._hide(error.message), self._hide(error.description)
        error.args = (error.message,)

    def _hide(self, value: Any) -> Any:
        return list(map(self._hide, value)) if isinstance(value, list) else value and self._pattern.sub(HIDDEN, value)


def _in_base64(secret: str) -> Iterator[str]:
    """Encoded alone, and inside longer text, where the digits depend on its position in a group of three bytes."""
    content = secret.encode(errors="replace")
    if len(content) >= SHORTEST_SECRET:
        yield b64encode(content).decode().rstrip("=")
        for shift, shared_digits in enumerate((0, 2, 3)):
            yield b64encode(bytes(shift) + content).decode()[shared_digits : (shift + len(content)) * 4 // 3]


def _any_escape_of(character: str) -> str:
    """A pattern for the character as URLs (also twice over), JSON, HTML and URL-safe base64 write it."""
    if character.isascii() and character.isalnum():
        return character
    percent = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
    plain = re.escape(character + {" ": "+", "+": "- ", "/": "_"}.get(character, ""))
    return rf"(?>(?i:{percent}|\\+u{ord(character):04x})|&#?\w{{2,8}};|\\{{0,3}}[{plain}])"
