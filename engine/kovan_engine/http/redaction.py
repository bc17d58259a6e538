"""Finding a credential in a response. Servers quote what they were sent, as in `Cannot GET /a?key=SECRET`.

It is taken out of a failure. Any other response is data, which a workflow may need whole, such as a link to the next
page. There it is only noted, so that hosts can hide it from those who read the execution.
"""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.http.messages import Response
from kovan_engine.model.values.text import to_text

HIDDEN = "**hidden**"
SHORTEST_SECRET = 4  # anything shorter is also part of ordinary words
SHORTEST_WITHIN_DATA = 8  # and below this length, data would hold it by chance


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {each for word in _words(secrets) for each in (word, *_in_base64(word))}
        longest_first = sorted((each for each in spellings if len(each) >= SHORTEST_SECRET), key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_any_spelling_of, longest_first)) or "(?!)")

    def response(self, response: Response) -> Response:
        text, found = self._pattern.subn(HIDDEN, response.text())
        response = replace(response, content=text.encode(errors="replace"), charset="utf-8") if found else response
        headers = {name: self.value(value) for name, value in response.headers.items()}
        return replace(response, headers=headers, reason=self.value(response.reason))

    def error(self, error: NodeError) -> None:
        error.message, error.description = self.value(error.message), self.value(error.description)
        error.args = (error.message,)

    def value(self, value: Any) -> Any:
        """Any JSON value."""
        if isinstance(value, dict):
            return {name: self.value(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return list(map(self.value, value))
        return self._pattern.sub(HIDDEN, value) if isinstance(value, str) else value


def quoted_in(response: Response, secrets: Iterable[str]) -> set[str]:
    """The secrets that the response holds, both plain and as it spells them."""
    found, headers = set(), str(response.headers)
    for word in _words(secrets):
        # The pattern is slow. Escaping never changes letters and digits, so a plain search for the secret's longest
        # stretch of them rules out nearly every response first.
        sign = max(re.split("[^A-Za-z0-9]", word), key=len)
        if len(word) >= SHORTEST_WITHIN_DATA and (sign in headers or sign.encode() in response.content):
            text = headers + response.content.decode(errors="replace")
            if spellings := re.findall(_any_spelling_of(word), text):
                found |= {word, *spellings}
    return found


def texts_in(value: Any) -> Iterator[str]:
    """Every text and number in a JSON value."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)
    elif value not in (None, True, False):
        yield to_text(value)


def _words(secrets: Iterable[str]) -> set[str]:
    """The last word of "Bearer abc" is a secret on its own."""
    return {each for secret in secrets for each in (secret.strip(), *secret.split()[-1:])}


def _any_spelling_of(secret: str) -> str:
    return f"{re.escape(secret)}|{''.join(map(_any_escape_of, secret))}"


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
