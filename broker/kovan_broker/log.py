"""The broker's log. An event is a fixed sentence; what varies is in fields, which hold no code, items or tokens."""

import logging
from functools import partial

NAME = "kovan.broker"


def _write(level: int, event: str, /, **fields: object) -> None:
    logging.getLogger(NAME).log(level, event, extra={"fields": fields})


info = partial(_write, logging.INFO)
warning = partial(_write, logging.WARNING)
error = partial(_write, logging.ERROR)
