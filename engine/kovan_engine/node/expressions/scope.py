"""What a template is evaluated against."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kovan_engine.node.call import Call


@dataclass(slots=True)
class Scope:
    call: Call
    indexes: range  # of the items to evaluate for
    variables: Mapping[str, Any]  # the names that the node adds, such as `$response`
