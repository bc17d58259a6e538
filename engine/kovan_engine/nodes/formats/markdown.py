"""Markdown, to and from HTML."""

from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Items, Outputs
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.paths import set_path
from kovan_engine.node import Node, copy_of
from kovan_engine.node.call import Call
from kovan_engine.nodes.formats.base import (
    Fields,
    FormatNode,
    ask,
    attempt_each,
    gather,
    in_options,
    text_of,
    unpaired_error,
)

_FROM_HTML = (
    *("blockElements", "bulletMarker", "codeBlockStyle", "codeFence", "emDelimiter", "globalEscape", "ignore"),
    *("keepDataImages", "lineStartEscape", "maxConsecutiveNewlines", "strongDelimiter", "textReplace"),
    "useLinkReferenceDefinitions",
)
_TO_HTML = (
    *("backslashEscapesHTMLTags", "completeHTMLDocument", "customizedHeaderId", "emoji", "encodeEmails"),
    *("disableForced4SpacesIndentedSublists", "excludeTrailingPunctuationFromURLs", "ghCodeBlocks", "ghMentions"),
    *("ghCompatibleHeaderId", "ghMentionsLink", "headerLevelStart", "literalMidWordAsterisks", "noHeaderId"),
    *("literalMidWordUnderscores", "openLinksInNewWindow", "parseImgDimensions", "prefixHeaderId", "rawHeaderId"),
    *("rawPrefixHeaderId", "requireSpaceBeforeHeadingText", "simpleLineBreaks", "simplifiedAutoLink", "tables"),
    *("smartIndentationFix", "splitAdjacentBlockquotes", "strikethrough", "tablesHeaderId", "tasklists"),
)


class Markdown(FormatNode):
    known = ("mode", "html", "markdown", "destinationKey", *in_options(*_FROM_HTML, *_TO_HTML))
    uses_sandbox = True
    late_choices = ("mode",)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._mode = self.choice("mode", "htmlToMarkdown", "markdownToHtml")
        self._source, options = ("html", _FROM_HTML) if self._mode == "htmlToMarkdown" else ("markdown", _TO_HTML)
        defaults = {self._source: "", "destinationKey": "data"}
        self.use(defaults, required=defaults, options=options)

    async def run(self, call: Call) -> Outputs:
        values = await self.compiled.evaluate(call)

        async def job(index: int) -> Fields:
            options = values.get("options", index)
            if (source := values.get(self._source, index)) is not UNDEFINED:
                return {self._source: source, "options": options}
            if self._source == "html":
                raise NodeError("The HTML to convert is undefined. Check the expression that gives it.")
            return {"options": options}

        def finish(index: int, converted: Any) -> Items:
            fields = copy_of(call.received[0][index]["json"])
            set_path(fields, text_of(values, "destinationKey", index), converted)
            return [{"json": fields}]

        converted = await ask(call, "markdown", await attempt_each(call, job), mode=self._mode)
        return [await gather(call, converted, finish, unpaired_error)]
