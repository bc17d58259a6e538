"""Markdown, to and from HTML."""

from kovan_engine import node as kit
from kovan_engine.model.values.paths import set_path
from kovan_engine.node import UNDEFINED, Call, Fields, Item, NodeError, NodeType, Outputs, Parameter, Program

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
_PROGRAM = Program(__file__, "markdown.js")


class Markdown(NodeType):
    known = (
        kit.choice("mode", "htmlToMarkdown", "markdownToHtml", late=True),
        *kit.only(Parameter("html", "", required=True), *kit.options(*_FROM_HTML), when={"mode": "htmlToMarkdown"}),
        *kit.only(Parameter("markdown", "", required=True), *kit.options(*_TO_HTML), when={"mode": "markdownToHtml"}),
        Parameter("destinationKey", "data", required=True),
    )
    uses_sandbox = True

    async def run(self, call: Call) -> Outputs:
        values, mode = await self.evaluate(call), self.parameters["mode"]
        name = "html" if mode == "htmlToMarkdown" else "markdown"

        def job(index: int) -> Fields:
            if (source := values.get(name, index)) is UNDEFINED and name == "html":
                raise NodeError("The HTML to convert is undefined. Check the expression that gives it.")
            return {"options": values.get("options", index)} | ({} if source is UNDEFINED else {name: source})

        def finish(index: int) -> Item:
            fields = kit.copy_of(call.received[0][index]["json"])
            set_path(fields, values.text("destinationKey", index), converted[index])
            return {"json": fields}

        converted = await call.run_jobs(_PROGRAM, await call.each(job), mode=mode)
        return [await call.map_items(finish, after=converted, failed=lambda message, _: {"json": {"error": message}})]
