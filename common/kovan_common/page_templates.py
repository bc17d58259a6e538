"""What kovan's pages share: a stylesheet, escaping and a content security policy.

Import it on the first visit: it loads Jinja2.
"""

import base64
import hashlib
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup


class Look:
    """The templates in `folder`. Each puts `style` and `script` in its page, and `policy` allows those and no other."""

    def __init__(self, folder: Path, stylesheet: str, script: str | None = None) -> None:
        style = _read(Path(__file__).with_suffix(".css")) + _read(folder / stylesheet)
        self.policy = f"default-src 'none'; base-uri 'none'; style-src {policy_hash(style)}"
        self.templates = templates_in(folder)
        self.templates.filters["duration"] = duration
        self.templates.globals["style"] = Markup(style)
        if script:
            self.templates.globals["script"] = code = Markup(_read(folder / script))
            self.policy += f"; script-src {policy_hash(code)}"

    def render(self, template: str, **values: Any) -> str:
        return self.templates.get_template(template).render(values)


def templates_in(folder: Path) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    for unit, size, below in (("ms", 0.001, 0.9995), ("s", 1, 120), ("min", 60, 7200), ("h", 3600, 172_800)):
        if seconds < below:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 86400:.0f} days"


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def policy_hash(source: str) -> str:
    """What allows an inline script or style in a content security policy."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
