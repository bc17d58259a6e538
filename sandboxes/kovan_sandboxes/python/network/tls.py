"""Makes `ssl` trust the authorities that the runner trusts: the system's and the operator's extra ones.

A sandbox cannot read their files, so it asks the runner for them. It does so when a context is first used, because
packages make contexts as they are imported, which may be before any task.
"""

import _thread
import os
import re
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from kovan_sandboxes.confinement import readable
from kovan_sandboxes.protocol import network
from kovan_sandboxes.python.network import calls, sockets

# Libraries want the name of a file that exists. Loading this one loads the runner's authorities.
DEFAULT_FILE = os.path.join(os.path.dirname(__file__), "authorities.pem")
_CERTIFICATE = r"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----"
_NEED_AUTHORITIES = ("_wrap_socket", "_wrap_bio", "get_ca_certs", "cert_store_stats")

_loading = _thread.allocate_lock()


def adapt(ssl: Any) -> None:
    load, read, paths = ssl.SSLContext.load_verify_locations, ssl.SSLSocket.read, ssl.get_default_verify_paths

    def load_verify_locations(self: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        if cafile and _is_default_bundle(bundle := os.fsdecode(cafile)):
            vars(self).setdefault("_awaited_bundles", set()).add(bundle)
            cafile = None
            if capath is None and cadata is None:
                return
        load(self, cafile, capath, cadata)

    def with_authorities(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def loading_first(self: Any, *arguments: Any, **options: Any) -> Any:
            with _loading:
                # In a fork server there is no runner to ask, so the context must load them again in a task.
                in_task = calls.requester is not None
                take = vars(self).pop if in_task else vars(self).get
                bundles = self.verify_mode != ssl.CERT_NONE and take("_awaited_bundles", None)
                if bundles and (certificates := _certificates(frozenset(bundles), in_task)):
                    load(self, cadata=certificates)
            return method(self, *arguments, **options)

        return loading_first

    def read_to_a_true_end(self: Any, len: int = 1024, buffer: Any = None) -> Any:
        try:
            received = read(self, len, buffer)
        except BrokenPipeError:  # OpenSSL has answered a sudden end with an alert
            sockets.raise_if_reset(self)
            raise
        if len and not received:
            sockets.raise_if_reset(self)
        return received

    ssl.SSLContext.load_verify_locations = load_verify_locations
    ssl.SSLContext.set_default_verify_paths = lambda self: load_verify_locations(self, DEFAULT_FILE)
    for name in _NEED_AUTHORITIES:
        setattr(ssl.SSLContext, name, with_authorities(getattr(ssl.SSLContext, name)))
    ssl.SSLSocket.read = read_to_a_true_end
    ssl.get_default_verify_paths = lambda: paths()._replace(cafile=DEFAULT_FILE, capath=None)


def _is_default_bundle(path: str) -> bool:
    """certifi, botocore and others bring a list of public authorities, to use where the system's would be."""
    in_package = any(f"/{folder}/" in path for folder in readable.PACKAGE_FOLDER_NAMES)
    return path == DEFAULT_FILE or (in_package and os.path.basename(path) == "cacert.pem")


@cache
def _certificates(bundles: frozenset[str], in_task: bool) -> str:
    """The runner's and the bundles', each once: most are in both, and parsing them is the slow part."""
    texts = [calls.call(network.AUTHORITIES) if in_task else ""]
    for path in bundles:
        with open(path, encoding="utf-8") as bundle:
            texts.append(bundle.read())
    return "\n".join(dict.fromkeys(re.findall(_CERTIFICATE, "\n".join(texts))))
