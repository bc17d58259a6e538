"""Regular expressions must work on Debian 12's Python, 3.11.2."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]")


def possessive_groups(line):
    line, opened = _ESCAPE_OR_CLASS.sub("x", line), []
    for position, character in enumerate(line):
        if character == "(":
            opened.append(position)
        elif character == ")":
            start = opened.pop() if opened else 0
            # An empty pair is in a list of characters, such as those that a URL may hold.
            if position > start + 1 and re.match(r"(?:[*+?]|\{[\d,]+\})\+", line[position + 1 :]):
                yield line[start : position + 1]


def test_a_group_with_a_possessive_quantifier_is_atomic():
    """Before 3.11.5, `(?:...)*+` can keep characters that its last, failed round read. `(?>...)*+` does not."""
    assert list(possessive_groups(r"(?:a(b)[)]\))*+(c)*")) == ["(?:a(b)xx)"]
    assert not [
        f"{path.relative_to(ROOT)}:{number}"
        for path in (*ROOT.glob("kovan/**/*.py"), *ROOT.glob("*/kovan_*/**/*.py"))
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if "+" in line and not all(group.startswith("(?>") for group in possessive_groups(line))
    ]
