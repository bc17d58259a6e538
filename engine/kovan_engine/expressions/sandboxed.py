"""Running a node's templates in the JavaScript sandbox, as one task for all its items."""

from collections.abc import Mapping
from typing import Any

from kovan_engine.call import Call
from kovan_engine.expressions.templates import Template


class Sandboxed:
    async def evaluate(
        self, jobs: list[tuple[Template, range]], call: Call, variables: Mapping[str, Any]
    ) -> list[list[list[Any]]]:
        """For each template, a column for each of its codes."""
        arguments = [[template.codes, template.form, indexes.start, indexes.stop] for template, indexes in jobs]
        columns: list[list[list[Any]]] = await call.run_program(
            "expressions", {"jobs": arguments, "variables": variables}
        )
        return columns
