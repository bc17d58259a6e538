"""Data Table: its parameters, and the items that it makes of each operation's results."""

from kovan_engine import node as kit
from kovan_engine.node import Call, Items, Node, NodeError, NodeType, Outputs, Parameter, Values, paired
from kovan_engine.nodes.tables.finding import names_of
from kovan_engine.nodes.tables.operations import Operation, Operations

_OPERATIONS: dict[str, dict[str, Operation]] = {
    "row": {
        "insert": Operations.insert,
        "get": Operations.get,
        "update": Operations.update,
        "upsert": Operations.upsert,
        "deleteRows": Operations.delete_rows,
    },
    "table": {
        "list": Operations.list_tables,
        "create": Operations.create_table,
        "clear": Operations.clear_table,
        "delete": Operations.delete_table,
        "update": Operations.rename_table,
    },
}
_CHECKS = ("rowExists", "rowNotExists")
_CHANGES = ("update", "upsert", "deleteRows")


def _for(resource: str, operations: str | tuple[str, ...], *parameters: str | Parameter) -> list[Parameter]:
    return kit.only(*parameters, when={"resource": resource, "operation": operations})


class DataTable(NodeType):
    versions = (1, 1.1)
    known = (
        kit.choice("resource", "row", "table"),
        # An unknown one fails only when the node runs, as in n8n, so the workflow's other branches still work.
        Parameter("operation", "insert", expression=False, when={"resource": "row"}),
        Parameter("operation", "list", expression=False, when={"resource": "table"}),
        Parameter("dataTableId", {}, when={"resource": "row"}),
        *_for("row", ("insert", "update", "upsert"), "columns"),
        *_for("row", ("get", *_CHECKS, *_CHANGES), Parameter("matchType", "anyCondition"), "filters"),
        *_for("row", "insert", *kit.options("optimizeBulk")),
        *_for("row", _CHANGES, *kit.options("dryRun")),
        *_for("row", "get", Parameter("returnAll", False), Parameter("orderBy", False)),
        *_for("table", ("clear", "delete", "update"), Parameter("dataTableId", {})),
        *_for("table", "create", Parameter("tableName", required=True), "columns", *kit.options("createIfNotExists")),
        *_for("table", "update", Parameter("newName", required=True)),
        *_for("table", "list", Parameter("returnAll", True), *kit.options("filterName", "sortField", "sortDirection")),
        Parameter("limit", 50, when={"returnAll": False}),
        *kit.only(
            Parameter("orderByColumn", "createdAt"), Parameter("orderByDirection", "DESC"), when={"orderBy": True}
        ),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._resource, self._operation = self.parameters["resource"], kit.fixed(self.parameters["operation"])
        if "dataTableId" in self.parameters and not any(names_of(self.parameters["dataTableId"])):
            self.missing.append("dataTableId")
        needs_condition = self._resource == "row" and self._operation in (*_CHECKS, *_CHANGES)
        if needs_condition and not (self.parameters.get("filters") or {}).get("conditions"):
            self.missing.append("filters.conditions")

    async def run(self, call: Call) -> Outputs:
        return await self.run_with(call, await self.evaluate(call))

    async def run_with(self, call: Call, values: Values) -> Outputs:
        """As a tool, it is given values in which a model has had its say."""
        async with call.services.open_tables() as tables:
            return await self._perform(call, Operations(call, values, tables))

    async def _perform(self, call: Call, operations: Operations) -> Outputs:
        if self._resource == "row" and self._operation in _CHECKS:
            return [await self._check(call, operations)]
        if not (operation := _OPERATIONS[self._resource].get(self._operation)):
            known = [*_OPERATIONS[self._resource], *(_CHECKS if self._resource == "row" else ())]
            raise NodeError(f"Data Table has no operation {self._operation!r}", f"Use one of: {', '.join(known)}.")
        if operation is Operations.insert and self.compiled.is_constant("dataTableId"):
            return [await self._insert_all(call, operations)]

        async def perform(index: int) -> Items:
            return [paired(index, fields) for fields in await operation(operations, index)]

        return [await call.map_items(perform)]

    async def _check(self, call: Call, operations: Operations) -> Items:
        async def check(index: int) -> Items:
            return [call.items[index]] if await operations.has_row(index) == (self._operation == "rowExists") else []

        return await call.map_items(check)

    async def _insert_all(self, call: Call, operations: Operations) -> Items:
        try:
            made = await operations.insert_all()
        except NodeError as error:
            if not call.continue_on_fail:
                raise
            return [kit.error_item(error.message, index) for index in range(call.count)]
        if self.parameters["options"].get("optimizeBulk"):
            return [{"json": made[0]}]
        return [paired(index, fields) for index, fields in enumerate(made)]
