"""Makes an author's HTML and CSS safe to show. The pages' content security policy is a second line behind this."""

import re

import nh3

_TAGS = {*nh3.ALLOWED_TAGS, "iframe", "video", "audio", "source", "tfoot"} - {"area", "map"}
_ATTRIBUTES = nh3.ALLOWED_ATTRIBUTES | {
    "a": {"href", "target"},
    "iframe": {"src", "width", "height", "title", "allowfullscreen"},
    "video": {"src", "controls", "autoplay", "loop", "muted", "poster", "width", "height"},
    "audio": {"src", "controls"},
    "source": {"src", "type"},
}
_SCHEMES = {"http", "https", "mailto", "tel", "data"}


def _cleaner(tags: set[str], attributes: set[str], dropped: set[str]) -> nh3.Cleaner:
    return nh3.Cleaner(
        tags=_TAGS | tags,
        clean_content_tags={"script", "title", *dropped},
        attributes=_ATTRIBUTES | {"*": {"lang", "dir", "title", *attributes}},
        attribute_filter=_unless_embedded_document,
        set_tag_attribute_values={"iframe": {"sandbox": ""}},
        url_schemes=_SCHEMES,
        url_relative="deny",  # it would lead to kovan's own pages
    )


def _unless_embedded_document(tag: str, attribute: str, value: str) -> str | None:
    """Only pictures and media may have a `data:` address."""
    is_data = attribute in ("href", "src") and re.sub(r"[\0- ]", "", value[:200]).lower().startswith("data:")
    return None if is_data and tag in ("a", "iframe") else value


_FRAGMENT = _cleaner(set(), set(), {"style"})
_DOCUMENT = _cleaner({"style", "main", "section"}, {"style", "class", "id"}, set())


def safe_fragment(markup: str) -> str:
    """For a part of one of our pages."""
    return _FRAGMENT.clean(_encodable(markup))


def safe_message(markup: str) -> str:
    r"""A fragment in which, as in n8n, `\n` breaks the line and `\\n` does not."""
    return safe_fragment(re.sub(r"\\(\\?)n", lambda found: r"\n" if found[1] else "\n", markup))


def safe_document(markup: str) -> str:
    """For a page that is all the author's, and so keeps its styles."""
    return _DOCUMENT.clean(_encodable(markup))


def safe_css(css: str) -> str:
    """Without `<`, it cannot end the element that holds it."""
    return re.sub(r"</?style[^<>]*>", "", css, flags=re.IGNORECASE).replace("<", r"\3c ")


def _encodable(text: str) -> str:
    """nh3 refuses a lone surrogate."""
    return text.encode(errors="replace").decode()
