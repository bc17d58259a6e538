"""Hosts on the loopback address, for code that connects to them."""

import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, serve, tls):
        super().__init__(("127.0.0.1", 0), None)
        self.port = self.server_address[1]
        self.accepted = 0
        self.results = []  # what `serve` returned or raised, for each connection that has ended
        self._serve, self._tls = serve, tls

    def verify_request(self, *_):
        self.accepted += 1
        return True

    def finish_request(self, connection, _):
        try:
            with self._tls.wrap_socket(connection, server_side=True) if self._tls else connection as connection:
                result = self._serve(connection)
        except OSError as error:
            result = error
        self.results.append(result)


@contextmanager
def listening(serve, tls=None):
    with _Listener(serve, tls) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        try:
            yield listener
        finally:
            listener.shutdown()


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def echo(connection):
    while received := connection.recv(1 << 16):
        connection.sendall(received)


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (more := connection.recv(1)):
        head += more
    return head.decode()


def web(connection):
    """Answers one request with its path."""
    path = read_head(connection).partition(" /")[2].partition(" ")[0]
    connection.sendall(f"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {len(path)}\r\n\r\n{path}".encode())


def mail(connection):
    connection.sendall(b"220 ready\r\n")
    with connection.makefile("rb") as lines:
        for line in lines:
            if line.lower().startswith(b"data"):
                connection.sendall(b"354 go on\r\n")
                message = b"".join(iter(lines.readline, b".\r\n"))
            connection.sendall(b"221 bye\r\n" if line.lower().startswith(b"quit") else b"250 ok\r\n")
    return message


def reset(connection):
    """Sends part of an answer when it is asked, and then resets the connection."""
    with suppress(OSError):
        connection.recv(1)
        connection.sendall(b"half")
        connection.recv(1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", True, 0))
