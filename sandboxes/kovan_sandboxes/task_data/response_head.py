"""Finds the input and the workflow's settings at the start of n8n's data response, and leaves the rest unread.

Most code needs nothing else, and scanning a large response takes longer than running that code.
"""

import re
from typing import Any, NamedTuple

import msgspec

from kovan_common import json_text
from kovan_common.view.facts import settings_facts

_INPUT = re.compile(rb',"inputData":\{"main":\[(?=\[\{)')
_OTHER_NODES = re.compile(rb',"runExecutionData":')
_MOST_OTHER_DATA = 1 << 16  # it would be copied along with the input


class _Workflow(msgspec.Struct):
    settings: Any = None


class _BeforeInput(msgspec.Struct):
    workflow: _Workflow


class ResponseHead(NamedTuple):
    from_input: memoryview  # the list of items, and then the rest of the response
    settings: dict[str, Any]


def read_head(response: memoryview) -> ResponseHead | None:
    """None unless the response has items, in n8n's own layout."""
    if not (found := _INPUT.search(response)):
        return None
    if not _OTHER_NODES.search(response, max(found.end(), len(response) - _MOST_OTHER_DATA)):
        return None
    try:
        # It does not parse if the key belongs to an inner object.
        head: _BeforeInput = json_text.decode(bytes(response[: found.start()]) + b"}", _BeforeInput)
    except msgspec.DecodeError:
        return None
    return ResponseHead(response[found.end() :], settings_facts(head.workflow.settings))
