"""Checks what was posted to a form, and makes n8n's item of it. A field is posted as `field-<its position>`."""

import math
import mimetypes
import re
from datetime import date, datetime
from fnmatch import fnmatchcase
from typing import Any
from zoneinfo import ZoneInfo

from kovan_engine import node as kit
from kovan_engine.model import clock
from kovan_engine.model.files import FileStore
from kovan_engine.model.values.literals import parse_json
from kovan_engine.node import Item, NodeError
from kovan_engine.nodes.forms.fields import Field
from kovan_engine.nodes.forms.page import Page
from kovan_engine.nodes.triggers.http_trigger import Request, Upload

TURN_FIELD = "kovan-page"  # only kovan's own page posts it
_EMAIL = re.compile(r"[^\s@]++@[^\s@.]++(?>\.[^\s@.]++)++")
# Luxon's letters. n8n reads a date's month as minutes, so `mm` is what its users have learnt to write for the month.
_DATE_PARTS = {"yyyy": "%Y", "y": "%Y", "yy": "%y", "dd": "%d", "d": "%-d", "mm": "%m", "m": "%-m", "MM": "%m"}
_DATE_PARTS |= {"M": "%-m", "MMM": "%b", "MMMM": "%B", "EEE": "%a", "EEEE": "%A"}

Answer = str | list[str] | list[Upload] | None  # text, the ticked choices, files, or nothing at all


def is_from_own_page(request: Request) -> bool:
    """Other clients post what n8n's page posts, and expect its replies."""
    return isinstance(request.body, dict) and TURN_FIELD in request.body


def answers_in(request: Request, fields: list[Field]) -> list[Answer]:
    answers: list[Answer] = []
    for index, field in enumerate(fields):
        given = request.body.get(key := f"field-{index}")
        values = [] if given is None else given if isinstance(given, list) else [given]
        if field.kind == "file":
            answers.append(request.uploads.get(key))
        elif not field.is_ticked:
            answers.append(values[-1] if values else None)
        elif is_from_own_page(request):
            answers.append([each.strip() for each in values])
        else:
            listed = parse_json(values[0]) if len(values) == 1 else None
            ticked = listed if isinstance(listed, list) else filter(None, values)
            answers.append([kit.to_text(each).strip() for each in ticked] if values else None)
    return answers


def problem_with(field: Field, answer: Any) -> str | None:
    """What the person has to change, if anything."""
    if not (answer.strip() if isinstance(answer, str) and field.kind != "password" else answer):
        if field.required:
            return "This field is required."
        return _problem_with_choices(field, []) if field.least else None
    if field.kind == "file":
        return _problem_with_files(field, answer)
    if field.is_ticked or field.kind == "dropdown":
        return _problem_with_choices(field, answer if field.is_ticked else [answer])
    if field.kind == "email" and not _EMAIL.fullmatch(answer.strip()):
        return "Enter an email address, such as name@example.com."
    if field.kind == "number" and not math.isfinite(kit.to_number(answer)):
        return "Enter a number, such as 12 or 3.5."
    if field.kind == "date" and not _date_in(answer):
        return "Enter a date as year-month-day, such as 2030-01-31."
    return None


def selection_rule(field: Field) -> str:
    least, most = field.least, field.most
    if least and most:
        return f"Choose exactly {most}." if least == most else f"Choose from {least} to {most}."
    return f"Choose at least {least}." if least else f"Choose at most {most}." if most else ""


async def item_of(page: Page, answers: list[Any], files: FileStore, *, files_in_json: bool) -> Item:
    """The answers must have no problem. `files_in_json` is the workflow's `binaryMode: combined`."""
    fields: dict[str, Any] = {}
    binary: dict[str, Any] = {}
    for field, answer in zip(page.fields, answers, strict=True):
        if field.kind == "file" and answer:
            stored = [await files.write(each.content, each.file_name, each.content_type) for each in answer]
            if not files_in_json:
                name = re.sub(r"\W", lambda sign: "__" if sign[0] > "\uffff" else "_", field.name, flags=re.ASCII)
                for number, descriptor in enumerate(stored):
                    _add(binary, f"{name}_{number}" if answer[1:] else name, descriptor)
                stored = [_facts(each) for each in answer]
            _add(fields, field.name, stored if field.multiple else stored[0])
        elif (field.name or field.kind != "html") and not (field.kind == "radio" and answer == []):
            _add(fields, field.name, _value(field, answer))
    fields |= submission_facts(page.zone, page.form_mode)
    return {"json": fields, "binary": binary} if binary else {"json": fields}


def submission_facts(zone: str, form_mode: str = "production") -> dict[str, str]:
    """The fields that a form's item has beside the answers."""
    now = datetime.fromtimestamp(clock.now(), ZoneInfo(zone)).isoformat(timespec="milliseconds")
    return {"submittedAt": now.replace("+00:00", "Z") if zone == "UTC" else now, "formMode": form_mode}


def _add(target: dict[str, Any], name: str, value: Any) -> None:
    """Of two fields with one name, the later has it, as in n8n. But n8n loses the earlier answer."""
    if earlier := target.get(name):
        number = 2
        while f"{name}_{number}" in target:
            number += 1
        target[f"{name}_{number}"] = earlier
    target[name] = value


def _value(field: Field, answer: Any) -> Any:
    if answer is None:
        return None
    if field.kind == "number":
        return kit.to_number(answer)
    if field.kind in ("text", "email"):
        return answer.strip()
    if field.kind == "radio":
        return answer[0]
    if field.date_format and (day := _date_in(answer)):
        return re.sub(r"'([^']*)'|([a-zA-Z])\2*", lambda part: _date_part(day, part), field.date_format)
    return answer


def _date_part(day: date, part: re.Match[str]) -> str:
    if part[1] is not None:
        return part[1]
    if part[0] not in _DATE_PARTS:
        raise NodeError(f"A field's formatDate has {part[0]!r}. Use only: {', '.join(_DATE_PARTS)}.")
    return day.strftime(_DATE_PARTS[part[0]])


def _date_in(text: str) -> date | None:
    try:
        return date.fromisoformat(text) if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else None
    except ValueError:
        return None


def _facts(upload: Upload) -> dict[str, Any]:
    return {"filename": upload.file_name, "mimetype": upload.content_type, "size": len(upload.content)}


def _problem_with_choices(field: Field, chosen: list[str]) -> str | None:
    # A browser posts each line break as CRLF, so white space is not compared.
    if not {tuple(each.split()) for each in chosen} <= {tuple(each.split()) for each in field.choices}:
        return "Choose from the options shown."
    if chosen[1:] and not field.multiple:
        return "Choose one option."
    if len(set(chosen)) < field.least or 0 < field.most < len(chosen):
        return selection_rule(field)
    return None


def _problem_with_files(field: Field, uploads: list[Upload]) -> str | None:
    if uploads[1:] and not field.multiple:
        return "Choose one file."
    for upload in uploads:
        if field.file_types and not any(_is_of_type(upload, kind) for kind in field.file_types):
            return f"{upload.file_name[:100]} is not of an accepted type: {', '.join(field.file_types)}."
    return None


def _is_of_type(upload: Upload, kind: str) -> bool:
    """By its name or its declared type, as a browser's file picker judges. So `.jpg` also takes a `.jpeg`."""
    name = upload.file_name.lower()
    by_name = mimetypes.guess_type(name)[0]
    if kind.startswith("."):
        return name.endswith(kind) or (by_name not in (None, "text/plain") and by_name == mimetypes.types_map.get(kind))
    return any(fnmatchcase(each.lower(), kind) for each in (by_name, upload.content_type) if each)
