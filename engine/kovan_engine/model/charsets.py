"""The character set of text that came without a label and is not UTF-8."""

import re

import webencodings

_DECLARATION = re.compile(rb"""<(?:\?xml\s[^<>]*encoding|meta\s[^<>]*charset)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_NOT_IN_CP1252 = re.compile(rb"[\x81\x8d\x8f\x90\x9d]")
_HEAD = 1024  # where browsers look for a declaration
_SAMPLE = 1 << 16


def likeliest_charset(content: bytes) -> str:
    """The one that an XML or HTML document declares, or else ICU's guess. Python may lack a codec for the latter."""
    import icu

    declared = (found := _DECLARATION.search(content, 0, _HEAD)) and webencodings.lookup(found[1].decode())
    if declared and not declared.name.startswith("utf"):
        name: str = declared.codec_info.name
    else:
        guess = icu.CharsetDetector(content[:_SAMPLE]).detect()
        name = guess.getName().removesuffix("-I") if guess else "utf-8"
    return widest_latin1(content) if name in ("ISO-8859-1", "cp1252") else name


def widest_latin1(content: bytes) -> str:
    """What people call Latin-1 is mostly Windows-1252, which adds the euro sign and curly quotes."""
    return "latin1" if _NOT_IN_CP1252.search(content) else "cp1252"
