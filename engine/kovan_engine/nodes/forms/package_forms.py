"""The form that a package's node asks n8n's template to show, as one of kovan's own pages."""

from typing import Any

import msgspec
from msgspec import Struct

from kovan_common import json_text
from kovan_engine.node import NodeError
from kovan_engine.nodes.forms.answers import Answer
from kovan_engine.nodes.forms.fields import fields_from_rows, text_of
from kovan_engine.nodes.forms.page import RECORDED, Ending, Look, Page, as_text

FORM_VIEW = "form-trigger"
_KINDS = {"isFileInput": "file", "isSelect": "dropdown", "isTextarea": "textarea", "isHtml": "html"}
_KINDS |= {"isHidden": "hiddenField", "radioSelect": "radio", "isMultiSelect": "checkbox"}


class _Shown(Struct, rename="camel"):
    form_fields: list[dict[str, Any]]
    form_title: Any = None
    form_description: Any = None
    form_submitted_header: Any = None
    form_submitted_text: Any = None
    button_label: Any = None
    dangerous_custom_css: Any = None
    append_attribution: Any = True


def page_of(node: str, view: str, data: dict[str, Any]) -> Page:
    if view != FORM_VIEW:
        raise NodeError(f"The node shows n8n's page {view!r}, which kovan does not have.")
    try:
        shown = msgspec.convert(data, _Shown)
        fields = fields_from_rows(list(map(_row, shown.form_fields)), 1)
    except (msgspec.ValidationError, TypeError, LookupError) as error:
        raise NodeError(f"The node's form is malformed: {error}") from None
    look = Look(text_of(shown.form_title), text_of(shown.dangerous_custom_css), shown.append_attribution is not False)
    thanks = text_of(shown.form_submitted_header) or "Form submitted", text_of(shown.form_submitted_text) or RECORDED
    return Page(
        node=node,
        look=look,
        description=text_of(shown.form_description),
        fields=fields,
        button=text_of(shown.button_label),
        mode="onReceived",
        ending=Ending(look, thanks[0], as_text(thanks[1])),
    )


def as_n8n_posts(page: Page, answers: list[Answer]) -> dict[str, Any]:
    """The fields that n8n's page would have sent, without the files."""
    return {
        f"field-{index}": json_text.encode(answer).decode() if field.is_ticked else answer
        for index, (field, answer) in enumerate(zip(page.fields, answers, strict=True))
        if field.kind != "file" and answer is not None
    }


def _row(shown: dict[str, Any]) -> dict[str, Any]:
    """In the words of the editor."""
    choices = shown.get("selectOptions") or [each["label"] for each in shown.get("multiSelectOptions") or ()]
    exactly = shown.get("exactSelectedOptions")
    return {
        "fieldType": next((kind for flag, kind in _KINDS.items() if shown.get(flag)), shown.get("type") or "text"),
        "fieldLabel": shown.get("label"),
        "requiredField": bool(shown.get("inputRequired")),
        "defaultValue": shown.get("hiddenValue") or shown.get("defaultValue"),
        "fieldOptions": {"values": [{"option": each} for each in choices]},
        "limitSelection": "range",
        "minSelections": exactly or shown.get("minSelectedOptions"),
        "maxSelections": exactly or shown.get("maxSelectedOptions"),
        **{name: shown.get(name) for name in ("placeholder", "html", "multipleFiles", "acceptFileTypes")},
    }
