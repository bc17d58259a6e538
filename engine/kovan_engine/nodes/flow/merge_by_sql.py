"""Merge's SQL mode. AlaSQL runs the query in the sandbox, over the tables `input1`, `input2` and so on."""

import re
from typing import Any

from kovan_engine.model.values.kinds import type_of
from kovan_engine.model.values.numbers import is_number
from kovan_engine.model.values.text import trim
from kovan_engine.node import UNDEFINED, Call, Item, Items, NodeError, Program, Values, as_fields, to_number

_SQL = Program(__file__, "sql.js")
DEFAULT_QUERY = "SELECT * FROM input1 LEFT JOIN input2 ON input1.name = input2.id"
_PAIR = "pairedItem"
_SELECT = re.compile(r"select\s", re.IGNORECASE)
_FROM = re.compile(r"\sfrom", re.IGNORECASE)


class _QueryFailed(NodeError):
    pass


async def join_by_sql(call: Call, values: Values, inputs: list[Items]) -> Items:
    query, version = values.get("query"), call.node.type_version
    parameters = _parameters(values.get("options.queryParameters", default=""))
    confirms = version < 3.2 or values.get("options.emptyQueryResult") == "success"
    if version >= 3.1 and query.lower().startswith("select"):
        # Each row carries its pair through the query as a column. Some queries fail with it, and run again without.
        tables = [[as_fields(item["json"]) | {_PAIR: item[_PAIR]} for item in items] for items in inputs]
        try:
            rows = await _rows(call, _selecting_pairs(query, len(inputs)), parameters, tables)
        except _QueryFailed:
            pass
        else:
            return list(map(_paired, rows)) or [{"json": {"success": True}}] * confirms
    rows = await _rows(call, query, parameters, [[item["json"] for item in items] for items in inputs])
    everything = [item[_PAIR] for items in inputs for item in items]
    return [{"json": row, _PAIR: everything} for row in rows or [{"success": True}] * confirms]


async def _rows(call: Call, query: str, parameters: list[Any], tables: list[Any]) -> list[dict[str, Any]]:
    match await call.run_program(_SQL, {"query": query, "parameters": parameters}, tables):
        case {"rows": list(results)}:
            # Several statements give a list of results.
            rows = (row for result in results for row in (result if isinstance(result, list) else [result]))
            return [row for row in rows if isinstance(row, dict)]
        case {"error": str(cause)}:
            raise _QueryFailed("Issue while executing query", cause)
    raise _QueryFailed("Issue while executing query", "It gave no rows. End it with a SELECT.")


def _selecting_pairs(query: str, inputs: int) -> str:
    """As in n8n, this needs a list of columns that stands on one line."""
    start = _SELECT.match(query)
    end = start and _FROM.search(query, start.end())
    if not (start and end) or (columns := query[start.end() : end.start()].strip()) == "*" or "\n" in columns:
        return query
    named = (number for number in range(1, inputs + 1) if f"input{number}" in query)
    return query[: end.start()] + "".join(f", input{n}.{_PAIR} AS {_PAIR}{n}" for n in named) + query[end.start() :]


def _paired(row: dict[str, Any]) -> Item:
    fields = {key: value for key, value in row.items() if not key.startswith(_PAIR)}
    return {"json": fields, _PAIR: [value for key, value in row.items() if key not in fields]}


def _parameters(given: Any) -> list[Any]:
    if given is UNDEFINED or given == "":
        return []
    if type(given) is str:
        texts = list(map(trim, given.split(",")))
        return [number if text and (number := to_number(text)) == number else text for text in texts]
    listed = [given] if is_number(given) else given
    if not isinstance(listed, list) or any(each is not None and type_of(each) == "object" for each in listed):
        raise NodeError("Query parameters must be text, a number, or a list of plain values")
    return listed
