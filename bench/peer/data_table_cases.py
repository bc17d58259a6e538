"""Write the Data Table cases, run them on a new n8n, and store both in tests/tables/cases.jsonl.

    PEER_DIR=... python -m bench.peer.data_table_cases

They stand apart from tests/cases/, because each makes a table and so needs a store that has never run it.
"""

import asyncio
import json
from pathlib import Path

from bench.peer.live_n8n import new_n8n
from tests.support.cases import summarize
from tests.support.engines import chain, node
from tests.support.tables import FROM_INPUT, by_name, create, steady, values, where

FILE = Path(__file__).parents[2] / "tests/tables/cases.jsonl"
TABLE = "<table>"
COLUMNS = {"name": "string", "qty": "number", "paid": "boolean", "due": "date"}
ROWS = [
    {"name": "Ada", "qty": 3, "paid": True, "due": "2024-03-01T10:00:00Z"},
    {"name": "bob_1", "qty": 10.5, "paid": False, "due": "2023-12-31T23:59:59.999Z"},
    {"name": "", "qty": 3},
    {},
    {"name": "adam*", "qty": -1, "paid": True, "due": "2024-03-01T12:00:00+01:00"},
]
ALL, DRY = {"matchType": "allConditions"}, {"options": {"dryRun": True}}
ADA, NOBODY = where(("name", "eq", "Ada")), where(("name", "eq", "nobody"))


def items(*rows):
    return [
        node("List", "set", 3.4, {"mode": "raw", "jsonOutput": json.dumps({"rows": rows})}, executeOnce=True),
        node("Items", "splitOut", 1, {"fieldToSplitOut": "rows"}),
    ]


def row(operation, *parts, version=1.1, name="Node", **settings):
    parameters = {"operation": operation, "dataTableId": by_name(TABLE)}
    for part in parts:
        parameters |= part
    return node(name, "dataTable", version, parameters, **settings)


def table(operation, name="Node", **parameters):
    return row(operation, {"resource": "table"}, parameters, name=name)


def seeded(*nodes):
    given = [each | {"name": f"Seed {each['name']}"} for each in items(*ROWS)]
    return [*given, row("insert", FROM_INPUT, {"options": {"optimizeBulk": True}}, name="Seed"), *nodes]


def afterwards():
    return row("get", {"returnAll": True}, name="Afterwards", executeOnce=True)


def kinds():
    text = "={{ typeof $json.due }} {{ typeof $json.createdAt }} {{ String($json.due) }}"
    return node("Kinds", "set", 3.4, {"assignments": {"assignments": [{"name": "t", "type": "string", "value": text}]}})


def inserts():
    yield "rows from the input", [*items(*ROWS), row("insert", FROM_INPUT), kinds()]
    yield "system columns of the input", [*items({"id": 9, "createdAt": "x", "name": "a"}), row("insert", FROM_INPUT)]
    yield "no values", [row("insert")]
    by_expression = {"dataTableId": by_name(f"={{{{ '{TABLE}' }}}}")}
    yield "a table by expression", [*items(*ROWS[:2]), row("insert", FROM_INPUT, by_expression)]
    bulk = {"options": {"optimizeBulk": True}}
    yield "in bulk by expression", [*items(*ROWS[:2]), row("insert", FROM_INPUT, by_expression, bulk)]
    given = {
        "name": [5, 1.5, 12345678901234, 0.1 + 0.2, True, False, "a\0b é", None],
        "qty": ["7", " 1e3 ", "", True, "0x10", 2**53 + 2],
        "paid": ["TRUE", "false", 1, "0"],
        "due": ["2024-02-03", "2024-02-03 04:05:06", "Sat, 03 Feb 2024 04:05:06 GMT", "March 5, 2024", 2024],
    }
    for column, cells in given.items():
        yield f"conversions of {column}", [*items(*({column: each} for each in cells)), row("insert", FROM_INPUT)]
    refused = [{"qty": "x"}, {"paid": "yes"}, {"paid": ""}, {"due": "soon"}, {"due": ""}, {"due": 1700000000000}]
    for bad in [*refused, {"other": 1}, {"Name": "a"}, {"name": [1]}, {"name": {"a": 1}}]:
        yield f"refuses {bad}", [*items(ROWS[0], bad), row("insert", FROM_INPUT)]
    moment = "DateTime.fromISO('2024-05-06T07:08:09+02:00')"
    for label, schema in (("a schema", COLUMNS | {"due": "dateTime"}), ("no schema", None)):
        cells = {"name": "={{ $json.no }}", "qty": "={{ '4' }}", "paid": "true", "due": f"={{{{ {moment} }}}}"}
        yield f"expressions with {label}", [row("insert", values(schema, **cells))]
        yield f"a bad number with {label}", [row("insert", values(schema, qty="={{ 'x' }}"))]
        yield f"a date as text with {label}", [row("insert", values(schema, name=f"={{{{ {moment} }}}}"))]
    yield "an id of its own", [row("insert", values(id=4))]
    yield (
        "after the last row went",
        seeded(row("deleteRows", where(("id", "eq", 5)), name="Gone"), row("insert", values())),
    )


