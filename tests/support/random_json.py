"""Seeded JSON text in every spelling that the grammar allows, and damaged copies of it."""

import json

# Written as they stand between quotes. The last ones look like the structure that a parser might search for.
_CHARACTERS = [
    *("a", "id", "0", "7", "4294967294", "__proto__", "toJSON", " ", "plain text of more than sixteen bytes", "\x7f"),
    *("é", "ÿ", "ğ", "\u2028", "😀", "\ufdd0", "\uffff", "d83d", "ud83d"),
    *(r"\"", r"\\", r"\/", r"\b", r"\n", r"\u0000", r"\u0061", r"\u00E9", r"\ufdd0", r"\uFDD0", r"\ud7ff"),
    *(r"\ud83d", r"\uDE00", r"\ud83d\ude00", r"\uD83D\uDE00"),
    *("{", "}", "[", "]", ",", ":", r",\"items\":[", r",\"inputData\":{\"main\":[[{"),
]
_KEYS = ("json", "items", "data", "settings", "inputData", "main", "taskId", "a", "b")
_NUMBERS = "0 -0 -0.0 2147483647 2147483648 -2147483648 9007199254740993 1e21 1E-7 5e-324 2e-324 1.7976931348623157e308"
_SPLINTERS = [*'"\\{}[],:.-+eEu019 \n\t\0\x1f\xa0\ufeffé😀', "\\u", "\\ud", "true", "nul", "NaN", "//"]


def random_string(chance):
    return '"' + "".join(chance.choices(_CHARACTERS, k=chance.choice((0, 1, 1, 2, 3, 8)))) + '"'


def random_number(chance):
    if chance.random() < 0.2:
        return chance.choice(_NUMBERS.split())
    whole, fraction = (str(chance.randrange(10 ** chance.randrange(1, 22))) for _ in range(2))
    exponent = chance.choice(("", "", "", f"e{chance.randrange(-330, 280)}", "E+02"))
    return chance.choice(("", "-")) + chance.choice((whole, f"{whole}.{fraction}", f"0.00{fraction}")) + exponent


def random_json(chance, depth=3, kinds="snw[{"):
    """`kinds` are those that it may be: a string, a number, a word, a list or an object."""

    def spaced(text):
        return text if chance.random() < 0.9 else chance.choice(" \n\t\r") + text + chance.choice(("", " "))

    def key():
        return spaced(f'"{chance.choice(_KEYS)}"' if chance.random() < 0.6 else random_string(chance))

    kind = chance.choice(kinds if depth else "snw")
    if kind in "[{":
        values = [spaced(random_json(chance, depth - 1)) for _ in range(chance.randrange(5))]
        return f"[{','.join(values)}]" if kind == "[" else "{" + ",".join(f"{key()}:{each}" for each in values) + "}"
    if kind == "w":
        return chance.choice(("true", "false", "null"))
    return random_string(chance) if kind == "s" else random_number(chance)


def damaged(chance, text):
    """Text or bytes with a part cut out, replaced or added. It may still be valid."""
    splinter = chance.choice(_SPLINTERS)
    if isinstance(text, bytes):
        splinter = splinter.encode() if chance.random() < 0.7 else chance.randbytes(chance.randrange(1, 4))
    start = chance.randrange(len(text) + 1)
    end = start + chance.choice((0, 0, 1, 1, 1, 4, len(text)))
    return text[:start] + splinter * chance.randrange(2) + text[end:]


def strict_loads(text):
    """The standard library's parser, held to RFC 8259. Raises ValueError."""

    def refuse(word):
        raise ValueError(word)

    return json.loads(bytes(text).decode(), parse_constant=refuse)
