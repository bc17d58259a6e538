"""The supervisor's handle on the process from which tenants' processes descend.

It imports little, so that a command can start the fork server first and load the rest meanwhile.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Collection

# All that it gets of the environment, which also holds credentials and the database's password.
_HARMLESS = ("PYTHON", "LC_", "LANG", "TZ", "SSL_CERT_", "OPENSSL_", "LD_", "MALLOC_")
_HARMLESS_NAMES = ("PATH", "HOME", "TMPDIR")
LONGEST_REQUEST = 1 << 16
# Items are trees, which reference counts free. Looking for cycles among them at Python's usual rate is wasted time.
GC_THRESHOLD = 50_000


class ForkServer:
    def __init__(self) -> None:
        self._start()

    def fork(self, connection: socket.socket, modules: Collection[str]) -> None:
        """Have a child serve `connection`, with `modules` loaded. If that fails, the connection is closed.

        Raises `BlockingIOError` while too many requests wait.
        """
        request = " ".join(["", *modules]).encode()[:LONGEST_REQUEST]
        try:
            socket.send_fds(self._control, [request], [connection.fileno()])
        except ConnectionError:
            self.close()
            self._start()
            socket.send_fds(self._control, [request], [connection.fileno()])

    def close(self) -> None:
        """The kernel then kills its children."""
        self._control.close()
        self._process.kill()
        self._process.wait()

    def _start(self) -> None:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        environment = {
            name: value for name, value in os.environ.items() if name.startswith(_HARMLESS) or name in _HARMLESS_NAMES
        }
        with theirs:
            # -P keeps the working directory off the import path.
            command = [sys.executable, "-P", "-m", "kovan_engine.hosting.processes.forking"]
            self._process = subprocess.Popen(command, env=environment, stdin=theirs.fileno(), stdout=subprocess.DEVNULL)
        self._control.setblocking(False)
