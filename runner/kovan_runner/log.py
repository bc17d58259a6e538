"""One JSON object a line, on standard error. An event has a stable name; no field holds code, items or tokens."""

import logging
import time
from functools import partial

from kovan_sandboxes import json_text

_logger = logging.getLogger("kovan.runner")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created)) + f".{int(record.msecs):03}Z"
        entry = {"time": moment, "level": record.levelname.lower(), "event": record.getMessage()}
        fields = _places_of(record.exc_info[1]) if record.exc_info else getattr(record, "fields", {})
        if record.name == "asyncio":  # its further lines quote the arguments and results of what failed
            entry["event"] = entry["event"].partition("\n")[0].partition("(")[0]
        return json_text.encode(entry | fields).decode()


def configure(level: str) -> None:
    if not _logger.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(JsonLines())
        _logger.addHandler(handler)
        _logger.propagate = False
    _logger.setLevel(level.upper())


def _write(level: int, event: str, /, **fields: object) -> None:
    _logger.log(level, event, extra={"fields": fields})


debug = partial(_write, logging.DEBUG)
info = partial(_write, logging.INFO)
warning = partial(_write, logging.WARNING)
error = partial(_write, logging.ERROR)
debugging = partial(_logger.isEnabledFor, logging.DEBUG)


def internal_error(fault: BaseException | None) -> None:
    """A bug in kovan."""
    error("internal_error", **_places_of(fault))


def _places_of(fault: BaseException | None) -> dict[str, object]:
    """An exception's text could quote a task, so only its class and places are written."""
    import traceback

    places = traceback.extract_tb(fault.__traceback__) if fault else []
    return {"kind": type(fault).__name__, "at": [f"{place.filename}:{place.lineno}" for place in places]}
