"""A file's media type, kind and extension, from what is known of it."""

import mimetypes
import posixpath
from typing import Any

_KINDS = {
    "application/json": "json",
    "text/html": "html",
    "image/": "image",
    "audio/": "audio",
    "video/": "video",
    "text/": "text",
    "application/javascript": "text",
    "application/pdf": "pdf",
}
_OFFICE = "application/vnd.openxmlformats-officedocument"
# Where Python's table lacks a common type, or differs from n8n's.
_TYPES = {
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".ods": "application/vnd.oasis.opendocument.spreadsheet",
    ".odt": "application/vnd.oasis.opendocument.text",
    ".xml": "application/xml",
    ".md": "text/markdown",
    ".yaml": "text/yaml",
    ".yml": "text/yaml",
    ".ics": "text/calendar",
    ".js": "text/javascript",
    ".log": "text/plain",
    ".rtf": "application/rtf",
    ".gz": "application/gzip",
    ".webp": "image/webp",
    ".ogg": "audio/ogg",
    ".m4a": "audio/mp4",
    ".wav": "audio/wav",
    ".opus": "audio/ogg",
    ".srt": "application/x-subrip",
}
_USUAL_EXTENSIONS = {"application/xml": ".xml", "audio/mpeg": ".mpga", "audio/mp3": ".mp3", "audio/ogg": ".oga"}

# An instance of our own, because the module's functions also read the host's tables, which vary.
_table = mimetypes.MimeTypes()
for _extension, _type in _TYPES.items():
    _table.add_type(_type, _extension)


def type_by_name(path: str | None) -> str | None:
    return _table.types_map[True].get(posixpath.splitext(path or "")[1].lower())


def describe(content: bytes, path: str | None, mime_type: str | None) -> dict[str, Any]:
    extension = posixpath.splitext(path or "")[1]
    mime_type = mime_type or type_by_name(path)
    if not mime_type:
        mime_type, usual_extension = _sniff(content)
        extension = extension or usual_extension
    if mime_type and not extension:
        bare_type = mime_type.partition(";")[0].strip()
        extension = _USUAL_EXTENSIONS.get(bare_type) or _table.guess_extension(bare_type) or ""
    mime_type = mime_type or "text/plain"
    kind = next((kind for prefix, kind in _KINDS.items() if mime_type.startswith(prefix)), None)
    facts = {"mimeType": mime_type, "fileType": kind, "fileExtension": extension[1:]}
    return {key: value for key, value in facts.items() if value}


def _sniff(content: bytes) -> tuple[str | None, str]:
    if content.startswith(b"<?xml "):
        return "application/xml", ".xml"
    if content.startswith(b"\x89PNG") and content[12:16] != b"IHDR":  # n8n also wants the first chunk
        return None, ""
    import filetype

    found = filetype.guess(content)
    return (found.mime, f".{found.extension}") if found else (None, "")
