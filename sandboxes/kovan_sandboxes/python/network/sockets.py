"""Makes a TCP `socket.socket` out of a stream from the runner.

The object says that it is TCP, and its descriptor is a local socket: at first a placeholder, and after `connect` the
stream. Reading, writing, waiting and TLS therefore run unchanged. Only what concerns addresses and options is replaced.
"""

import _socket
import errno
import os
import select
from collections.abc import Callable, Iterable
from typing import Any

from kovan_sandboxes.protocol import network
from kovan_sandboxes.python.network import calls

_Native: Any = _socket.socket
_INTERNET = (_socket.AF_INET, _socket.AF_INET6)
_TYPE_FLAGS = _socket.SOCK_NONBLOCK | _socket.SOCK_CLOEXEC
_native_getaddrinfo = _socket.getaddrinfo


class _Connection:
    def __init__(self, number: int, port: int) -> None:
        self.number = number
        self.port = port
        self.peer: str | None = None  # once it is known to be connected


# By inode, because `ssl` and `dup` move a descriptor from one socket object to another.
_connections: dict[int, _Connection] = {}
_options: dict[tuple[int, int, int], Any] = {}
_names: dict[str, str] = {}  # by an address that was looked up


def adapt(module: Any) -> None:
    """Change the `socket` module in place, so that subclasses such as `ssl.SSLSocket` follow."""
    for name, method in vars(_TcpMethods).items():
        if not name.startswith("_"):
            setattr(module.socket, name, _for_tcp(method, getattr(_Native, name)))
    module.socket.__init__ = _with_placeholder(module.socket.__init__)
    _socket.getaddrinfo = _getaddrinfo
    module.gethostbyname_ex = _gethostbyname_ex
    module.gethostbyname = lambda host: _gethostbyname_ex(host)[2][0]


def adapt_aiohttp(resolver: Any) -> None:
    """Where aiodns is installed, aiohttp would send DNS queries of its own."""
    resolver.DefaultResolver = resolver.ThreadedResolver


def raise_if_reset(sock: Any) -> None:
    """Call at the end of the stream. A reset would otherwise pass for the end of what the host had to say."""
    if connection := _connections.get(_inode(sock)):
        calls.call(network.STATUS, connection.number)


def _for_tcp(method: Callable[..., Any], native: Callable[..., Any]) -> Callable[..., Any]:
    def either(self: Any, *arguments: Any, **options: Any) -> Any:
        return (method if _Native.family.__get__(self) in _INTERNET else native)(self, *arguments, **options)

    return either


def _with_placeholder(initialize: Callable[..., None]) -> Callable[..., None]:
    def __init__(self: Any, family: int = -1, type: int = -1, proto: int = -1, fileno: int | None = None) -> None:
        if fileno is None and family in (-1, *_INTERNET) and (type == -1 or type & ~_TYPE_FLAGS == _socket.SOCK_STREAM):
            family, type, proto = max(family, _socket.AF_INET), max(type, _socket.SOCK_STREAM), max(proto, 0)
            placeholder, other_end = _socket.socketpair()
            other_end.close()
            fileno = placeholder.detach()
        initialize(self, family, type, proto, fileno)

    return __init__


