"""XML, to and from JSON."""

from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Items, Outputs
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.paths import member
from kovan_engine.node import Node
from kovan_engine.node.call import Call
from kovan_engine.nodes.formats.base import Fields, FormatNode, ask, attempt_each, gather, in_options, paired, text_of

_KEYS = ("attrkey", "charkey")
_OPTIONS = {
    "xmlToJson": ("explicitArray", "explicitRoot", "ignoreAttrs", "mergeAttrs", "normalize", "normalizeTags", "trim"),
    "jsonToxml": ("allowSurrogateChars", "cdata", "headless", "rootName"),
}


class Xml(FormatNode):
    known = ("mode", "dataPropertyName", *in_options(*_KEYS, *_OPTIONS["xmlToJson"], *_OPTIONS["jsonToxml"]))
    uses_sandbox = True
    late_choices = ("mode",)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._mode = self.choice("mode", *_OPTIONS)
        self.use({"dataPropertyName": "data"}, required=["dataPropertyName"], options=_KEYS + _OPTIONS[self._mode])

    async def run(self, call: Call) -> Outputs:
        values = await self.compiled.evaluate(call, indexes=range(1))
        name, options = text_of(values, "dataPropertyName", 0), values.get("options")
        parses = self._mode == "xmlToJson"
        for key in _KEYS:
            if options.get(key) in ("__proto__", "constructor", "prototype"):
                raise NodeError(f'The option {key} may not be "{options[key]}". Choose another key.')

        async def job(index: int) -> Fields:
            fields = call.received[0][index]["json"]
            if (source := member(fields, name) if parses else fields) is UNDEFINED:
                raise NodeError(f'Item has no JSON property called "{name}"', "Name the field that holds the XML.")
            return {"source": source}

        def finish(index: int, converted: Any) -> Items:
            return [{"json": converted} if parses else paired(index, {name: converted})]

        def leave_out(message: str, index: int) -> None:
            call.hint("itemLeftOut", f"Item {index} was left out, as in n8n: {message}")

        converted = await ask(call, "xml", await attempt_each(call, job), mode=self._mode, options=options)
        return [await gather(call, converted, finish, leave_out)]
