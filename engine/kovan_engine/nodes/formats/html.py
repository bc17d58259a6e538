"""HTML, and HTML Extract, which came before it."""

from collections.abc import Callable, Collection
from typing import Any, ClassVar

from kovan_engine import node as kit
from kovan_engine.model.values.paths import get_path, member
from kovan_engine.node import UNDEFINED, Call, Fields, Items, Node, NodeError, NodeType, Outputs, Parameter, Values
from kovan_engine.nodes.formats import html_table
from kovan_engine.nodes.formats.contents import HeldFiles

_PROGRAM = kit.Program(__file__, "html.js")
_EXTRACTION = (
    kit.choice("sourceData", "json", "binary", late=True),
    Parameter("dataPropertyName", "data", required=True),
    "extractionValues.values",
)
_WANTED = {"key": "", "cssSelector": "", "returnValue": "text", "attribute": "", "returnArray": False}


class Html(NodeType):
    versions: ClassVar[Collection[float]] = (1, 1.1, 1.2)
    known: ClassVar[Collection[str | Parameter]] = (
        kit.choice("operation", "generateHtmlTemplate", "extractHtmlContent", "convertToHtmlTable"),
        Parameter("html", "", expression=False, when={"operation": "generateHtmlTemplate"}),
        *kit.only(*_EXTRACTION, *kit.options("trimValues", "cleanUpText"), when={"operation": "extractHtmlContent"}),
        *kit.options(*html_table.OPTIONS, when={"operation": "convertToHtmlTable"}),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._operation = self.parameters.get("operation", "extractHtmlContent")
        if self._operation == "generateHtmlTemplate":
            if "html" not in node.parameters:
                raise kit.Unsupported(
                    "html is still the editor's sample page, which exports leave out. Write your own."
                )
            self.compiled = self.compile({"html": kit.Filled(self.parameters["html"].removeprefix("="))})
        elif self._operation == "extractHtmlContent":
            self.uses_sandbox = True
            blank: Fields = {"values": [{}]} if self.version > 1 else {}
            wanted = kit.entries(node.parameters.get("extractionValues", blank), "values", **_WANTED)
            for each in wanted:
                if each["returnValue"] not in ("text", "html", "attribute", "value"):
                    raise kit.Unsupported(f"returnValue {each['returnValue']!r} is not text, html, attribute or value.")
            self.compiled = self.compile(self.parameters | {"extractionValues": wanted})

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        if self._operation == "generateHtmlTemplate":
            return [await call.map_items(lambda index: kit.paired(index, {"html": values.get("html", index)}))]
        if self._operation == "convertToHtmlTable":
            return [[{"json": {"table": await html_table.table_of(call, values)}, "pairedItem": kit.pairs(call.count)}]]
        text_style = "laidOut" if self.version >= 1.2 else "joinedIfAny"
        return [await self._extract(call, values, text_style, get_path if self.version > 1 else member)]

    async def _extract(self, call: Call, values: Values, text_style: str, read: Callable[[Any, str], Any]) -> Items:
        """Versions differ in how an element becomes text, and in whether the source's name may be a path."""
        held = HeldFiles(call)

        async def job(index: int) -> Fields:
            name = values.text("dataPropertyName", index)
            if self.parameters["sourceData"] == "binary":
                source = (await held.read(index, name)).decode(errors="replace")
            elif (source := read(call.received[0][index]["json"], name)) is UNDEFINED:
                raise NodeError(f'No property named "{name}" exists!', "Name the field that holds the HTML.")
            if not (wanted := values.get("extractionValues", index)):
                raise NodeError("There is nothing to extract. Add an extraction value with a key and a selector.")
            pages = source if isinstance(source, list) else [source]
            return {"pages": pages, "wanted": wanted, "options": values.get("options", index)}

        found = await call.run_jobs(_PROGRAM, await call.each(job), text=text_style)
        return await call.map_items(lambda index: [kit.paired(index, fields) for fields in found[index]], after=found)


class HtmlExtract(Html):
    versions = (1,)
    known = (*_EXTRACTION, Parameter("options.trimValues", True))

    async def run(self, call: Call) -> Outputs:
        return [await self._extract(call, await self.evaluate(call), "joined", get_path)]
