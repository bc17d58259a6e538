"""HTML, and HTML Extract, which came before it."""

from kovan_engine.errors import NodeError, Unsupported
from kovan_engine.model.items import Items, Outputs
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.paths import get_path, member
from kovan_engine.node import Node, entries
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.parameters import Values
from kovan_engine.node.expressions.templates import Filled
from kovan_engine.nodes.formats import html_table
from kovan_engine.nodes.formats.base import (
    Fields,
    FormatNode,
    HeldFiles,
    ask,
    attempt_each,
    gather,
    in_options,
    paired,
    paired_to_all,
    text_of,
)

_EXTRACTION = ("sourceData", "dataPropertyName", "extractionValues.values")
_WANTED = {"key": "", "cssSelector": "", "returnValue": "text", "attribute": "", "returnArray": False}


class Html(FormatNode):
    versions = (1, 1.1, 1.2)
    known = ("operation", "html", *_EXTRACTION, *in_options("trimValues", "cleanUpText", *html_table.OPTIONS))
    late_choices = ("sourceData",)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._operation = self._chosen_operation()
        if self._operation == "generateHtmlTemplate":
            if "html" not in self.parameters:
                raise Unsupported("html is still the editor's sample page, which exports leave out. Write your own.")
            self.compiled = self.compile({"html": Filled(self.text("html").removeprefix("="))})
        elif self._operation == "convertToHtmlTable":
            self.use({}, options=html_table.OPTIONS)
        else:
            self._prepare_extraction()

    async def run(self, call: Call) -> Outputs:
        values = await self.compiled.evaluate(call)
        if self._operation == "generateHtmlTemplate":
            return [await call.map_items(lambda index: paired(index, {"html": values.get("html", index)}))]
        if self._operation == "convertToHtmlTable":
            return [[paired_to_all(call, {"json": {"table": await html_table.table_of(call, values)}})]]
        return [await self._extract(call, values)]

    def _chosen_operation(self) -> str:
        return self.choice("operation", "generateHtmlTemplate", "extractHtmlContent", "convertToHtmlTable")

    def _style(self) -> Fields:
        """What differs between versions: how text is read, the default options, and how the source is named."""
        return {"text": "laidOut" if self.version >= 1.2 else "joinedIfAny", "options": {}, "path": self.version > 1}

    def _prepare_extraction(self) -> None:
        self.uses_sandbox = True
        self._from_file = self.choice("sourceData", "json", "binary") == "binary"
        self.use({"dataPropertyName": "data"}, required=["dataPropertyName"], options=("trimValues", "cleanUpText"))
        blank: Fields = {"values": [{}]} if self.version > 1 else {}
        wanted = entries(self.parameters.get("extractionValues", blank), "values", **_WANTED)
        for each in wanted:
            if each["returnValue"] not in ("text", "html", "attribute", "value"):
                raise Unsupported(f"returnValue {each['returnValue']!r} is not text, html, attribute or value.")
        options = self._style()["options"] | self.shown["options"]
        self.compiled = self.compile(self.shown | {"wanted": wanted, "options": options})

    async def _extract(self, call: Call, values: Values) -> Items:
        style, held = self._style(), HeldFiles(call)
        read = get_path if style["path"] else member

        async def job(index: int) -> Fields:
            name = text_of(values, "dataPropertyName", index)
            if self._from_file:
                source = (await held.read(index, name)).decode(errors="replace")
            elif (source := read(call.received[0][index]["json"], name)) is UNDEFINED:
                raise NodeError(f'No property named "{name}" exists!', "Name the field that holds the HTML.")
            if not (wanted := values.get("wanted", index)):
                raise NodeError("There is nothing to extract. Add an extraction value with a key and a selector.")
            pages = source if isinstance(source, list) else [source]
            return {"pages": pages, "wanted": wanted, "options": values.get("options", index)}

        found = await ask(call, "html", await attempt_each(call, job), text=style["text"])
        return await gather(call, found, lambda index, pages: [paired(index, fields) for fields in pages])


class HtmlExtract(Html):
    versions = (1,)  # type: ignore[assignment]
    known = (*_EXTRACTION, "options.trimValues")

    def _chosen_operation(self) -> str:
        return "extractHtmlContent"

    def _style(self) -> Fields:
        return {"text": "joined", "options": {"trimValues": True}, "path": True}
