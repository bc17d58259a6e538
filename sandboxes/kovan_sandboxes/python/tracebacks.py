"""Python's traceback, with the user's own frames alone: the others show kovan's insides and the host's paths."""

import re
import traceback

from kovan_common.bounded_log import BoundedLog, shortened
from kovan_sandboxes.python.source import USER_FILES
from kovan_sandboxes.python.top_level import FUNCTION_NAME

_MOST_ERRORS = 3  # of a chain
_FIRST_FRAMES, _LAST_FRAMES = 4, 8
_LINE_CHARACTERS = 200
_CAUSED, _HANDLED = "That caused this error:", "While that was handled, this error was raised:"


def user_traceback(error: BaseException, code: str) -> str | None:
    """None if no line of `code` had a part in it."""
    source = re.split(r"\r\n?|\n", code)  # `splitlines` also splits where the compiler does not
    if not (text := _of_one(error, source)):
        return None
    for _ in range(_MOST_ERRORS - 1):
        earlier = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        if earlier is None or not (earlier_text := _of_one(earlier, source)):
            break
        text, error = f"{earlier_text}\n{_CAUSED if error.__cause__ else _HANDLED}\n{text}", earlier
    return text


def _of_one(error: BaseException, source: list[str]) -> str | None:
    places = [
        (number, frame.f_code.co_name)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename in USER_FILES
    ]
    if not places and isinstance(error, SyntaxError) and error.filename in USER_FILES and error.lineno:
        places = [(error.lineno, FUNCTION_NAME)]
    if not places:
        return None
    shown: BoundedLog[str] = BoundedLog(_FIRST_FRAMES, _LAST_FRAMES)
    for number, function in places:
        line = source[number - 1].strip() if 0 < (number or 0) <= len(source) else ""
        inside = "" if function == FUNCTION_NAME else f", in {function.strip('<>')}"  # n8n shows the text as HTML
        shown.add(f"  line {number}{inside}\n    {shortened(line, _LINE_CHARACTERS)}")
    return "\n".join(["Traceback (most recent call last):", *shown.lines(), _last_line(error)])


def _last_line(error: BaseException) -> str:
    try:
        message = shortened(str(error), _LINE_CHARACTERS)
    except Exception:  # the user's own __str__ failed
        message = ""
    return f"{type(error).__name__}: {message}".removesuffix(": ")
