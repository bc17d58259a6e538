"""The standard modules that have a fork server of their own, which a task uses only if it happens to be running.

Importing one takes many times as long as a small task, but too few tasks do so for every fork to carry them.
"""

import importlib
import re
from contextlib import suppress
from functools import partial
from types import ModuleType

from kovan_sandboxes.protocol.startup import Options
from kovan_sandboxes.python import import_hooks

_SLOW = """asyncio concurrent.futures configparser difflib email.message email.mime.application email.mime.multipart
    email.mime.text email.parser email.policy email.utils gzip html.parser http.client imaplib logging pathlib pickle
    pprint smtplib socket sqlite3 ssl tarfile tempfile urllib.request xml.dom.minidom xml.etree.ElementTree zipfile"""
_NAMES = "|".join(map(re.escape, _SLOW.split()))
# Compiled on first use, which only the runner makes.
_IMPORT = rf"(?m)^[ \t]*+(?:from |import (?:[\w. ]{{1,50}}+, ?){{0,10}})(?:{_NAMES}|email|xml)\b"
# The packages that do not import their own parts, some of which that fork server has.
_PARENTS = ("concurrent", "email", "email.mime", "html", "http", "urllib", "xml", "xml.dom", "xml.etree")


def imports_slow_module(code: str) -> bool:
    return bool(re.search(_IMPORT, code))


def prepare(options: Options) -> None:
    """For every fork server. `import email` and then `email.utils` must not work in one and fail in the other."""
    if not options.preload:
        for name in _PARENTS:
            import_hooks.adapt(name, lambda parent: setattr(parent, "__getattr__", partial(_import_part, parent)))
    for name in _SLOW.split() if options.more_standard_modules else ():
        with suppress(ImportError):  # Python can be built without sqlite3 or ssl
            importlib.import_module(name)


def _import_part(parent: ModuleType, name: str) -> ModuleType:
    if not name.startswith("_"):
        with suppress(ModuleNotFoundError):
            return importlib.import_module(f"{parent.__name__}.{name}")
    raise AttributeError(f"module {parent.__name__!r} has no attribute {name!r}", name=name, obj=parent)
