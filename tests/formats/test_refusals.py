"""What the format nodes lack is refused by name before the run."""

import pytest

from kovan_engine.errors import WorkflowRefused
from kovan_engine.workflow import Workflow
from tests.support.engines import chain, node


@pytest.mark.parametrize(
    ("kind", "parameters", "named"),
    [
        ("extractFromFile", {"operation": "fromIcs"}, "fromIcs"),
        ("extractFromFile", {"operation": "text", "options": {"encoding": "punycode"}}, "punycode"),
        ("convertToFile", {"operation": "iCal"}, "iCal"),
        ("convertToFile", {"operation": "iCal", "allDay": True}, "allDay"),
        ("crypto", {"type": "MD4", "value": "a"}, "MD4"),
        ("crypto", {"action": "encrypt"}, "encrypt"),
        ("html", {}, "sample page"),
    ],
)
def test_refuses_by_name(kind, parameters, named):
    with pytest.raises(WorkflowRefused, match=named):
        Workflow.parse(chain(node("Tested", kind, 1, parameters)))
