"""Between an item's values and its files, for the nodes that move one into the other."""

from typing import Any

import msgspec

from kovan_engine.model.files import Descriptor
from kovan_engine.model.values.kinds import type_of
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.text import stringify
from kovan_engine.node import UNDEFINED, Call, Fields, Item, NodeError, Parameter, to_text, truthy
from kovan_engine.nodes.formats.encodings import decode, encode, from_base64

MAX_JSON_DEPTH = 200
MAX_FILES_MIB = 256

FILE_FIELD = Parameter("binaryPropertyName", "data", required=True)


class HeldFiles:
    """Reads the files that a node holds all at once. Many items may name the same large one."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._size = 0

    async def read(self, index: int, name: str) -> bytes:
        if self._size <= MAX_FILES_MIB << 20:
            content = await self._call.read_file(index, name)
            self._size += len(content)
        if self._size > MAX_FILES_MIB << 20:
            raise NodeError(f"The items' files are over {MAX_FILES_MIB} MiB together. Use Loop Over Items first.")
        return content


def text_bytes(text: str, options: Fields) -> bytes:
    return encode(text, options.get("encoding"), add_bom=_has_bom_options(options) and truthy(options.get("addBOM")))


def text_in(content: bytes, options: Fields, encoding: Any) -> str:
    return decode(content, encoding, keep_bom=_has_bom_options(options) and options.get("stripBOM") is False)


def _has_bom_options(options: Fields) -> bool:
    """The editor shows them, and n8n heeds them, only once one of these encodings is chosen."""
    return options.get("encoding") in ("utf8", "ucs2")


def base64_bytes(value: Any) -> bytes:
    if isinstance(value, str):
        return from_base64(value)
    if isinstance(value, dict) and value.get("type") == "Buffer":
        value = value.get("data")
    if isinstance(value, list) and all(type(byte) is int for byte in value):
        return bytes(byte & 0xFF for byte in value)
    raise NodeError(
        f"The value must be base64 text, and is of type {type_of(value)}. To write text, choose a text file."
    )


def json_text_of(value: Any, *, indented: bool) -> str:
    text = stringify(value)
    if not indented:
        return text
    # The formatter refuses the escape of a lone surrogate, so such escapes hide from it behind DEL.
    hidden = text.replace("\x7f", "\x7f-").replace("\\ud", "\\n\x7f+")
    return msgspec.json.format(hidden, indent=2).replace("\\n\x7f+", "\\ud").replace("\x7f-", "\x7f")


async def new_file(call: Call, content: bytes, name: Any, mime_type: Any, *, named: bool = True) -> Descriptor:
    """With `named`, a file that was given no name is called `file`, with its type's extension."""
    file = await call.services.files.write(content, to_text(name) if name else None, to_text(mime_type or "") or None)
    if named and not file.get("fileName"):
        extension = file.get("fileExtension")
        return file | {"fileName": f"file.{extension}" if extension else "file"}
    return file


def parsed(text: str) -> Any:
    value = parse_json(text)
    if value is UNDEFINED:
        raise NodeError(
            "The file selected in 'Input Binary Field' is not in JSON format",
            "Choose another operation, or check that the file is whole.",
        )
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        inner = (each.values() if type(each) is dict else each for each in level if type(each) in (dict, list))
        if not (level := [each for values in inner for each in values]):
            return value
    raise NodeError(f"The file's JSON is nested over {MAX_JSON_DEPTH} levels deep. Extract it as text instead.")


def files_without(item: Item, name: str) -> Fields:
    return {key: file for key, file in item["binary"].items() if key != name}
