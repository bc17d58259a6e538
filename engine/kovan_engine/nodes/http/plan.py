"""What one item asks of the HTTP Request node, whichever version's parameters said so."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from kovan_engine.http.messages import Request, Upload
from kovan_engine.model.files import descriptor_of
from kovan_engine.model.values.kinds import type_of
from kovan_engine.model.values.literals import parse_json
from kovan_engine.node import UNDEFINED, Call, NodeError, to_number

Read = Callable[[str, Any], Any]  # a parameter's path and default, to its value for this item
Format = Literal["autodetect", "json", "text", "file"]

_ACCEPTED_TEXT = "application/json,text/html,application/xhtml+xml,application/xml,text/*;q=0.9"
_ACCEPT = {"json": "application/json,text/*;q=0.99", "text": f"{_ACCEPTED_TEXT}, */*;q=0.1"}


@dataclass(slots=True, kw_only=True)
class Plan:
    request: Request
    format: Format
    field: str = "data"  # of a text or file result
    full_response: bool = False
    never_error: bool = False
    split_lists: bool = True
    old_version: bool = False
    batch_size: int = 1
    batch_interval_ms: float = 0

    def __post_init__(self) -> None:
        self.request.suggest_header("accept", _ACCEPT.get(self.format, f"{_ACCEPTED_TEXT}, image/*;q=0.8, */*;q=0.7"))

    def pause_before_s(self, index: int) -> float:
        return self.batch_interval_ms / 1000 if index and index % max(self.batch_size, 1) == 0 else 0


def checked_url(value: Any) -> str:
    if not isinstance(value, str):
        raise NodeError(f"The URL must be text, but is {'null' if value is None else type_of(value)}")
    if not value.strip().startswith(("http://", "https://")):
        raise NodeError(f"Invalid URL: {value.strip()!r}", "Start it with http:// or https://.")
    return value.strip()


def amount(value: Any, default: float = 0) -> float:
    """A count or a time. What is missing, not a number or not above zero gives the default."""
    number = to_number(value)
    return number if 0 < number < float("inf") else default


def json_parameter(value: Any, label: str) -> Any:
    parsed = parse_json(value, exact=True) if isinstance(value, str) else value
    if parsed is UNDEFINED:
        raise NodeError(
            f"{label} is not valid JSON", "Wrap text from an expression in JSON.stringify(), to escape its quotes."
        )
    return parsed


def json_fields(value: Any, label: str) -> dict[str, Any]:
    fields = json_parameter(value, label)
    if not isinstance(fields, dict):
        raise NodeError(f"{label} is not a JSON object", 'Give names and values, as in {"name": "value"}.')
    return dict(fields)


def add_field(fields: dict[str, Any], name: str, value: Any, *, repeats: bool) -> None:
    """With `repeats`, a name that comes again makes a list."""
    if repeats and name in fields:
        value = [*fields[name], value] if isinstance(fields[name], list) else [fields[name], value]
    if value is not UNDEFINED:
        fields[name] = value


async def upload(call: Call, index: int, name: str) -> Upload:
    descriptor = descriptor_of(call.received[0][index], name, index)
    return Upload(await call.services.files.read(descriptor), descriptor.get("fileName"), descriptor.get("mimeType"))
