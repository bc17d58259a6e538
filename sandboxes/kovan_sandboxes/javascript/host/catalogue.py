"""Which modules `require` gives, which it refuses, and what to use instead. It imports nothing heavy."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

# The guest's table of these is guest/js/platform/modules/built-in.js.
PROVIDED = frozenset(
    {
        *("assert", "assert/strict", "buffer", "crypto", "events", "path", "path/posix", "punycode", "querystring"),
        *("stream", "stream/promises", "string_decoder", "timers", "timers/promises", "url", "util", "util/types"),
        "zlib",
    }
)
STAND_INS_FOR_PACKAGES = frozenset({"module", "os", "process", "tty"})  # just enough of each for a package to load
BUNDLED_PACKAGES = frozenset({"luxon", "moment"})  # these need no library folder

_REQUEST = "Use helpers.httpRequest or an HTTP Request node."
_PROGRAM = "Run the program in a node or service of its own, and pass its output to the Code node."
_NO_NEED = "Remove its use: code in the sandbox has no host to inspect or control."


def _each(alternative: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), alternative)


_REFUSED_BUILTINS = {
    **_each("Pass files in as binary data, and read them with helpers.getBinaryDataBuffer.", "fs fs/promises"),
    **_each(_REQUEST, "dgram dns dns/promises http http2 https net tls"),
    **_each(_PROGRAM, "child_process cluster sqlite wasi"),
    **_each("Split the items among several executions, which run side by side.", "worker_threads"),
    **_each("Use $env and $vars for settings, and timers for later work.", "process"),
    **_each("Use eval or new Function.", "module vm"),
    **_each("Use Date.now().", "perf_hooks"),
    **_each("Split the text with String.prototype.split.", "readline readline/promises"),
    **_each("Use the global console.", "console"),
    **_each("Use the module 'stream'.", "stream/consumers stream/web"),
    **_each("Use the module 'path'.", "path/win32"),
    **_each("Use the module 'util'.", "sys"),
    **_each(_NO_NEED, "async_hooks constants diagnostics_channel domain inspector inspector/promises os repl"),
    **_each(_NO_NEED, "sea test test/reporters trace_events tty v8"),
}
_ONLY_WITH_PREFIX = ("sea", "sqlite", "test", "test/reporters")

# Popular packages that are of no use without sockets, programs or native code.
_REFUSED_PACKAGES = {
    **_each(_REQUEST, "axios got node-fetch request request-promise superagent undici ws"),
    **_each("Run the browser as a service, and call it with helpers.httpRequest.", "playwright playwright-core"),
    **_each("Run the browser as a service, and call it with helpers.httpRequest.", "puppeteer puppeteer-core"),
    **_each("Use the database's own node.", "better-sqlite3 ioredis mongodb mssql mysql mysql2 pg redis sqlite3"),
    **_each("Use a node that sends mail.", "nodemailer"),
    **_each("Use bcryptjs, which is pure JavaScript.", "bcrypt"),
    **_each(_PROGRAM, "canvas fluent-ffmpeg sharp ssh2"),
}
_BEYOND_NODE = ("child_process", "cluster", "dgram", "fluent-ffmpeg", "playwright", "playwright-core", "puppeteer")
_NEED_CONNECTIONS = (
    *("dns", "http", "http2", "https", "net", "tls"),
    *("axios", "got", "node-fetch", "request", "request-promise", "superagent", "undici", "ws"),
    *("ioredis", "mongodb", "mssql", "mysql", "mysql2", "nodemailer", "pg", "redis", "ssh2"),
)


class Refusal(NamedTuple):
    reason: Literal["not allowed", "needs Node"]
    message: str


def is_builtin(name: str) -> bool:
    bare = name.removeprefix("node:")
    return bare != name or bare in PROVIDED or (bare in _REFUSED_BUILTINS and bare not in _ONLY_WITH_PREFIX)


def package_name(name: str) -> str:
    """`lodash` for `lodash/get`, `@scope/name` for `@scope/name/part`, and `util` for `node:util/types`."""
    return "/".join(name.removeprefix("node:").split("/")[: 2 if name.startswith("@") else 1])


def needs_node(name: str) -> Refusal | None:
    """The refusal of a module that cannot work in wasm."""
    bare = name.removeprefix("node:")
    if is_builtin(name):
        alternative = None if bare in PROVIDED else _REFUSED_BUILTINS.get(bare, "Check the spelling of its name.")
    else:
        alternative = _REFUSED_PACKAGES.get(package_name(name))
    if alternative is None:
        return None
    return Refusal(
        "needs Node", f"Module '{name}' needs real Node.js, which kovan's wasm runtime is not. {alternative}"
    )


def refusal(name: str, builtins: Collection[str], packages: Collection[str]) -> Refusal | None:
    """Why user code in wasm cannot require `name` under these allow-lists."""
    return disallowed(name, builtins, packages) or needs_node(name)


def names_module_for_node(code: bytes, builtins: Collection[str], packages: Collection[str]) -> bool:
    """Whether code, which may be inside JSON, plainly loads an allowed module that only Node has."""
    names = re.findall(rb"""\b(?:require|import)\( *\\?['"`]([\w@:/.-]{1,200})\\?['"`]""", code)
    return any(needs_node(name) and not disallowed(name, builtins, packages) for name in map(bytes.decode, names))


def beyond_node(name: str) -> str | None:
    """What to do instead, for a module that fails on Node too because it starts programs or sends datagrams."""
    table = _REFUSED_BUILTINS if is_builtin(name) else _REFUSED_PACKAGES
    return table.get(package_name(name)) if package_name(name) in _BEYOND_NODE else None


def needs_connections(name: str) -> bool:
    return package_name(name) in _NEED_CONNECTIONS


def not_installed(name: str, *, has_folder: bool) -> str:
    remedy = (
        "install it with npm in kovan's library folder" if has_folder else "give kovan a library folder that holds it"
    )
    return f"Cannot find module '{name}'. It is allowed but not installed: the operator can {remedy}."


def disallowed(name: str, builtins: Collection[str], packages: Collection[str]) -> Refusal | None:
    """Why user code may not require `name`, in either runtime. Listing a module allows its subpaths too."""
    allowed, setting = (builtins, "BUILTIN") if is_builtin(name) else (packages, "EXTERNAL")
    if name.startswith((".", "/", "#")) or ".." in name.split("/") or ":" in name.removeprefix("node:"):
        return Refusal("not allowed", f"Module '{name}' is disallowed. Code can require packages, but not files.")
    if {"*", name.removeprefix("node:"), package_name(name)}.isdisjoint(one.removeprefix("node:") for one in allowed):
        remedy = f"The operator can add {package_name(name)} to NODE_FUNCTION_ALLOW_{setting}."
        return Refusal("not allowed", f"Module '{name}' is disallowed. {remedy}")
    return None