class _TcpMethods:
    def connect(self: Any, address: Any) -> None:
        if connection := _connections.get(_inode(self)):
            if connection.peer:
                raise _error(errno.EISCONN)
            if not _has_connected(self, connection, 0):
                raise _error(errno.EALREADY)
            return
        if not isinstance(address, tuple) or len(address) < 2:
            raise TypeError(f"connect(): AF_INET address must be tuple, not {type(address).__name__}")
        host, port = _text(address[0]) or "127.0.0.1", address[1].__index__()
        number, stream = calls.open_stream(_names.get(host, host), port)
        placeholder, timeout_s = _inode(self), self.gettimeout()
        os.dup2(stream, self.fileno(), inheritable=False)
        os.close(stream)
        self.settimeout(timeout_s)  # blocking is a property of the descriptor
        for key in [key for key in list(_options) if key[0] == placeholder]:
            _options[_inode(self), *key[1:]] = _options.pop(key)
        connection = _connections[_inode(self)] = _Connection(number, port)
        if timeout_s == 0:
            raise _error(errno.EINPROGRESS)
        if not _has_connected(self, connection, timeout_s):
            raise TimeoutError("timed out")

    def connect_ex(self: Any, address: Any) -> int:
        return _error_number(lambda: _TcpMethods.connect(self, address))

    def getpeername(self: Any) -> tuple[Any, ...]:
        connection = _connections.get(_inode(self))
        if not connection or _error_number(lambda: _has_settled(self, connection, 0)) or not connection.peer:
            raise _error(errno.ENOTCONN)
        return _address(self.family, connection.peer, connection.port)

    def getsockname(self: Any) -> tuple[Any, ...]:
        return _address(self.family, "::" if self.family == _socket.AF_INET6 else "0.0.0.0", 0)

    def setsockopt(self: Any, level: int, option: int, value: Any, length: int = 0) -> None:
        """It is remembered, and has no effect: the runner sets the options of the real socket."""
        _options[_inode(self), level, option] = value

    def getsockopt(self: Any, level: int, option: int, length: int = 0) -> int | bytes:
        value = _options.get((_inode(self), level, option), 0)
        if (level, option) == (_socket.SOL_SOCKET, _socket.SO_TYPE):
            value = _socket.SOCK_STREAM
        elif (level, option) == (_socket.SOL_SOCKET, _socket.SO_ERROR):
            connection = _connections.get(_inode(self))
            # Code asks this when the socket has become writable, so there is no wait.
            value = _error_number(lambda: _has_settled(self, connection, None)) if connection else 0
        encoded = value.to_bytes(4, "little", signed=True) if isinstance(value, int) else bytes(value or b"")
        return encoded.ljust(length, b"\0")[:length] if length else int.from_bytes(encoded[:4], "little", signed=True)

    def recv(self: Any, size: int, flags: int = 0) -> bytes:
        received: bytes = _Native.recv(self, size, flags)
        if size and not received:
            raise_if_reset(self)
        return received

    def recv_into(self: Any, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        count: int = _Native.recv_into(self, buffer, nbytes, flags)
        if not count and len(buffer):
            raise_if_reset(self)
        return count

    def sendmsg(self: Any, buffers: Iterable[Any], ancillary: Any = (), flags: int = 0, address: Any = None) -> int:
        """asyncio writes with this from Python 3.12. The real call can pass descriptors, so the filter denies it."""
        if ancillary or address:
            raise _error(errno.EPERM)
        sent: int = _Native.send(self, next((buffer for buffer in buffers if len(buffer)), b""), flags)
        return sent


def _has_connected(sock: Any, connection: _Connection, timeout_s: float | None) -> bool:
    """After a failure, Linux lets the same socket try again."""
    try:
        return _has_settled(sock, connection, timeout_s)
    except OSError:
        del _connections[_inode(sock)]
        raise


def _has_settled(sock: Any, connection: _Connection, timeout_s: float | None) -> bool:
    """Wait for the attempt to connect, and raise its failure. False if it is still under way."""
    if connection.peer is None:
        poller = select.poll()
        poller.register(sock, select.POLLOUT)
        if not poller.poll(None if timeout_s is None else timeout_s * 1000):
            return False
        connection.peer = calls.call(network.STATUS, connection.number)
    return True


def _error_number(attempt: Callable[[], object]) -> int:
    """An error that no number could explain is raised."""
    try:
        attempt()
    except OSError as error:
        if calls.is_explained(error) or isinstance(error, _socket.gaierror):
            raise
        return error.errno or errno.EAGAIN  # which is how `connect_ex` reports a time-out
    return 0


def _getaddrinfo(host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0) -> list[Any]:
    """A name stands for its own address. The runner resolves it when code connects, and tries each address."""
    name = _text(host) if host else None
    try:
        return _native_getaddrinfo(name, port, family, type, proto, flags | _socket.AI_NUMERICHOST)
    except _socket.gaierror:
        if flags & _socket.AI_NUMERICHOST or name is None:
            raise
    if not (port is None or isinstance(port, int) or _text(port).isdigit()):
        raise _socket.gaierror(_socket.EAI_SERVICE, "Give the port as a number")
    if not family:
        family = _socket.AF_INET6 if ":" in name else _socket.AF_INET
    return [(family, type or _socket.SOCK_STREAM, proto or _socket.IPPROTO_TCP, "", _address(family, name, port or 0))]


def _gethostbyname_ex(host: Any) -> tuple[str, list[str], list[str]]:
    name = _text(host)
    try:
        _socket.inet_pton(_socket.AF_INET, name)
        return name, [], [name]
    except OSError:
        pass
    try:
        addresses = [address for address in calls.call(network.LOOK_UP, name) if ":" not in address]
    except PermissionError as refusal:  # smtplib looks up this host's own name, and expects no other error
        raise _socket.gaierror(_socket.EAI_NONAME, refusal.strerror) from refusal
    if not addresses:
        raise _socket.gaierror(_socket.EAI_NONAME, f"{name} has no IPv4 address")
    _names.update(dict.fromkeys(addresses, name))
    return name, [], addresses


def _address(family: int, host: str, port: Any) -> tuple[Any, ...]:
    return (host, int(port), 0, 0) if family == _socket.AF_INET6 else (host, int(port))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else bytes(memoryview(value)).decode()


def _inode(sock: Any) -> int:
    return os.fstat(sock.fileno()).st_ino


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