def reads():
    conditions = [
        *(("name", test, "Ada") for test in ("eq", "neq", "gt", "lte")),
        *(("name", test, text) for test in ("like", "ilike") for text in ("da", "A%", "%a", "a%a%", "_", "*", "")),
        *((column, test) for column in COLUMNS for test in ("isEmpty", "isNotEmpty")),
        *(("qty", test, "3") for test in ("eq", "neq", "gt", "gte", "lt", "lte", "like")),
        *(("due", test, "2024-03-01T11:00:00+01:00") for test in ("eq", "neq", "gt", "lte")),
        *(("name", test, "={{ null }}") for test in ("eq", "neq", "gt", "like")),
        *(("name", test, "={{ $json.no }}") for test in ("eq", "neq")),
        *[("paid", "isTrue"), ("paid", "isFalse"), ("paid", "eq", "true"), ("paid", "neq", "true")],
        *[("name", "eq"), ("name", "=eq", "Ada"), ("name", "equal", "Ada"), ("name", "like", "={{ 1 }}")],
        *[("name", "gt", "={{ 1 }}"), ("name", "eq", "={{ {a: 1} }}"), ("qty", "eq", "x"), ("qty", "eq", "")],
        *[("due", "gt", "soon"), ("due", "gte", "2024-03-01"), ("id", "eq", "2"), ("id", "gt", 3)],
        *[("createdAt", "gt", "2020-01-01"), ("updatedAt", "lt", "2020-01-01"), ("other", "eq", "x")],
    ]
    for condition in conditions:
        yield f"where {' '.join(map(str, condition))}", seeded(row("get", where(condition)))
    for second in (("name", "eq", "Ada"), ("name", "eq", "bob_1"), ("paid", "isNotEmpty")):
        both = where(("qty", "eq", 3), second)
        yield f"any with {second}", seeded(row("get", both))
        yield f"all with {second}", seeded(row("get", both, ALL))
    yield "the default column", seeded(row("get", {"filters": {"conditions": [{"keyValue": "2"}]}}))
    for limit in (2, 0, "={{ '2' }}"):
        yield f"a limit of {limit}", seeded(row("get", {"limit": limit}))
    for column in (*COLUMNS, "id", "other"):
        for direction in ({"orderByDirection": "ASC"}, {}):
            order = {"orderBy": True, "orderByColumn": column, "limit": 4} | direction
            yield f"ordered by {column} {direction}", seeded(row("get", order))
    for version in (1, 1.1):
        yield f"dates in version {version}", seeded(row("get", ADA, version=version), kinds())
    each = items({"n": 3}, {"n": 4}, {"n": -1})
    for operation in ("get", "rowExists", "rowNotExists"):
        yield f"{operation} for each item", seeded(*each, row(operation, where(("qty", "eq", "={{ $json.n }}"))))
    yield "rowExists with another condition", seeded(*each, row("rowExists", where(("qty", "gt", "={{ $json.n }}"))))
    yield "rowExists with isEmpty", seeded(row("rowExists", where(("name", "isEmpty", "nobody"))))
    yield "rowExists with no condition", seeded(row("rowExists"))
    for on_error in ("continueRegularOutput", "continueErrorOutput"):
        failing = row("get", where(("={{ $json.c }}", "eq", "Ada")), onError=on_error)
        yield on_error, seeded(*items({"c": "other"}, {"c": "name"}), failing)


