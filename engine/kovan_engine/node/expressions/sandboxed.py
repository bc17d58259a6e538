"""Running a node's templates in the JavaScript sandbox, as one task for all its items.

Before a node's first run the sandbox parses its code, and runs none of it. The answer says what the code reads, and
is kept for as long as the workflow is.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from kovan_engine.errors import ExpressionError, NodeError
from kovan_engine.model.values.kinds import INVALID_DATE, UNDEFINED, Date, DateTime, Duration, replace_dates
from kovan_engine.model.values.numbers import to_number
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.inputs import Needs
from kovan_engine.node.expressions.templates import Template
from kovan_engine.node.tasks import Program

_EXPRESSIONS = Program(__file__, "js/expressions.js")
_DATE_MARK = "\ufdd1Date"
_MAKES_DATES = re.compile(r"Date|\$now|\$today|\$evaluateExpression")
_OBJECTS = {"Date": Date, "Duration": Duration}

Columns = list[list[Any]]


class Job(NamedTuple):
    template: Template
    indexes: range
    keeps_date_time: bool


class _Code(msgspec.Struct):
    """The answer of `js/prepare.js`."""

    source: str
    names: list[str]
    reads: list[list[str]]
    writes: bool


class Sandboxed:
    def __init__(self, templates: Sequence[Template]) -> None:
        self._codes = list(dict.fromkeys(code for template in templates for code in template.codes))
        self._prepared: dict[str, _Code | None] | None = None  # None for a syntax error

    async def evaluate(self, jobs: list[Job], call: Call, variables: Mapping[str, Any]) -> list[Columns]:
        """For each job, a column for each code of its template."""
        if self._prepared is None:
            answer = await call.run_program(_EXPRESSIONS, {"unprepared": self._codes}, [])
            self._prepared = dict(zip(self._codes, msgspec.convert(answer, list[_Code | None]), strict=True))
        prepared = self._prepared
        codes = [[code for text in job.template.codes if (code := prepared[text])] for job in jobs]
        valid = [(job, own) for job, own in zip(jobs, codes, strict=True) if len(own) == len(job.template.codes)]
        results = iter(await _run(valid, call, variables) if valid else ())
        return [
            next(results) if len(own) == len(job.template.codes) else _syntax_errors(job, prepared)
            for job, own in zip(jobs, codes, strict=True)
        ]


async def _run(jobs: list[tuple[Job, list[_Code]]], call: Call, variables: Mapping[str, Any]) -> list[Columns]:
    codes = [code for _, own in jobs for code in own]
    needs = Needs({name for code in codes for name in code.names}, [path for code in codes for path in code.reads])
    start, stop = min(job.indexes.start for job, _ in jobs), max(job.indexes.stop for job, _ in jobs)
    given = await call.compute(lambda: needs.input(call, start, stop))
    marked = replace_dates(given, lambda date: {_DATE_MARK: date.number})
    arguments = {
        "jobs": [_described(job, own) for job, own in jobs],
        "variables": {name: value for name, value in variables.items() if name in needs.names or needs.is_open},
        "offset": start,
        "areItems": needs.wants_items,
        "hasDates": marked is not given,
    }
    answers = await call.run_program(_EXPRESSIONS, arguments, marked)
    try:
        return [_columns(job, *answer) for (job, _), answer in zip(jobs, answers, strict=True)]
    except (TypeError, ValueError, LookupError, RecursionError):
        raise NodeError(
            "The results of this node's expressions cannot be read", "Do not change built-in objects in an expression."
        ) from None


def _described(job: Job, codes: list[_Code]) -> dict[str, Any]:
    return {
        "codes": codes,
        "form": job.template.form,
        "start": job.indexes.start,
        "stop": job.indexes.stop,
        "keepsDateTime": job.keeps_date_time,
        "mayHoldDates": any(map(_MAKES_DATES.search, job.template.codes)),
    }


def _columns(job: Job, columns: Columns, notes: list[list[Any]]) -> Columns:
    if [type(column) is list and len(column) for column in columns] != [len(job.indexes)] * len(job.template.codes):
        raise ValueError("a column has the wrong size")
    for column, position, kind, *facts in notes:
        columns[column][position] = _noted(kind, facts)
    return columns


def _noted(kind: str, facts: list[Any]) -> Any:
    match kind, facts:
        case "undefined", []:
            return UNDEFINED
        case "invalid Date", []:
            return INVALID_DATE
        case "text", [str(text)]:
            return text
        case "number", [str(text)]:
            return to_number(text)
        case "error", [str(message), str(description)]:
            return ExpressionError(message, description or None)
        case "marked", [value]:
            return _unmarked(value)
        case "DateTime", [str(iso), str(text), int(number) | float(number), dict(place)]:
            moment = DateTime(iso, text, number)
            moment.place = place
            return moment
        case _, [str(iso), str(text), int(number) | float(number)]:
            return _OBJECTS[kind](iso, text, number)
    raise ValueError("a note has the wrong shape")


def _unmarked(value: Any) -> Any:
    if isinstance(value, list):
        return [_unmarked(element) for element in value]
    if not isinstance(value, dict):
        return value
    if _DATE_MARK in value:
        return _noted("Date", value[_DATE_MARK])
    return {key: _unmarked(inner) for key, inner in value.items()}


def _syntax_errors(job: Job, prepared: dict[str, _Code | None]) -> Columns:
    broken = next(code for code in job.template.codes if prepared[code] is None)
    remedy = f"This is not one JavaScript expression: {broken.strip()[:200]!r}. Code ends at the first }}}}."
    return [[ExpressionError("invalid syntax", remedy)] * len(job.indexes)] * len(job.template.codes)
