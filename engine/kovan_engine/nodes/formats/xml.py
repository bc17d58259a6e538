"""XML, to and from JSON."""

from kovan_engine import node as kit
from kovan_engine.model.values.paths import member
from kovan_engine.node import UNDEFINED, Call, Fields, Item, NodeError, NodeType, Outputs, Parameter, Program

_KEYS = ("attrkey", "charkey")
_TO_JSON = ("explicitArray", "explicitRoot", "ignoreAttrs", "mergeAttrs", "normalize", "normalizeTags", "trim")
_PROGRAM = Program(__file__, "xml.js")


class Xml(NodeType):
    known = (
        kit.choice("mode", "xmlToJson", "jsonToxml", late=True),
        Parameter("dataPropertyName", "data", required=True),
        *kit.options(*_KEYS),
        *kit.options(*_TO_JSON, when={"mode": "xmlToJson"}),
        *kit.options("allowSurrogateChars", "cdata", "headless", "rootName", when={"mode": "jsonToxml"}),
    )
    reads_once = True
    uses_sandbox = True

    async def run(self, call: Call) -> Outputs:
        values, mode = await self.evaluate(call), self.parameters["mode"]
        name, given = values.text("dataPropertyName", 0), values.get("options")
        parses = mode == "xmlToJson"
        for key in _KEYS:
            if given.get(key) in ("__proto__", "constructor", "prototype"):
                raise NodeError(f'The option {key} may not be "{given[key]}". Choose another key.')

        def job(index: int) -> Fields:
            fields = call.received[0][index]["json"]
            if (source := member(fields, name) if parses else fields) is UNDEFINED:
                raise NodeError(f'Item has no JSON property called "{name}"', "Name the field that holds the XML.")
            return {"source": source}

        def finish(index: int) -> Item:
            return {"json": converted[index]} if parses else kit.paired(index, {name: converted[index]})

        def leave_out(message: str, index: int) -> None:
            call.hint("itemLeftOut", f"Item {index} was left out, as in n8n: {message}")

        converted = await call.run_jobs(_PROGRAM, await call.each(job), mode=mode, options=given)
        return [await call.map_items(finish, after=converted, failed=leave_out)]
