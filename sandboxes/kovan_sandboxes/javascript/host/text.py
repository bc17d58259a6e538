"""TextDecoder's legacy encodings."""

import codecs

import webencodings

from kovan_sandboxes.javascript.host import task

# Where the web's encoding is wider than Python's codec of the same name.
_WIDER = {"shift_jis": "cp932", "euc-kr": "cp949", "gbk": "gb18030", "big5": "big5hkscs"}
_CONTROLS = range(0x80, 0xA0)


def encoding_of(label: str) -> str | None:
    found = webencodings.lookup(label[:50])
    return found.name if found and found.name not in ("replacement", "x-user-defined") else None


def decode(encoding: str, data: bytes, at_end: bool) -> tuple[str, int, bool]:
    """The text, how many bytes it took, and whether they were valid."""
    task.reserve(8 * len(data), "The text to decode")
    codec = codecs.lookup(_WIDER[encoding]) if encoding in _WIDER else webencodings.lookup(encoding).codec_info
    decoder = codec.incrementaldecoder("kovan.windows" if encoding.startswith("windows-") else "replace")
    text = decoder.decode(data, at_end)
    return text, len(data) - len(decoder.getstate()[0]), "\ufffd" not in text


def _fill_gap(error: UnicodeError) -> tuple[str, int]:
    """On the web, the unassigned bytes of Windows' code pages stand for the control characters of the same number."""
    assert isinstance(error, UnicodeDecodeError)
    byte = error.object[error.start]
    return chr(byte) if byte in _CONTROLS else "\ufffd", error.end


codecs.register_error("kovan.windows", _fill_gap)
