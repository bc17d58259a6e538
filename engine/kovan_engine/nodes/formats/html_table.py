"""Items as an HTML table, in which their text can neither run, load or link to anything, nor break the table."""

import html
import re
from typing import Any

from kovan_engine.model.values.kinds import keys
from kovan_engine.node import UNDEFINED, Call, Fields, NodeError, Values, as_fields, to_text, truthy

OPTIONS = (
    *("capitalize", "customStyling", "caption", "allowMarkup"),
    *("tableAttributes", "headerAttributes", "rowAttributes", "cellAttributes"),
)
MAX_CELLS = 2_000_000
MAX_REPEATED_CHARACTERS = 256 << 20

_CELL_STYLE = "margin:0; padding:7px 20px 7px 0px; border-bottom:1px solid #eee"
_STYLES = {
    "table": "style='border-spacing:0; font-family:helvetica,arial,sans-serif'",
    "header": f"style='{_CELL_STYLE}; text-align:left; color:#888; font-weight:normal'",
    "cell": f"style='{_CELL_STYLE}'",
}
# Elements that act, change how the rest is parsed or end a cell, even when they have no attributes.
_ACTIVE = (
    "applet|audio|base|body|button|canvas|caption|col|colgroup|datalist|dialog|embed|form|frame|frameset|head|html|"
    "iframe|input|marquee|math|noembed|noframes|noscript|object|plaintext|script|select|style|svg|table|tbody|td|"
    "template|textarea|tfoot|th|thead|title|tr|video|xmp"
)
# Any start of markup but a bare tag such as <b> or <br/>, which n8n's users rely on and which can only style text.
_MARKUP = re.compile(rf"<(?=[a-z/!?])(?!/?(?!(?:{_ACTIVE})\b)[a-z][a-z0-9]{{0,30}} ?/?>)", re.IGNORECASE)


async def table_of(call: Call, values: Values) -> str:
    rows = list(map(as_fields, call.fields))
    names = await call.compute(lambda: list({name: None for row in rows for name in keys(row)}))
    if len(rows) * len(names) > MAX_CELLS:
        raise NodeError(
            f"A table of {len(rows):,} rows and {len(names):,} columns has over {MAX_CELLS:,} cells. "
            "Give the node fewer items or fields."
        )
    table = _Table(values)
    text = await call.compute(lambda: table.write(names, rows), len(rows) * len(names))
    if table.escaped:
        call.hint("markupAsText", f"{table.escaped} cells held markup, shown as text. The option allowMarkup keeps it.")
    return text


class _Table:
    def __init__(self, values: Values) -> None:
        self._values = values
        self._options = values.get("options")
        self._styled = not truthy(self._options.get("customStyling"))
        self._allows_markup = self._options.get("allowMarkup") is True
        self._repeated = 0
        self.escaped = 0

    def write(self, names: list[str], rows: list[Fields]) -> str:
        caption = self._options.get("caption")
        titles = map(_capitalized, names) if truthy(self._options.get("capitalize")) else names
        parts = [
            self._opening("table", "table"),
            f"<caption>{to_text(caption)}</caption>" if truthy(caption) else "",
            self._opening("thead", "header"),
            "<tr>",
            *(f"<th>{self._text(title)}</th>" for title in titles),
            "</tr></thead><tbody>",
        ]
        for index, row in enumerate(rows):
            cell = self._opening("td", "cell", index)
            self._repeated += len(cell) * len(names)
            if self._repeated > MAX_REPEATED_CHARACTERS:
                raise NodeError("The cell attributes would make the table too large. Shorten them, or use a class.")
            parts.append(self._opening("tr", "row", index))
            parts += [f"{cell}{self._content(row.get(name, UNDEFINED))}</td>" for name in names]
            parts.append("</tr>")
        return "".join([*parts, "</tbody></table>"])

    def _opening(self, tag: str, part: str, index: int = 0) -> str:
        attributes = self._values.get(("options", f"{part}Attributes"), index, "")
        return f"<{tag} {_STYLES.get(part, '') if self._styled else ''} {to_text(attributes)}>"

    def _content(self, value: Any) -> str:
        if type(value) is bool:
            return '<input type="checkbox" checked="checked"/>' if value else '<input type="checkbox" />'
        return self._text(to_text(value))

    def _text(self, text: str) -> str:
        if "<" not in text or self._allows_markup or not _MARKUP.search(text):
            return text
        self.escaped += 1
        return html.escape(text, quote=False)


def _capitalized(name: str) -> str:
    return " ".join(word[0].upper() + word[1:] for word in name.split("_") if word)