def changes():
    new = values(qty="8", due="2024-07-08T09:10:11Z", paid=False)
    for operation in ("update", "upsert", "deleteRows"):
        for label, match in (("two rows", where(("qty", "eq", 3))), ("no row", NOBODY), ("no condition", {})):
            for dry in ({}, DRY):
                change = row(operation, match, dry, {} if operation == "deleteRows" else new, alwaysOutputData=True)
                yield f"{operation} of {label}{' as a dry run' * bool(dry)}", seeded(change, afterwards())
    yield "update with no values", seeded(row("update", ADA, values()))
    yield "update to null", seeded(row("update", ADA, values(qty="={{ null }}", name="={{ $json.no }}")), kinds())
    upsert = row("upsert", where(("name", "eq", "={{ $json.name }}")), FROM_INPUT)
    rows = items({"name": "x", "qty": 1}, {"name": "Ada", "qty": 2}, {"name": "x", "qty": 3})
    yield "upsert sees the items before", seeded(*rows, upsert, afterwards())


def tables():
    listing = table("list", "Listed", options={"filterName": TABLE, "sortField": "name", "sortDirection": "desc"})
    yield "create and list", [create("Node", f"{TABLE} b", {"a": "string"}), listing | {"executeOnce": True}]
    yield "create again", [create("Node", TABLE, {})]
    yield "create unless it exists", [create("Node", TABLE, {}, options={"createIfNotExists": True})]
    for column in ("a b", "1a", "ID", "dryRunState"):
        yield f"create with a column {column}", [create("Node", f"{TABLE} b", {column: "string"})]
    yield "clear", seeded(table("clear"), row("insert", values(), name="Again"))
    yield "delete", [table("delete"), listing]
    yield "delete by id", [table("delete", dataTableId={"__rl": True, "mode": "id", "value": "={{ $json.id }}"})]
    yield "rename", [table("update", newName=f"{TABLE} new"), listing]
    yield "rename to its own name", [table("update", newName=TABLE)]
    yield "a name in capitals", seeded(row("get", ADA, {"dataTableId": by_name(f"={{{{ '{TABLE}'.toUpperCase() }}}}")}))
    yield "a missing name", [row("get", {"dataTableId": by_name("missing")})]
    yield "a missing id", [row("get", {"dataTableId": {"__rl": True, "mode": "id", "value": "missing"}})]


async def main():
    named = [
        (f"{group.__name__}: {name}", nodes) for group in (inserts, reads, changes, tables) for name, nodes in group()
    ]
    async with new_n8n() as (n8n, _, _):
        lines = []
        for number, (name, nodes) in enumerate(named):
            text = json.dumps(chain(create("Create", TABLE, COLUMNS), *nodes)).replace(TABLE, f"case-{number:03}")
            expect = steady(summarize(await n8n.execute(workflow := json.loads(text))))
            # What only prepares a case is the same in most, and is left out.
            expect["runs"] = [run for run in expect["runs"] if not run["node"].startswith(("Start", "Create", "Seed "))]
            lines.append(json.dumps({"name": name, "workflow": workflow, "expect": expect}, separators=(",", ":")))
    FILE.write_text("".join(line + "\n" for line in lines))


if __name__ == "__main__":
    asyncio.run(main())
