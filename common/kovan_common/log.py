"""kovan's log. An entry is an event with a stable name, such as `runner_connected`, and fields for what varies.

A `message` field says in a sentence what happened and what to do. No field holds code, items or tokens.
An application that embeds kovan gets the entries as text, from the standard logger `kovan`.
"""

import logging
import time
from functools import partial
from typing import NamedTuple

from kovan_common import json_text

_logger = logging.getLogger("kovan")


class Entry(NamedTuple):
    event: str
    fields: dict[str, object]

    def __str__(self) -> str:
        details = [f"{name}={_as_json(value)}" for name, value in self.fields.items() if name != "message"]
        opening = f"{self.event}: {self.fields['message']}" if "message" in self.fields else self.event
        return " ".join([opening, *details])


class TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{_time_of(record)} {record.levelname} {_entry_of(record)}"


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event, fields = _entry_of(record)
        return _as_json({"time": _time_of(record), "level": record.levelname.lower(), "event": event} | fields)


def configure(level: str, *, as_json: bool = True) -> None:
    """Send this process's log to standard error, with the warnings and errors of its libraries."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines() if as_json else TextLines())
    logging.basicConfig(handlers=[handler])
    _logger.setLevel(level.upper())


def _write(level: int, event: str, /, **fields: object) -> None:
    _logger.log(level, Entry(event, fields))


debug = partial(_write, logging.DEBUG)
info = partial(_write, logging.INFO)
warning = partial(_write, logging.WARNING)
error = partial(_write, logging.ERROR)
debugging = partial(_logger.isEnabledFor, logging.DEBUG)


def internal_error(fault: BaseException | None, **fields: object) -> None:
    """A bug in kovan."""
    error("internal_error", **fields, **origin_of(fault))


def origin_of(fault: BaseException | None) -> dict[str, object]:
    """An exception's text could quote users' data, so only its class and its traceback's lines are logged."""
    import traceback

    frames = traceback.extract_tb(fault.__traceback__) if fault else []
    return {"kind": type(fault).__name__, "at": [f"{frame.filename}:{frame.lineno}" for frame in frames]}


def _entry_of(record: logging.LogRecord) -> Entry:
    if isinstance(record.msg, Entry):
        return record.msg
    text = record.getMessage()
    if record.name == "asyncio":  # its messages quote the arguments and results of what failed: users' data
        text = text.partition("\n")[0].partition("(")[0]
    return Entry(text, origin_of(record.exc_info[1]) if record.exc_info else {})


def _time_of(record: logging.LogRecord) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created)) + f".{int(record.msecs):03}Z"


def _as_json(value: object) -> str:
    return json_text.encode(value).decode()
