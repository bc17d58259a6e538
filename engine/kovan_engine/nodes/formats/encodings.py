"""Text to bytes and back, under the names that n8n's editor gives to encodings."""

import base64
import codecs
import re
from contextlib import suppress
from typing import Any

from kovan_engine.model.charsets import likeliest_charset
from kovan_engine.model.values.text import code_units
from kovan_engine.node import Fields, NodeError, Unsupported, is_template

BOM = "\ufeff"

_CODECS = {
    "utf8": "utf-8",
    "ucs2": "utf-16-le",
    "utf16le": "utf-16-le",
    "utf16be": "utf-16-be",
    "utf16": "utf-16",
    "utf32le": "utf-32-le",
    "utf32be": "utf-32-be",
    "utf32": "utf-32",
    "utf7": "utf-7",
    "binary": "latin-1",
    "eucjp": "euc_jp",
    "euckr": "cp949",
    "shiftjis": "cp932",
    "iso2022jp": "iso2022_jp",
}
# Python also has codecs that are no character sets, and some of those are slow, so only these families pass.
_FAMILIES = {
    r"(?:cp|win|windows|ibm)([0-9]+)": r"cp\1",
    r"iso8859([0-9]+)": r"iso8859-\1",
    r"(koi8|mac)([a-z]+)(?<!intosh)": r"\1_\2",
    r"(ascii|latin[0-9]+|gbk|gb2312|gb18030|big5|big5hkscs|macintosh|tis620|pt154|rk1048)": r"\1",
}


def codec_of(name: Any) -> str:
    bare = re.sub(r"[^a-z0-9]", "", str(name).lower())
    if bare in _CODECS:
        return _CODECS[bare]
    for pattern, spelling in _FAMILIES.items():
        if found := re.fullmatch(pattern, bare):
            with suppress(LookupError):
                return codecs.lookup(found.expand(spelling)).name
    raise NodeError(f"The encoding {name!r} is not supported. Use another, such as utf8, ucs2 or cp1252.")


def check_encoding(parameters: Fields) -> None:
    """Refuse an encoding before the run."""
    name = parameters["options"].get("encoding")
    if name and not is_template(name) and name != "base64":
        try:
            codec_of(name)
        except NodeError as error:
            raise Unsupported(error.message) from None


def encode(text: str, encoding: Any = None, *, add_bom: bool = False) -> bytes:
    """As in n8n, a lone surrogate becomes U+FFFD, and a character that the encoding lacks a question mark."""
    if encoding == "base64":
        return from_base64(text)
    codec = codec_of(encoding) if encoding else "utf-8"
    text = BOM + text if add_bom and codec in ("utf-8", "utf-16-le") else text
    try:
        return text.encode(codec)
    except UnicodeEncodeError:
        if not codec.startswith("utf"):
            return code_units(text).encode(codec, "replace")
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode(codec)


def decode(content: bytes, encoding: Any = None, *, keep_bom: bool = False) -> str:
    """Without an encoding, the file is UTF-8, or UTF-16 if it begins with that mark. Bytes that do not fit fail."""
    if encoding == "base64":
        return base64.b64encode(content).decode()
    marked = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(content[:2], "utf-8")
    codec = codec_of(encoding) if encoding else marked
    try:
        text = content.decode(codec)
    except UnicodeError as error:
        raise NodeError(
            f"The file is not {codec} text (byte {getattr(error, 'start', 0):,} does not fit). "
            'Set the option "Encoding" to the one that it was saved in, such as latin1.'
        ) from None
    return text if keep_bom else text.removeprefix(BOM)


def detect(content: bytes) -> str | None:
    """The likeliest encoding, or None where `decode` needs none."""
    with suppress(NodeError):
        if "\0" not in decode(content):
            return None
    return likeliest_charset(content)


def from_base64(text: str) -> bytes:
    """As leniently as Node: both alphabets, other characters skipped, and an end at the first `=`."""
    digits = re.sub(r"[^A-Za-z0-9+/_-]+", "", text.partition("=")[0])
    return base64.b64decode((digits[:-1] if len(digits) % 4 == 1 else digits) + "==", altchars=b"-_")
